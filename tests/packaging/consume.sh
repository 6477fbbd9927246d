#!/usr/bin/env bash
# consume.sh WAY SOURCE_DIR: builds and runs a program outside the checkout that gets rondo in that way.
# CXX is the compiler, and BOOST_DIR and BOOST_INCLUDE say where Boost is.
set -euo pipefail
way=$1 source=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/tests/packaging/consumer" .

configure() { cmake -G Ninja -DBoost_DIR="$BOOST_DIR" --no-warn-unused-cli "$@"; }

# As if neither of the optional libraries were there.
configure_rondo() {
  configure -S "$source" -B rondo -DBUILD_TESTING=OFF -DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_boost_url=ON -DCMAKE_DISABLE_FIND_PACKAGE_boost_unit_test_framework=ON
}

install_and_move() {
  configure_rondo
  cmake --install rondo --prefix "$work/first" >/dev/null
  mv first moved
}

build_with_cmake() {
  configure -S consumer -B . -DWAY="$1" -DFROM="$2" -DTARGET="${3:-rondo::rondo}"
  cmake --build .
}

build_by_hand() { "$CXX" -std=c++20 -I"$BOOST_INCLUDE" consumer/app.cpp "$@" -o app; }

case $way in
  moved_install) install_and_move && build_with_cmake find_package "$work/moved" ;;
  archive)
    configure_rondo
    cpack --config rondo/CPackConfig.cmake -B .
    tar -xf rondo-*.tar.gz
    build_with_cmake find_package "$(echo "$work"/rondo-*/)" rondo::compiled
    ;;
  fetch_content)
    git init -q -b main repository
    cp -r "$source"/{CMakeLists.txt,cmake,include,src} repository
    git -C repository add .
    git -C repository -c user.name=test -c user.email=test@example.com commit -qm "Add rondo"
    build_with_cmake fetch "file://$work/repository"
    ;;
  subdirectory) build_with_cmake subdirectory "$source" ;;
  pkg_config)
    install_and_move
    read -ra flags < <(PKG_CONFIG_PATH=$work/moved/share/pkgconfig pkg-config --cflags --libs rondo)
    build_by_hand "${flags[@]}"
    ;;
  include_path) build_by_hand -I"$source/include" -pthread ;;
esac
[[ $(./app) =~ ^rondo\ [0-9]+$ ]]
