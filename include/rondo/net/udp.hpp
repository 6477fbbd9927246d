#pragma once

#include <rondo/net/udp_core.hpp>

namespace rondo::net {

/// A bound UDP socket. It closes at `close`, or once it has been destroyed and nothing waits on it.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class UdpSocket {
 public:
  /// See `udp`.
  explicit UdpSocket(std::uint16_t port, UdpOptions options = {}) : core_(open(port, options)) {}

  /// The next datagram, whole. One that nobody takes from the Task goes to the next call.
  [[nodiscard]] Task<Datagram> receive() const { return core_.at_home("receive()").take(); }

  /// Sends one datagram, after the earlier ones. Fulfilled once the system has taken it. If nobody awaits it,
  /// its failure is reported and never ends the loop.
  template <class Protocol = boost::asio::ip::udp>
  Task<> send_to(std::string_view bytes, const boost::asio::ip::basic_endpoint<Protocol>& endpoint) const {
    detail::UdpCore& core = core_.at_home("send_to()");
    const boost::asio::ip::udp::endpoint to(endpoint.address(), endpoint.port());
    if (!detail::must_hold(core.loop())) return core.send(bytes, to);
    return core.held.unless_aborted(
        [kept = detail::Ref(&core), copy = std::string(bytes), to] { return kept->send(copy, to); });
  }

  /// Waits fail with `ClosedError`.
  void close() const {
    detail::UdpCore& core = core_.at_home("close()");
    core.held.flush();
    core.close();
  }

  bool is_open() const noexcept { return core_.is_open(); }
  boost::asio::ip::udp::endpoint local_endpoint() const { return core_.checked("local_endpoint()").endpoint; }
  std::uint16_t port() const { return local_endpoint().port(); }

 private:
  static detail::UdpCore* open(std::uint16_t port, const UdpOptions& options) {
    detail::current<detail::LoopCore>("udp()");
    return new detail::UdpCore(port, options);
  }

  detail::UdpCore::Handle<detail::UdpCore> core_;
};

/// Binds `port` of the loopback address, unless `options` name another. Port 0 picks a free one.
/// Throws `std::invalid_argument`, or a `boost::system::system_error` that names the address.
inline UdpSocket udp(std::uint16_t port, UdpOptions options = {}) { return UdpSocket(port, options); }

}  // namespace rondo::net
