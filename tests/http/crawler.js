// usage: node crawler.js CRAWLER
// Runs the crawler sample on a local site with cycles, a flaky page, a dead one and one that never answers.
'use strict';
const assert = require('node:assert');
const { execFile } = require('node:child_process');
const http = require('node:http');

const LIMIT = 3;
const leaves = Array.from({ length: 9 }, (_, i) => `/leaf/${i}`);
const visits = {};
const held = [];
let most_held = 0;

const page = (...links) => links.map((link) => `<a href="${link}">link</a>`).join('\n');

const server = http.createServer(({ url, socket }, response) => {
  const visit = (visits[url] = (visits[url] ?? 0) + 1);
  const elsewhere = `http://localhost:${socket.localPort}/another-origin`;
  response.setHeader('Content-Type', 'text/html');
  if (url === '/') return response.end(page(...leaves, '/#top', elsewhere, 'mailto:nobody', 'http://['));
  if (url === '/flaky' && visit === 1) return socket.destroy();
  if (url === '/flaky') return response.writeHead(visit === 2 ? 503 : 200).end(page('moved'));
  if (url === '/moved') return response.writeHead(301, { Location: '/stuck' }).end();
  if (url === '/stuck') return;
  if (!leaves.includes(url)) return response.writeHead(404).end();
  // Leaves are answered only in full batches, after a pause in which a request too many would show.
  most_held = Math.max(most_held, held.push(response));
  if (held.length === LIMIT) setTimeout(() => held.splice(0).forEach((each) => each.end(page('/', '../flaky', '/dead'))), 50);
});

server.listen(0, '127.0.0.1', () => {
  const origin = `http://127.0.0.1:${server.address().port}`;
  execFile(process.argv[2], [origin, LIMIT, 3000], (error, output, complaints) => {
    assert.deepStrictEqual([error, complaints], [null, '']);
    assert.deepStrictEqual(output.replaceAll(origin, '').trim().split('\n'), [
      '/ 200', '/dead 404', '/flaky 200', ...leaves.map((leaf) => `${leaf} 200`), '/moved 301',
      '/stuck failed: timed out after 3000 ms']);
    const once = Object.fromEntries(['/', '/dead', '/moved', ...leaves].map((url) => [url, 1]));
    assert.deepStrictEqual(visits, { ...once, '/flaky': 3, '/stuck': 3 });
    assert.strictEqual(most_held, LIMIT);
    process.exit(0);
  });
});
