#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/loop/clock.hpp>

namespace rondo {

inline constexpr std::size_t default_max_read = std::size_t{64} * 1024;
inline constexpr std::size_t default_max_line = std::size_t{64} * 1024;
inline constexpr std::size_t default_max_all = std::size_t{16} << 20;

/// As a `write_timeout`: wait for as long as it takes.
inline constexpr Delay no_time_limit = std::chrono::milliseconds::max();

/// The limits on a stream's writes.
struct StreamOptions {
  /// How much may wait behind the write in progress, with 128 bytes counted for each write's upkeep. A write
  /// that finds more there closes the stream with `std::length_error`.
  std::size_t max_queued_bytes = std::size_t{16} << 20;
  /// How long the peer may take no bytes while writes wait, before the stream closes with `TimeoutError`.
  Delay write_timeout = std::chrono::seconds(60);
};

}  // namespace rondo
