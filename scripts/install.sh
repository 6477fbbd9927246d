# Installs what a command of ./dev lacks, and nothing else.

# need TEST:PACKAGE...   TEST is a program, or <a header>; PACKAGE is Debian's name for what provides it.
need() {
  local item missing=()
  for item in "$@"; do
    has "${item%:*}" || missing+=("${item##*:}")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Please install what Debian calls: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing with apt-get: ${missing[*]}"
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

has() {
  case $1 in
    boost) compiles '#include <boost/version.hpp>' 'static_assert(BOOST_VERSION >= 108100);' ;;
    libboost_*) has boost && [[ $("${CXX:-g++}" -print-file-name="$1.so") == /* ]] ;;
    /*) [[ -e $1 ]] ;;
    '<'*) compiles "#include $1" ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

compiles() { printf '%s\n' "$@" | "${CXX:-g++}" -std=c++20 -fsyntax-only -x c++ - 2>/dev/null; }

# Debian's GCC, CMake and Node.js are too old, so these are the user's to install. CMake checks the first two.
need_build_tools() {
  if ! command -v "${CXX:-g++}" >/dev/null || ! command -v cmake >/dev/null; then
    echo "Please install GCC 16 and CMake 4.4, or later ones" >&2
    exit 1
  fi
  need ninja:ninja-build boost:libboost1.81-dev libboost_unit_test_framework:libboost-test1.81-dev
}

need_test_tools() {
  need_build_tools
  if ! node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)'; then
    echo "Please install Node.js 26 or later" >&2
    exit 1
  fi
  need libboost_url:libboost-url1.81-dev '<openssl/ssl.h>:libssl-dev' openssl:openssl curl:curl wrk:wrk \
    /usr/share/nodejs/ws:node-ws git:git pkg-config:pkgconf python3:python3
}

need_clang() { need clang++-22:clang-22 /usr/lib/llvm-22/lib/clang/22/lib/linux:libclang-rt-22-dev; }

# need_conda NAME PACKAGE...   Installs conda-forge packages into $tools/NAME, unless they are there.
tools=${RONDO_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/rondo}
need_conda() {
  [[ -e $tools/$1/.complete ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Please install micromamba, which fetches these from conda-forge: ${*:2}" >&2
    exit 1
  fi
  echo "Installing with micromamba into $tools/$1: ${*:2}"
  micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"
  touch "$tools/$1/.complete"
}

use_clang() {
  need_clang
  # With the standard library of the default GCC, which may not be the one that Clang or clang-tidy would find.
  CXX="clang++-22 --gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"
  export TOOLCHAIN=clang CXX
}

use_latest_boost() {
  need_conda boost libboost-devel=1.91 openssl libuv
  export TOOLCHAIN=boost CMAKE_PREFIX_PATH=$tools/boost
}
