# With --all, every test on every toolchain with every preset, which takes hours on two cores.
# Otherwise the part of that which finds the most in a few minutes.
need_test_tools
need redis-server:redis-server

run_suites() {
  local preset=$1 suites=("${@:2}")
  echo "== ${TOOLCHAIN:-system} $preset: ${suites[*]}"
  build "$preset" "${suites[@]/%/_tests}"
  check "$preset" --tests-regex "^($(IFS='|' && echo "${suites[*]}"))\$"
}

if [[ ${1:-} == --all ]]; then
  for toolchain in true use_clang use_latest_boost; do
    for preset in debug release asan tsan; do
      (
        $toolchain
        echo "== ${TOOLCHAIN:-system} $preset"
        build "$preset" all
        check "$preset" --label-exclude packaging
      )
    done
  done
else
  (use_clang; run_suites tsan interop threads diagnostics io; run_suites release support promise)
  (
    use_latest_boost
    run_suites debug support promise loop interop concurrency
    run_suites asan allocation
    build debug job_queue # which needs this Boost
    check debug --tests-regex sample.job_queue
  )
fi
