// usage: node with_node_servers.js PROGRAM [ARG...]
// Runs PROGRAM while Node's HTTP and HTTPS servers are up on loopback. Their ports, and the authority that signed
// their certificates, are in its environment.
'use strict';
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const https = require('node:https');
const os = require('node:os');
const path = require('node:path');

const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'rondo-http-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));

function certificate(name, ...more) {
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '2',
    '-subj', `/CN=${name}`, '-keyout', `${name}.key`, '-out', `${name}.pem`, ...more], { cwd: folder, stdio: 'pipe' });
  const read = (extension) => fs.readFileSync(path.join(folder, name + extension));
  return { key: read('.key'), cert: read('.pem') };
}

const valid_for = (names) => ['-addext', `subjectAltName=${names}`];
const signed = ['-CA', 'authority.pem', '-CAkey', 'authority.key', '-addext', 'basicConstraints=CA:FALSE'];

let connections = 0;
let hanging = 0;

const routes = {
  echo(request, response, query, body) {
    const { method, url, socket, rawHeaders } = request;
    response.setHeader('X-Connection', socket.number);
    response.setHeader('X-Server-Name', socket.servername || 'none');
    response.setHeader('X-Request', `${method} ${url} ${rawHeaders.join(' ')}`);
    response.end(body);
  },
  redirect(request, response, query) {
    response.writeHead(Number(query.get('status') ?? 302), { Location: query.get('to') ?? '' }).end('moved');
  },
  chunks(request, response) {
    response.writeEarlyHints({ link: '</style.css>; rel=preload' });
    response.writeHead(404).write('one ');
    setTimeout(() => response.end('two'), 10);
  },
  hang(request, response) {
    ++hanging;
    response.on('close', () => --hanging).write('start');
  },
  hanging: (request, response) => response.end(String(hanging)),
  raw: ({ socket }, response, query) => socket.end(query.get('bytes')),
  // The connection ends with no notice from TLS, or with a reset.
  cut: ({ socket }, response, query) => socket.write(query.get('bytes'), () => socket.destroy()),
  reset: ({ socket }) => socket.write('HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf', () => socket.resetAndDestroy()),
  // It neither closes nor says that it will.
  number: ({ socket }) => socket.write(`HTTP/1.1 200 OK\r\nX-Connection: ${socket.number}\r\nContent-Length: 0\r\n\r\n`),
  // As if the server's idle limit had struck just as the request arrived.
  stale: ({ socket }, response) => (socket.requests > 1 ? socket.destroy() : response.end('fresh')),
};

async function handle(request, response) {
  request.socket.number ??= ++connections;
  request.socket.requests = (request.socket.requests ?? 0) + 1;
  const url = new URL(request.url, 'http://localhost');
  if (url.pathname === '/pipe') return request.pipe(response);
  if (url.pathname === '/refuse') return request.socket.pause().write('HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n');
  if (url.pathname === '/enough') {
    return request.socket.pause().write('HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
  }
  const parts = [];
  for await (const part of request) parts.push(part);
  routes[url.pathname.split('/')[1]](request, response, url.searchParams, Buffer.concat(parts));
}

async function port_of(server, address = '127.0.0.1') {
  server.keepAliveTimeout = 60000;
  await once(server.listen(0, address), 'listening');
  return server.address().port;
}

async function main() {
  certificate('authority');
  const secure = (...args) => port_of(https.createServer(certificate(...args), handle));
  const env = {
    ...process.env,
    CA_FILE: path.join(folder, 'authority.pem'),
    PLAIN_PORT: await port_of(http.createServer(handle)),
    OTHER_PORT: await port_of(http.createServer(handle)),
    IPV6_PORT: await port_of(http.createServer(handle), '::1').catch(() => ''),
    BY_NAME_PORT: await secure('by-name', ...signed, ...valid_for('DNS:localhost')),
    BY_ADDRESS_PORT: await secure('by-address', ...signed, ...valid_for('IP:127.0.0.1')),
    WRONG_NAME_PORT: await secure('wrong-name', ...signed, ...valid_for('DNS:elsewhere.invalid')),
    SELF_SIGNED_PORT: await secure('self-signed', ...valid_for('DNS:localhost')),
  };
  const [status] = await once(spawn(process.argv[2], process.argv.slice(3), { env, stdio: 'inherit' }), 'exit');
  process.exit(status ?? 1);
}

main();
