#pragma once

#include <rondo/rondo.hpp>

#include "bench.hpp"

namespace workloads {

/// One loop serves every call, as in a service, and as in the peers.
inline rondo::EventLoop& loop() {
  static rondo::EventLoop instance;
  return instance;
}

inline bench::u64 sum = 0;
inline bench::u64 turn = 0;

template <class Script>
bench::u64 measure(Script script) {
  sum = turn = 0;
  loop().run(script);
  return sum;
}

}  // namespace workloads
