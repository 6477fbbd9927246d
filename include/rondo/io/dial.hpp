#pragma once

#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/interop/use_task.hpp>
#include <rondo/io/dns.hpp>
#include <rondo/io/tcp.hpp>

namespace rondo::detail {

inline Task<boost::asio::ip::tcp::socket> dial_endpoint(boost::asio::ip::tcp::endpoint endpoint) {
  boost::asio::ip::tcp::socket socket(current_executor("connect()"), endpoint.protocol());
  close_on_exec(socket.native_handle());
  co_await socket.async_connect(endpoint, use_task);
  co_return std::move(socket);
}

/// Connects to the first address of `host` that answers. The socket is on the current loop's executor.
///
/// An address that is silent for a second goes to the back of the line, where it has as long as the system
/// allows. Fails as `lookup` does, or with a `boost::system::system_error` that names the host and port.
inline Task<boost::asio::ip::tcp::socket> dial(std::string host, std::uint16_t port) {
  constexpr std::chrono::seconds patience(1);
  auto endpoints = co_await net::lookup(host, port);
  const std::size_t addresses = endpoints.size();
  boost::system::error_code error;
  for (std::size_t i = 0; i < endpoints.size(); ++i) {
    const auto endpoint = endpoints[i];
    auto attempt = dial_endpoint(endpoint);
    if (i < addresses && i + 1 < endpoints.size()) attempt = with_timeout(std::move(attempt), patience);
    try {
      co_return co_await attempt;
    } catch (const TimeoutError&) {
      endpoints.push_back(endpoint);
    } catch (const boost::system::system_error& failure) {
      // A refusal says more than the lack of a route to the host's other addresses.
      if (error != boost::asio::error::connection_refused) error = failure.code();
    }
  }
  throw boost::system::system_error(boost::system::error_code(error.value(), error.category()),
                                    "cannot connect to " + host + " port " + std::to_string(port));
}

}  // namespace rondo::detail
