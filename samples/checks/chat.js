// Talks to the chat through the WebSocket client of the ws package, and then sends it SIGTERM.
const assert = require('node:assert/strict');
const { on, once } = require('node:events');
const net = require('node:net');
const WebSocket = require('ws');
const { check, start } = require('./process.js');

function join(port) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}/`);
  const messages = on(socket, 'message');
  return {
    socket,
    hears: async (text) => assert.equal(String((await messages.next()).value[0]), text),
    closed: new Promise((resolve) => socket.addEventListener('close', resolve)),
  };
}

check(async () => {
  const server = start(process.argv[2], 0);
  const port = Number((await server.nextLine()).match(/^listening (\d+)$/)[1]);

  const first = join(port);
  await first.hears('guest1 joined');
  const second = join(port);
  await Promise.all([first.hears('guest2 joined'), second.hears('guest2 joined')]);
  second.socket.send(new Uint8Array([0xff]));
  second.socket.send('héllo');
  await Promise.all([first.hears('guest2: héllo'), second.hears('guest2: héllo')]);

  second.socket.send('x'.repeat(5000));
  await first.hears('guest2 left');

  // It never shakes hands, so only the deadline can end its connection.
  const silent = net.connect(port, '127.0.0.1');
  await once(silent, 'connect');
  const last = join(port);
  await Promise.all([first.hears('guest4 joined'), last.hears('guest4 joined')]);

  server.kill('SIGTERM');
  for (const { code, wasClean } of await Promise.all([first.closed, last.closed])) {
    assert.deepEqual({ code, wasClean }, { code: 1001, wasClean: true });
  }
  assert.equal(await server.nextLine(), 'closed');
  assert.equal(await server.exited, 0);
});
