#pragma once

#include <sys/resource.h>

#include <rondo/net.hpp>

#include "expect.hpp"

namespace test {

/// The two ends of one connection.
struct Ends {
  rondo::net::Socket near;
  rondo::net::Socket far;
};

/// `options` are those of the near end.
inline Task<Ends> connected(rondo::net::SocketOptions options = {}) {
  const auto listener = rondo::net::listen(0);
  Ends ends;
  ends.near = co_await rondo::net::connect("127.0.0.1", listener.port(), options);
  ends.far = co_await listener.accept();
  co_return std::move(ends);
}

/// A peer that is plain Asio, and blocks.
inline boost::asio::ip::tcp::socket plain_client(const rondo::net::Listener& listener) {
  boost::asio::ip::tcp::socket client(rondo::EventLoop::current().executor());
  client.connect(listener.local_endpoint());
  return client;
}

inline void reset(boost::asio::ip::tcp::socket& client) {
  client.set_option(boost::asio::socket_base::linger(true, 0));
  client.close();
}

inline Task<std::string> read_to_end(const rondo::net::Socket& socket) {
  std::string all;
  while (const auto bytes = co_await socket.read()) all += *bytes;
  co_return all;
}

/// Bytes in which a block that is out of place shows.
inline std::string pattern(std::size_t size) {
  std::string bytes;
  for (std::size_t i = 0; bytes.size() < size; ++i) bytes.append(std::to_string(i)).append(997, '.');
  bytes.resize(size);
  return bytes;
}

/// Sets the limit on descriptors for as long as it lives.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    getrlimit(RLIMIT_NOFILE, &old_);
    const rlimit wanted{limit, old_.rlim_max};
    BOOST_REQUIRE(setrlimit(RLIMIT_NOFILE, &wanted) == 0);
  }
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &old_); }

 private:
  rlimit old_{};
};

/// More than the system buffers for one connection.
inline constexpr std::size_t flood = std::size_t{48} << 20;

}  // namespace test
