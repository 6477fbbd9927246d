// phase_order.cpp, as it is written for Node.
const { once } = require('node:events');
const fs = require('node:fs/promises');
const net = require('node:net');

async function showPhases(path) {
  const listener = net.createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const client = net.connect(listener.address().port, '127.0.0.1');
  const [[accepted]] = await Promise.all([once(listener, 'connection'), once(client, 'connect')]);

  const text = await fs.readFile(path);
  console.log(`poll: read ${text.length} bytes`);
  setTimeout(() => console.log('timers: timeout'), 0);
  client.on('close', () => {
    console.log('close: socket closed');
    queueMicrotask(() => console.log('close: microtask'));
    process.nextTick(() => console.log('close: next tick'));
  });
  client.destroy();
  setImmediate(() => {
    console.log('check: immediate');
    setImmediate(() => console.log("check: the next turn's immediate"));
  });
  process.nextTick(() => console.log('poll: next tick'));
  queueMicrotask(() => console.log('poll: microtask'));
  for (const end = performance.now() + 5; performance.now() < end; );

  accepted.destroy();
  listener.close();
}

showPhases(process.argv[2]);
