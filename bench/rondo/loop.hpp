#pragma once

#include <rondo/rondo.hpp>

namespace workloads {

/// One loop serves every call, as in a service, and as in the peers.
inline rondo::EventLoop& loop() {
  static rondo::EventLoop instance;
  return instance;
}

}  // namespace workloads
