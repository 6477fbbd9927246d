#!/usr/bin/env bash
# Traces the opening example, and draws the trace as docs/images/timeline.svg.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

"${CXX:-g++}" -std=c++23 -O2 -pthread -Iinclude -include rondo/trace.hpp samples/hello.cpp -o "$work/hello"
for run in {1..20}; do
  RONDO_TRACE="$work/$run.json" "$work/hello" >/dev/null
done
node scripts/draw_timeline.js "$work"/*.json >"$work/timeline.svg"
cp "$work/timeline.svg" docs/images/timeline.svg
