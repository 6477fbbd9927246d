// The I/O workloads for Node and Bun, which js.js runs. bench/README.md lists the APIs that proved slower.
'use strict';

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const readline = require('node:readline');
const { HOST, Socket } = require('./js_sockets.js');

const isBun = typeof Bun !== 'undefined';
const { BENCH_DIR, BENCH_PORT } = process.env;

const LINE_BYTES = 40;
const BATCH = 100;
const SOCKETS = 1000;
const MESSAGES_PER_TURN = 8;
const MIB = 1 << 20;

const value = (i) => i & 255;
const LINES = Array.from({ length: 256 }, (_, i) => `${String(i).padStart(3, '0')} the quick brown fox jumps over dogs\n`);
const line = (i) => LINES[value(i)];

function valueAt(text, at) {
  return (text.charCodeAt(at) - 48) * 100 + (text.charCodeAt(at + 1) - 48) * 10 + text.charCodeAt(at + 2) - 48;
}

function checksumOf(count) {
  const rest = count % 256;
  return ((count - rest) * 255 + rest * (rest - 1)) / 2;
}

async function exchangeLines(writeAll) {
  let sum = 0;
  const { port, ended } = await Socket.listen((text) => {
    if (text.length === LINE_BYTES - 1) sum += valueAt(text, 0);
  });
  const socket = await Socket.connect(port);
  await writeAll(socket);
  socket.end();
  await ended;
  return sum;
}

let reports, audience; // they outlive each call, so connecting is not timed

async function connectToReceiver(ca) {
  if (!reports) {
    const input = net.connect(Number(BENCH_PORT), HOST);
    await once(input, 'connect');
    reports = readline.createInterface({ input })[Symbol.asyncIterator]();
  }
  return Socket.connect(Number(BENCH_PORT), ca);
}

const nextReport = async () => Number((await reports.next()).value);

async function sendFile(chunkBytes, ca) {
  const socket = await connectToReceiver(ca);
  await using file = await fs.promises.open(`${BENCH_DIR}/large`);
  const chunk = Buffer.allocUnsafe(chunkBytes);
  for (let size; (size = (await file.read(chunk)).bytesRead); ) await socket.lend(chunk.subarray(0, size));
  socket.end();
  return checksumOf(await nextReport());
}

const promised = (call) => new Promise((resolve, reject) => {
  call((error, result) => (error ? reject(error) : resolve(result)));
});
const readFile = (path) => promised((done) => fs.readFile(path, 'utf8', done));
const appendFile = isBun ? fs.promises.appendFile : (path, text) => promised((done) => fs.appendFile(path, text, done));

async function runOnBun(...command) {
  const child = Bun.spawn(command, { stderr: 'pipe' });
  return { code: await child.exited, out: await child.stdout.text(), err: await child.stderr.text() };
}

const runOnNode = (program, ...args) => new Promise((resolve) => {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  let out = '', err = '';
  child.stdout.on('data', (bytes) => { out += bytes; });
  child.stderr.on('data', (bytes) => { err += bytes; });
  child.on('close', (code) => resolve({ code, out, err }));
});

module.exports = {
  lines_awaited: (n) => exchangeLines(async (socket) => {
    for (let i = 0; i < n; i++) {
      const wait = socket.write(line(i));
      if (wait) await wait;
    }
  }),

  lines_batched: (n) => exchangeLines(async (socket) => {
    for (let i = 0; i < n; ) {
      socket.beginBatch();
      for (const end = Math.min(i + BATCH, n); i < end; i++) socket.add(line(i));
      const wait = socket.endBatch();
      if (wait) await wait;
    }
  }),

  async fan_out(n) {
    audience ??= [];
    while (audience.length < SOCKETS) audience.push(await connectToReceiver());
    let intact = 0;
    for (let sent = 0; sent < n; sent += SOCKETS * MESSAGES_PER_TURN) {
      for (const socket of audience) socket.beginBatch();
      for (let k = 0; k < MESSAGES_PER_TURN; k++) {
        const message = Buffer.from(line(k));
        for (const socket of audience) socket.add(message);
      }
      for (const socket of audience) socket.endBatch();
      intact += await nextReport();
    }
    return checksumOf(intact);
  },

  async file_read(n) {
    const path = `${BENCH_DIR}/small`;
    let sum = 0;
    for (let i = 0; i < n; i++) sum += valueAt(await readFile(path), 4 * value(i));
    return sum;
  },

  async file_append(n) {
    const path = `${BENCH_DIR}/appended`;
    for (let i = 0; i < n; i++) await appendFile(path, line(i));
    const text = await readFile(path);
    await fs.promises.unlink(path);
    let sum = 0;
    for (let at = 0; at < text.length; at += LINE_BYTES) sum += valueAt(text, at);
    return sum;
  },

  pipeline_plain: () => sendFile(4 * MIB),
  pipeline_tls: async () => sendFile(MIB, await readFile(`${BENCH_DIR}/cert.pem`)),

  async child_run(n) {
    const run = isBun ? runOnBun : runOnNode;
    let sum = 0;
    for (let i = 0; i < n; i++) {
      const { code, out, err } = await run('/bin/echo', String(value(i)));
      if (code === 0 && !err) sum += Number(out);
    }
    return sum;
  },
};
