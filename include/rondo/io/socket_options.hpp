#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/loop/clock.hpp>

namespace rondo::net {

/// The settings of one connection.
struct SocketOptions {
  /// Sends small writes at once (`TCP_NODELAY`).
  bool no_delay = true;
  /// How much may wait behind the write in progress, with 128 bytes counted for each write's upkeep. A write
  /// that finds more there closes the connection with `std::length_error`.
  std::size_t max_queued_bytes = std::size_t{16} << 20;
  /// How long the peer may take no bytes while writes wait, before the connection closes with `TimeoutError`.
  Delay write_timeout = std::chrono::seconds(60);
};

}  // namespace rondo::net
