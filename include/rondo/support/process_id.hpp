#pragma once

#include <pthread.h>
#include <unistd.h>

#include <rondo/support/config.hpp>

namespace rondo::detail {

/// As `getpid`, without the system call.
RONDO_VISIBLE inline pid_t process_id() noexcept {
  static pid_t id = [] {
    ::pthread_atfork(nullptr, nullptr, [] { id = ::getpid(); });
    return ::getpid();
  }();
  return id;
}

}  // namespace rondo::detail
