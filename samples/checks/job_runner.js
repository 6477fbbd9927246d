// Gives the job runner real commands, and looks at what it prints and at which processes are left.
const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { check } = require('./process.js');

function start(...args) {
  const child = spawn(process.argv[2], args);
  process.on('exit', () => child.kill('SIGTERM'));
  child.stderr.resume();
  const lines = readline.createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return { child, lines, exited: once(child, 'exit').then(([code, signal]) => code ?? signal) };
}

async function run(input, ...args) {
  const { child, lines, exited } = start(...args);
  child.stdin.on('error', () => {}).end(input);
  return { lines: await Array.fromAsync(lines), code: await exited };
}

const numbersIn = (line) => line.replace(/^\[\d+\] /, '').split(' ').map(Number);

// An orphan that nobody has reaped yet counts as gone, and a SIGKILL takes a moment to act.
async function assertGone(pids) {
  const runs = (pid) => {
    try {
      return !/\) [ZX] /.test(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'));
    } catch {
      return false;
    }
  };
  assert.ok(pids.length > 0 && pids.every(Number.isInteger), `not process numbers: ${pids}`);
  for (let tries = 0; tries < 50 && pids.some(runs); ++tries) await sleep(10);
  assert.deepEqual(pids.filter(runs), []);
}

async function prefixesAndCodes() {
  const { lines, code } = await run('\uFEFFecho one\r\n\r\n \t\necho two >&2; exit 3\r\ncat; printf three');
  assert.deepEqual(lines.toSorted(), [
    '[1] one', '[2] two', '[3] three', 'job 1 exited with 0', 'job 2 exited with 3', 'job 3 exited with 0']);
  assert.equal(code, 1);
  assert.deepEqual(await run(''), { lines: [], code: 0 });
  assert.deepEqual(await run('echo never', 'soon'), { lines: [], code: 2 });
}

async function fourAtOnce() {
  const { lines, code } = await run('echo began; sleep 1\n'.repeat(7));
  let running = 0;
  const counts = lines.map((line) => (running += line.endsWith('began') ? 1 : -1));
  assert.deepEqual({ most: Math.max(...counts), lines: lines.length, code }, { most: 4, lines: 14, code: 0 });
}

async function longLines() {
  const { lines, code } = await run('head -c 3000000 /dev/zero | tr "\\0" x; echo\n');
  assert.equal(lines.pop(), 'job 1 exited with 0');
  assert.ok(lines.every((line) => /^\[1\] x+$/.test(line)));
  assert.deepEqual({ bytes: lines.join('').length - 4 * lines.length, code }, { bytes: 3_000_000, code: 0 });
}

async function timeLimit() {
  const { lines, code } = await run('sleep 60 & echo $$ $!; wait\n', '1.5');
  assert.deepEqual({ rest: lines.slice(1), code }, { rest: ['job 1 timed out'], code: 1 });
  await assertGone(numbersIn(lines[0]));
}

async function leftInTheBackground() {
  const { lines, code } = await run('sleep 60 >/dev/null 2>&1 & echo $!\n');
  assert.equal(code, 0);
  await assertGone(numbersIn(lines[0]));
}

// The input stays open, and a fifth job waits for a place.
async function stopsOn(signal, expectedCode) {
  const { child, lines, exited } = start();
  child.stdin.write([
    'sleep 60 & echo $$ $!; wait',
    'sleep 60 & echo $$ $!',
    'trap "" TERM; sleep 60 & echo $$ $!; wait',
    'trap "" TERM; sleep 60 & trap - TERM; echo $$ $!; wait',
    'echo never\n'].join('\n'));
  const pids = [];
  while (pids.length < 8) pids.push(...numbersIn((await lines.next()).value));
  for (let times = 0; times < 3; ++times) {
    child.kill(signal);
    await sleep(50);
  }
  assert.equal(await exited, expectedCode);
  assert.deepEqual(await Array.fromAsync(lines), []);
  await assertGone(pids);
}

async function readerGoesAway() {
  const { child, lines, exited } = start();
  child.stdin.write('sleep 60 & echo $$ $!; while echo more; do sleep 0.05; done\n');
  const pids = numbersIn((await lines.next()).value);
  child.stdout.destroy();
  assert.equal(await exited, 1);
  await assertGone(pids);
}

check(() => Promise.all([
  prefixesAndCodes(), fourAtOnce(), longLines(), timeLimit(), leftInTheBackground(), stopsOn('SIGINT', 130),
  stopsOn('SIGTERM', 143), readerGoesAway()]));
