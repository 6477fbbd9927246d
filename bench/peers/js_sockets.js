// The sockets of js_io.js, on the API that is fastest in each engine. All have TCP_NODELAY, as rondo's do.
'use strict';

const { once } = require('node:events');
const net = require('node:net');

const HOST = '127.0.0.1';

// Gives a function that takes text as it arrives, and calls onLine with each line.
function lineSplitter(onLine) {
  let rest = '';
  return (chunk) => {
    const text = rest + chunk;
    let start = 0;
    for (let end; (end = text.indexOf('\n', start)) >= 0; start = end + 1) onLine(text.slice(start, end));
    rest = text.slice(start);
  };
}

// Both classes have these members. write() and endBatch() return a promise only when the caller has to wait.
//   connect(port, ca)   opens a connection, with TLS if there is a certificate to trust
//   listen(onLine)      takes one connection; gives the port, and a promise of that connection's end
//   write(text)         sends ASCII text
//   lend(buffer)        sends a buffer, which the caller may use again after awaiting the result
//   beginBatch(), add(data), endBatch()   gather writes into one system call
class NodeSocket {
  static async connect(port, ca) {
    const socket = (ca ? require('node:tls') : net).connect({ host: HOST, port, ca });
    await once(socket, ca ? 'secureConnect' : 'connect');
    return new NodeSocket(socket.setNoDelay(true));
  }

  static async listen(onLine) {
    const { promise: ended, resolve } = Promise.withResolvers();
    const server = net.createServer((socket) => {
      server.close();
      socket.setEncoding('utf8').on('data', lineSplitter(onLine)).on('end', resolve);
    });
    await once(server.listen(0, HOST), 'listening');
    return { port: server.address().port, ended };
  }

  constructor(socket) {
    this.socket = socket;
  }

  write(text) {
    if (!this.socket.write(text)) return once(this.socket, 'drain');
  }

  lend(buffer) {
    return new Promise((done) => this.socket.write(buffer, done));
  }

  beginBatch() {
    this.socket.cork();
  }

  add(data) {
    this.socket.write(data);
  }

  endBatch() {
    this.socket.uncork();
    if (this.socket.writableNeedDrain) return once(this.socket, 'drain');
  }

  end() {
    this.socket.end();
  }
}

// Bun's own sockets buffer nothing and cannot be corked, so a batch is gathered in an ArrayBufferSink.
class BunSocket {
  socket = null;
  onDrain = null;
  batch = new Bun.ArrayBufferSink();

  static async connect(port, ca) {
    const self = new BunSocket();
    self.batch.start({ stream: true, asUint8Array: true });
    const { promise: secured, resolve, reject } = Promise.withResolvers();
    const socket = { data() {}, drain: () => self.onDrain?.() };
    if (ca) socket.handshake = (_, success, error) => (success && !error ? resolve() : reject(error));
    self.socket = await Bun.connect({ hostname: HOST, port, socket, tls: ca && { ca } });
    if (ca) await secured;
    self.socket.setNoDelay(true);
    return self;
  }

  static async listen(onLine) {
    const { promise: ended, resolve } = Promise.withResolvers();
    const split = lineSplitter(onLine);
    const socket = {
      data: (_, bytes) => split(bytes.toString()),
      close() {
        server.stop();
        resolve();
      },
    };
    const server = Bun.listen({ hostname: HOST, port: 0, socket });
    return { port: server.port, ended };
  }

  write(data) {
    const sent = this.socket.write(data);
    if (sent < data.length) return this.#writeRest(typeof data === 'string' ? Buffer.from(data) : data, sent);
  }

  async #writeRest(bytes, sent) {
    while (sent < bytes.length) {
      await new Promise((resolve) => { this.onDrain = resolve; });
      sent += this.socket.write(bytes.subarray(sent));
    }
  }

  lend(buffer) {
    return this.write(buffer);
  }

  beginBatch() {}

  add(data) {
    this.batch.write(data);
  }

  endBatch() {
    return this.write(this.batch.flush());
  }

  end() {
    this.socket.end();
  }
}

module.exports = { HOST, Socket: typeof Bun === 'undefined' ? NodeSocket : BunSocket };
