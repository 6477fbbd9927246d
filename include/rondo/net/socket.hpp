#pragma once

#include <fcntl.h>

#include <rondo/net/socket_options.hpp>
#include <rondo/net/socket_transport.hpp>
#include <rondo/stream/stream.hpp>

namespace rondo {
namespace detail {

/// A socket that has just been connected or accepted.
struct Connected {
  Descriptor socket;
  SocketTransport::Peer peer;

  static Connected from_asio(boost::asio::ip::tcp::socket& socket) {
    boost::system::error_code ignored;  // a peer that has reset it has no address, and a read will say so
    const auto peer = socket.remote_endpoint(ignored);
    socket.non_blocking(true);
    ::fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
    return {Descriptor(socket.release()), peer};
  }

  /// On the current loop's executor.
  boost::asio::ip::tcp::socket to_asio() && {
    boost::asio::ip::tcp::socket result(LoopExecutor(current<LoopCore>("a socket").shared_from_this()));
    result.assign(std::get<0>(peer).protocol(), socket.get());
    socket.release();
    return result;
  }
};

}  // namespace detail

namespace net {

/// A `Stream` over a TCP or Unix connection, with its addresses. It converts to a `Stream` by a move.
class Socket : public Stream {
  using Endpoint = boost::asio::ip::tcp::endpoint;

 public:
  /// An empty handle, to be assigned later.
  Socket() = default;

  /// Takes over a connected Asio socket that has no operation pending.
  explicit Socket(boost::asio::ip::tcp::socket connected, SocketOptions options = {})
      : Socket(detail::Connected::from_asio(connected), options) {}

  /// For rondo's own use.
  Socket(detail::Connected connected, const SocketOptions& options) {
    if (const Endpoint* peer = std::get_if<Endpoint>(&connected.peer)) {
      ends_ = Ends{detail::local_endpoint_of<Endpoint>(connected.socket.get()), *peer};
      detail::set_socket_option(connected.socket.get(), IPPROTO_TCP, TCP_NODELAY, options.no_delay ? 1 : 0);
    }
    Stream::operator=(Stream(
        std::make_shared<detail::SocketTransport>(std::move(connected.socket), std::move(connected.peer)),
        {options.max_queued_bytes, options.write_timeout}));
  }

  /// Both throw `UsageError` for a Unix socket.
  Endpoint local_endpoint() const { return ends("local_endpoint()").local; }
  Endpoint remote_endpoint() const { return ends("remote_endpoint()").remote; }

 private:
  struct Ends {
    Endpoint local;
    Endpoint remote;
  };

  const Ends& ends(const char* caller) const {
    checked(caller);
    if (!ends_) detail::misuse(caller, " was used on a Unix socket, which has no IP address or port");
    return *ends_;
  }

  std::optional<Ends> ends_;
};

}  // namespace net

template <>
inline constexpr bool detail::is_sequence_item<net::Socket> = true;
}  // namespace rondo
