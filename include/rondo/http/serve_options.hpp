#pragma once

#include <cstddef>
#include <cstdint>
#include <rondo/loop/clock.hpp>
#include <string_view>

namespace rondo::http {

/// Where a server listens, and what it puts up with.
struct ServeOptions {
  /// 0 picks a free one.
  std::uint16_t port = 0;
  /// An IPv4 or IPv6 address. `0.0.0.0` or `::` opens the server to the network.
  std::string_view address = "127.0.0.1";
  /// Shares the port with other servers that ask for the same.
  bool reuse_port = false;
  /// The request line and headers together; at most 65000.
  std::size_t max_header_bytes = std::size_t{16} << 10;
  std::size_t max_body_bytes = std::size_t{1} << 20;
  /// How long a connection may wait for a request's first byte.
  Delay idle_timeout = std::chrono::seconds(60);
  /// From a request's first byte to the end of its header.
  Delay header_timeout = std::chrono::seconds(10);
  /// From the end of the header to the end of the body.
  Delay body_timeout = std::chrono::seconds(60);
  /// How long a response may wait for the client to take more of it.
  Delay send_timeout = std::chrono::seconds(60);
  /// Aborts a handler when its client closes the connection, or its own side of it.
  bool abort_on_disconnect = true;
};

}  // namespace rondo::http
