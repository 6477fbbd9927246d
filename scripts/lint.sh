need_test_tools
need clang-format-22:clang-format-22 clang-tidy-22:clang-tidy-22
git ls-files -z --cached --others --exclude-standard '*.[chi]pp' | xargs -0 clang-format-22 --dry-run --Werror

# Each test suite is one translation unit, and headers are checked through the files that include them.
use_clang
cmake --preset debug -B build/lint --log-level=WARNING -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON >/dev/null
run-clang-tidy-22 -quiet -j "$(nproc)" -p build/lint -config-file .clang-tidy '^(?!.*(_verify_interface_header_sets|/src/[^/]*$))' 2>&1 |
  { grep -vE '^(\[ *[0-9]+/|[0-9]+ warnings? generated|$)' || true; }
