// Runs the ordering sample on the real clock, and compares what it prints with the recorded traces.
'use strict';
const assert = require('assert/strict');
const fs = require('fs');
const os = require('os');
const path = require('path');
const { test } = require('node:test');
const execFile = require('util').promisify(require('child_process').execFile);
const { readCases } = require('./corpus');

const sample = process.argv[2];
const cases = readCases(path.join(__dirname, 'cases/articles.jsonl'));
const nameOf = ({ id }) => id.match(/^a\d-(.*)\//)[1];
const lines = async (args, options) => (await execFile(sample, args, options)).stdout.split('\n').slice(0, -1);
const traceOf = (name, profile) => cases.find((each) => nameOf(each) === name && each.profile === profile).trace;

test('the sample has each program of the articles, and no other', async () => {
  assert.deepEqual((await lines(['--list'])).sort(), [...new Set(cases.map(nameOf))].sort());
});

test('each program prints what its engine printed', { concurrency: 4 }, (t) =>
  Promise.all(cases.map((each) => t.test(each.id, async () => {
    assert.deepEqual(await lines([nameOf(each), '--profile', each.profile]), each.trace);
  }))));

test('--compare sets the profiles side by side and marks the rows that differ', async () => {
  const rows = (await lines(['async1-async2', '--compare'])).slice(2);
  ['node', 'node10', 'browser'].forEach((profile, column) => {
    assert.deepEqual(rows.map((row) => row.slice(2).split(/ {2,}/)[column]), traceOf('async1-async2', profile));
  });
  assert.deepEqual(rows.map((row) => row[0]).join(''), '     ** ');
});

test('--explain adds its own lines and changes none of the program\'s', async () => {
  const output = await lines(['all-phases', '--explain']);
  assert.deepEqual(output.filter((line) => !/^(\[| {4}\|)/.test(line)), traceOf('all-phases', 'node'));
  assert.match(output[output.indexOf('8') - 1], /timers phase, timer queue: timeout at node\.cpp:\d+$/);
});

test('a program that needs Node\'s queues says so in the browser profile', async () => {
  await assert.rejects(lines(['all-phases', '--profile', 'browser']), { code: 1, stderr: /next_tick/ });
  assert.match((await lines(['all-phases', '--compare']))[2], /needs Node's queues/);
});

test('a wrong argument is named', async () => {
  await assert.rejects(lines(['nothing']), { code: 2, stderr: /no program 'nothing'/ });
  await assert.rejects(lines(['abcde', '--profile', 'deno']), { code: 2, stderr: /no profile 'deno'/ });
});

test('RONDO_TRACE records every loop, and a path that cannot be written does not stop the program', async (t) => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'rondo-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const tracingTo = (file) => ({ env: { ...process.env, RONDO_TRACE: path.join(folder, file) } });

  await lines(['abcde', '--compare'], tracingTo('trace.json'));
  const { traceEvents } = JSON.parse(fs.readFileSync(path.join(folder, 'trace.json'), 'utf8'));
  const scripts = traceEvents.filter(({ ph, name }) => ph === 'B' && name === 'script');
  assert.deepEqual(scripts.map(({ tid }) => tid), [1, 2, 3]);

  const { stdout, stderr } = await execFile(sample, ['abcde'], tracingTo('missing/trace.json'));
  assert.equal(stdout, 'C\nE\nD\nA\nB\n');
  assert.match(stderr, /cannot write a trace to .*missing.*RONDO_TRACE is ignored/);
});
