need_test_tools
need taskset:util-linux
use_latest_boost
need_conda folly 'folly=2026.01.19.00=*jemalloc*' libboost-headers  # it needs an older Boost than the others
if [[ ! -x $tools/bun/node_modules/.bin/bun ]]; then
  echo "Installing with npm into $tools/bun: bun"
  npm install --silent --prefix "$tools/bun" bun
fi

build release rondo_bench
(($#)) || set -- --chart docs/images/speedup.svg
BOOST_PREFIX=$tools/boost UV_PREFIX=$tools/boost FOLLY_PREFIX=$tools/folly \
  BUN=$tools/bun/node_modules/.bin/bun bench/run.py --rondo "$(folder release)/bin/rondo_bench" "$@"
