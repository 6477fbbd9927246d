// Starts a Redis of its own, kills a worker in the middle of a job, and sees that every job gets done.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const { setTimeout: delay } = require('node:timers/promises');
const { check, start } = require('./process.js');

const jobs = 40;

// Another program may take the port first, and Redis then exits.
async function startRedis() {
  for (let attempt = 0; attempt < 5; ++attempt) {
    const probe = net.createServer().listen(0, '127.0.0.1');
    await once(probe, 'listening');
    const { port } = probe.address();
    await once(probe.close(), 'close');
    const redis = start('redis-server', '--bind', '127.0.0.1', '--port', port, '--save', '');
    for (let line; (line = await redis.nextLine()) !== undefined; ) {
      if (line.includes('Ready to accept connections')) return { redis, port };
    }
  }
  throw new Error('redis-server did not start');
}

check(async () => {
  const { redis, port } = await startRedis();
  const ask = (...words) =>
    execFileSync('redis-cli', ['-h', '127.0.0.1', '-p', port, ...words].map(String), { encoding: 'utf8' }).trim();
  const sample = (...args) => start(process.argv[2], port, ...args);

  assert.equal(await sample('add', jobs).exited, 0);
  const doomed = sample('work', 'doomed', 3_600_000);
  assert.equal(await doomed.nextLine(), 'took 1');
  doomed.kill('SIGKILL');
  await doomed.exited;
  assert.match(ask('XPENDING', 'jobs', 'workers'), /doomed/);

  const [stopped, orphaned] = [sample('work', 'a', 50), sample('work', 'b', 50)];
  while (ask('XLEN', 'jobs') !== '0') await delay(50);
  const numbers = Array.from({ length: jobs }, (_, index) => index + 1);
  assert.deepEqual(ask('HMGET', 'squares', ...numbers).split('\n').map(Number), numbers.map((n) => n * n));
  assert.equal(ask('XPENDING', 'jobs', 'workers'), '0');

  // A worker catches signals from before it connects.
  while (ask('CLIENT', 'LIST').match(/name=Boost\.Redis/g)?.length !== 2) await delay(50);
  stopped.kill('SIGTERM');
  assert.equal(await stopped.exited, 0);
  redis.kill('SIGKILL');
  assert.equal(await orphaned.exited, 1);
});
