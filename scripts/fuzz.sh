need_build_tools
use_clang
build asan fuzzer
mkdir -p build/corpus
"$(folder asan)/bin/fuzzer" -max_total_time="${1:-60}" -max_len=1024 -len_control=0 -artifact_prefix=build/ build/corpus
