need_test_tools
need npm:npm taskset:util-linux
use_current_gcc
need_conda folly 'folly=2026.01.19.00=*jemalloc*' libboost-headers  # it needs an older Boost than the others
if [[ ! -x $tools/bun/node_modules/.bin/bun ]]; then
  echo "Installing with npm into $tools/bun: bun"
  npm install --silent --prefix "$tools/bun" bun
fi

build release rondo_bench
(($#)) || set -- --chart docs/images/speedup.svg
BOOST_PREFIX=$tools/current UV_PREFIX=$tools/current FOLLY_PREFIX=$tools/folly NODE=$tools/current/bin/node \
  BUN=$tools/bun/node_modules/.bin/bun bench/run.py --rondo "$(folder release)/bin/rondo_bench" "$@"
