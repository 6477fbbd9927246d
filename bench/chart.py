"""Draws rondo's speed-up over the best peer in each row, on a logarithmic axis."""

import math
from html import escape

ROW, LEFT, OCTAVE, TOP = 20, 250, 64, 56
OCTAVES = range(-3, 4)


def x_of(ratio):
    return LEFT + OCTAVE * (min(max(math.log2(ratio), OCTAVES[0]), OCTAVES[-1]) - OCTAVES[0])


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def speedups(rows):
    for label, samples in rows.items():
        peers = {name: min(times) for name, times in samples.items() if name not in ("rondo", "floor")}
        if peers and "rondo" in samples:
            best = min(peers, key=peers.get)
            yield label, peers[best] / min(samples["rondo"]), best


def draw_chart(rows):
    bars = list(speedups(rows))
    bottom = TOP + ROW * len(bars)
    parts = [text(12, 20, "rondo's speed relative to the fastest peer in each workload")]
    for octave in OCTAVES:
        x = x_of(2 ** octave)
        parts.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="{"#333" if octave == 0 else "#ddd"}"/>')
        parts.append(text(x, TOP - 12, f"{2 ** octave:g}x", "middle"))
    for index, (label, ratio, best) in enumerate(bars):
        y = TOP + ROW * index
        start, end = sorted([x_of(1), x_of(ratio)])
        colour = "#2f7d5b" if ratio >= 1 else "#b5533c"
        parts.append(f'<rect x="{start:.0f}" y="{y + 2}" width="{end - start:.0f}" height="14" fill="{colour}"/>')
        parts.append(text(LEFT - 10, y + 13, label, "end"))
        parts.append(text(end + 6, y + 13, f"{ratio:.2f}x {best}"))
    size = f'width="{x_of(2 ** OCTAVES[-1]) + 90:.0f}" height="{bottom + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
