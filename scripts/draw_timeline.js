// Draws a short trace of one loop as a picture: node draw_timeline.js TRACE.json... > PICTURE.svg
// Of several traces it draws the shortest, which other processes have disturbed least.
'use strict';
const fs = require('fs');

const WIDTH = 900;
const MARGIN = 20;
const GAP = 110; // the width to which a wait between two phases is shortened
const ROW = { phase: 34, callback: 66, height: 46, arrows: 112 };
const COLOURS = { phase: '#e3e7ec', script: '#cfe3ff', microtask: '#d3f2d7', next_tick: '#e9d9fb', timer: '#ffe2b8' };

const escape = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const time = (microseconds) =>
  microseconds < 1000 ? `${microseconds.toFixed(0)} µs` : `${(microseconds / 1000).toFixed(2)} ms`;
const text = (x, y, content, style = '') => `<text x="${x.toFixed(1)}" y="${y}" ${style}>${escape(content)}</text>`;

function readTrack(file) {
  const events = JSON.parse(fs.readFileSync(file, 'utf8')).traceEvents.filter(({ tid }) => tid === 1);
  const open = [];
  const slices = [];
  const arrows = new Map();
  for (const event of events) {
    if (event.ph === 'B') slices.push(open[open.push({ ...event, end: event.ts }) - 1]);
    if (event.ph === 'E') open.pop().end = event.ts;
    if (event.ph === 's') arrows.set(event.id, { from: event.ts });
    if (event.ph === 'f') arrows.get(event.id).to = event.ts;
  }
  const phases = slices.filter(({ cat }) => cat === 'phase');
  const callbacks = slices.filter(({ cat }) => cat !== 'phase');
  return { phases, callbacks, arrows: [...arrows.values()] };
}

// Callbacks differ in length a thousandfold, so each gets the same width, and its length in writing.
function layOut({ phases, callbacks }) {
  const width = (WIDTH - 2 * MARGIN - GAP * (phases.length - 1)) / callbacks.length;
  let x = MARGIN;
  for (const phase of phases) {
    phase.x = x;
    for (const callback of callbacks.filter(({ ts }) => phase.ts <= ts && ts <= phase.end)) {
      Object.assign(callback, { x, width: width - 4 });
      x += width;
    }
    phase.width = x - phase.x - 4;
    x += GAP;
  }
}

const box = ({ x, width, cat }, y, height) =>
  `<rect x="${x.toFixed(1)}" y="${y}" width="${width.toFixed(1)}" height="${height}" rx="4" ` +
  `fill="${COLOURS[cat] ?? '#ffd6d6'}"/>`;

function drawPhase(phase, index, phases) {
  const parts = [box(phase, ROW.phase, 26), text(phase.x + phase.width / 2, ROW.phase + 18, phase.name)];
  parts.push(text(phase.x, ROW.phase - 9, time(phase.ts - phases[0].ts), 'text-anchor="start" fill="#59636e"'));
  if (index > 0) {
    const wait = `${time(phase.ts - phases[index - 1].end)} idle`;
    parts.push(text(phase.x - GAP / 2 - 2, ROW.phase + 18, wait, 'fill="#59636e"'));
  }
  return parts;
}

function drawCallback(callback) {
  const [kind, place] = callback.name.split(' at ');
  const middle = callback.x + callback.width / 2;
  const detail = [place, time(callback.end - callback.ts)].filter(Boolean).join(', ');
  return [box(callback, ROW.callback, ROW.height), text(middle, ROW.callback + 19, kind, 'font-weight="bold"'),
    text(middle, ROW.callback + 36, detail, 'font-size="12"')];
}

function drawArrow({ from, to }, callbacks) {
  const at = (moment) => callbacks.findLast(({ ts }) => ts <= moment);
  const source = at(from);
  const start = source.x + (source.width * (from - source.ts)) / (source.end - source.ts);
  const end = at(to).x + at(to).width / 2;
  const depth = ROW.arrows + 30 + (end - start) / 14;
  const path = ['M', start, ROW.arrows, 'C', start, depth, end, depth, end, ROW.arrows + 3];
  return `<path d="${path.map((part) => part.toFixed?.(1) ?? part).join(' ')}" fill="none" stroke="#59636e" ` +
    'stroke-width="1.3" marker-end="url(#head)"/>';
}

if (process.argv.length < 3) {
  console.error('usage: node draw_timeline.js TRACE.json... > PICTURE.svg');
  process.exit(2);
}
const length = ({ phases }) => phases.at(-1).end - phases[0].ts;
const [track] = process.argv.slice(2).map(readTrack).sort((a, b) => length(a) - length(b));
layOut(track);
console.log([
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} 210" width="${WIDTH}" height="210" ` +
    'font-family="Helvetica, Arial, sans-serif" font-size="13" text-anchor="middle" fill="#1f2328">',
  '<title>The phases and callbacks of one loop</title>',
  '<marker id="head" viewBox="0 0 8 8" refX="6" refY="4" markerWidth="7" markerHeight="7" orient="auto">' +
    '<path d="M0 0 8 4 0 8z" fill="#59636e"/></marker>',
  '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
  ...track.phases.flatMap(drawPhase),
  ...track.callbacks.flatMap(drawCallback),
  ...track.arrows.map((arrow) => drawArrow(arrow, track.callbacks)),
  text(WIDTH / 2, 198, 'An arrow leads from where a callback was queued to where it ran. Widths are not to scale.',
    'fill="#59636e" font-size="12"'),
  '</svg>',
].join('\n'));
