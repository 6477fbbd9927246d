const { spawn } = require('node:child_process');
const { once } = require('node:events');
const readline = require('node:readline');

// Starts a program that does not outlive the check. `exited` gives its exit code, or the signal that ended it.
function start(program, ...args) {
  const child = spawn(program, args.map(String), { stdio: ['ignore', 'pipe', 'inherit'] });
  process.on('exit', () => child.kill('SIGKILL'));
  const lines = readline.createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    kill: (signal) => child.kill(signal),
    nextLine: async () => (await lines.next()).value,
    exited: once(child, 'exit').then(([code, signal]) => code ?? signal),
  };
}

// Runs `body`, and fails if it throws, hangs, or is left waiting for nothing.
function check(body) {
  setTimeout(() => {
    throw new Error('the check timed out');
  }, 100_000);
  body().then(() => process.exit(0));
}

module.exports = { check, start };
