// The sample prints what its twin prints on Node.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const path = require('node:path');

const twin = path.join(__dirname, '..', 'phase_order.js');
const expected = execFileSync(process.execPath, [twin, twin], { encoding: 'utf8' });
assert.equal(expected.trimEnd().split('\n').length, 9);
assert.equal(execFileSync(process.argv[2], [twin], { encoding: 'utf8' }), expected);
