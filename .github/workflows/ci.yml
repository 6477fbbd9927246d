name: CI
on: [push, pull_request]

jobs:
  ci:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y git curl bzip2 ca-certificates libc6-dev
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Install GCC 16, CMake 4.4 and Node.js 26
        run: |
          micromamba create -y -q -p /opt/gcc -c conda-forge gxx_impl_linux-64=16
          micromamba create -y -q -p /opt/tools -c conda-forge cmake=4.4 nodejs=26
          ln -s /opt/tools/bin/cmake /opt/tools/bin/ctest /opt/tools/bin/cpack /opt/tools/bin/node /usr/local/bin
          # It is to build against Debian's libraries, and its own are to be found first.
          for name in g++ c++; do
            printf '#!/bin/sh\nexec /opt/gcc/bin/x86_64-conda-linux-gnu-g++ --sysroot=/ "$@"\n' >/usr/local/bin/$name
            chmod +x /usr/local/bin/$name
          done
          echo /opt/gcc/lib >/etc/ld.so.conf.d/00-gcc.conf && ldconfig
      - run: git config --global --add safe.directory "$PWD" && .ci/run
