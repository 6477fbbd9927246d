#pragma once

#include <rondo/concurrency/wait_list.hpp>
#include <rondo/io/poll_phase.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/net/socket.hpp>

namespace rondo {
namespace detail {

inline constexpr const char* cannot_connect = "cannot connect to";

/// A socket whose connection is under way.
class Connecting final : public Pollable {
 public:
  explicit Connecting(Descriptor socket) : Pollable(std::move(socket)) {}

  /// Gives 0, or the system's error.
  Task<int> outcome() {
    await_writable();
    return waits_.wait();
  }

 private:
  void on_writable() noexcept override {
    int code = 0;
    socklen_t size = sizeof code;
    ::getsockopt(descriptor(), SOL_SOCKET, SO_ERROR, &code, &size);
    waits_.wake_one(code);
  }

  WaitList<int> waits_;
};

template <class Endpoint>
int begin_connecting(int socket, const Endpoint& endpoint) noexcept {
  return ::connect(socket, endpoint.data(), static_cast<socklen_t>(endpoint.size())) == 0 ? 0 : errno;
}

inline Task<Connected> dial_endpoint(boost::asio::ip::tcp::endpoint endpoint) {
  Connecting attempt(open_socket(endpoint, cannot_connect));
  int code = begin_connecting(attempt.descriptor(), endpoint);
  if (code == EINPROGRESS) code = co_await attempt.outcome();
  if (code != 0) throw system_failure(code, cannot_connect);
  co_return Connected{attempt.release_descriptor(), endpoint};
}

/// Connects to the first address of `host` that answers.
///
/// An address that is silent for a second goes to the back of the line, where it has as long as the system
/// allows. Fails as `lookup` does, or with a `boost::system::system_error` that names the host and port.
inline Task<Connected> dial(std::string host, std::uint16_t port) {
  constexpr std::chrono::seconds patience(1);
  auto endpoints = co_await net::lookup(host, port);
  const std::size_t addresses = endpoints.size();
  int code = 0;
  for (std::size_t i = 0; i < endpoints.size(); ++i) {
    const auto endpoint = endpoints[i];
    auto attempt = unless_aborted([endpoint] { return dial_endpoint(endpoint); });
    if (i < addresses && i + 1 < endpoints.size()) attempt = with_timeout(std::move(attempt), patience);
    try {
      co_return co_await attempt;
    } catch (const TimeoutError&) {
      endpoints.push_back(endpoint);
    } catch (const boost::system::system_error& failure) {
      // A refusal says more than the lack of a route to the host's other addresses.
      if (code != ECONNREFUSED) code = failure.code().value();
    }
  }
  throw system_failure(code, cannot_connect + (' ' + host) + " port " + std::to_string(port));
}

}  // namespace detail

namespace net {

/// Connects to the first address of `host`, a name or an IPv4 or IPv6 literal, that answers.
/// Fails as `lookup` does, or with a `boost::system::system_error` that names the host and port.
inline Task<Socket> connect(std::string host, std::uint16_t port, SocketOptions options = {}) {
  auto connected = co_await detail::dial(std::move(host), port);
  co_return Socket(std::move(connected), options);
}

/// Connects to the Unix socket at `path`, and waits while its backlog is full.
/// Fails with `std::invalid_argument`, or with a `boost::system::system_error` that names the path.
inline Task<Socket> connect_unix(std::filesystem::path path, SocketOptions options = {}) {
  constexpr std::chrono::milliseconds pause(5);  // the system announces no room in a backlog
  const auto endpoint = detail::unix_endpoint(path, detail::cannot_connect);
  detail::Descriptor socket = detail::open_socket(endpoint, detail::cannot_connect);
  co_await detail::next_poll();
  for (;;) {
    if (is_aborted()) throw AbortError();
    const int code = detail::begin_connecting(socket.get(), endpoint);
    if (code == 0) co_return Socket({std::move(socket), detail::text_of(endpoint)}, options);
    if (code != EAGAIN)
      throw detail::system_failure(code, detail::cannot_connect + (' ' + detail::text_of(endpoint)));
    co_await delay(pause);
  }
}

}  // namespace net
}  // namespace rondo
