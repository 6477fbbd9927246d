#pragma once

#include <boost/asio/local/connect_pair.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "helpers.hpp"

namespace asio = boost::asio;

namespace test {

using Socket = asio::local::stream_protocol::socket;

struct SocketPair {
  explicit SocketPair(const asio::any_io_executor& executor = rondo::EventLoop::current().executor())
      : near(executor), far(executor) {
    asio::local::connect_pair(near, far);
  }

  void send(std::string_view bytes) { asio::write(far, asio::buffer(bytes)); }

  Socket near;
  Socket far;
};

/// Waits for a line that never comes, with the socket and the buffer in its frame.
inline Task<> read_forever(asio::any_io_executor executor, Log& log) {
  const Witness witness(log, "frame");
  SocketPair pair(executor);
  std::string buffer;
  pair.send("no newline");
  co_await asio::async_read_until(pair.near, asio::dynamic_buffer(buffer), '\n', rondo::use_task);
  log("resumed");
}

}  // namespace test
