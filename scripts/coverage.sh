need_test_tools
need llvm-cov-22:llvm-22
use_clang
export TOOLCHAIN=coverage CXXFLAGS="-fprofile-instr-generate -fcoverage-mapping"
# CMake marks a precompiled header as a system header, and Clang leaves those out of the count.
cmake --preset debug -B "$(folder debug)" --log-level=WARNING -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON >/dev/null
build debug all
results=$PWD/$(folder debug)/profiles
rm -rf "$results"
LLVM_PROFILE_FILE="$results/%m.profraw" check debug --label-exclude packaging
llvm-profdata-22 merge -o "$results/merged" "$results"/*.profraw
mapfile -t programs < <(printf -- '-object=%s\n' "$(folder debug)"/bin/*)
llvm-cov-22 report -show-region-summary=false -show-branch-summary=false -instr-profile "$results/merged" \
  "${programs[@]}" -sources include
