#pragma once

#include <rondo/stream/stream_options.hpp>

namespace rondo::net {

using rondo::default_max_line, rondo::default_max_read;

/// The settings of one connection. The last two are as in `StreamOptions`.
struct SocketOptions {
  /// Sends small writes at once (`TCP_NODELAY`).
  bool no_delay = true;
  std::size_t max_queued_bytes = StreamOptions().max_queued_bytes;
  Delay write_timeout = StreamOptions().write_timeout;
};

}  // namespace rondo::net
