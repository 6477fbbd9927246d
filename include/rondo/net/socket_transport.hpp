#pragma once

#include <netinet/tcp.h>

#include <rondo/io/descriptor_transport.hpp>
#include <rondo/io/linger.hpp>
#include <rondo/net/address.hpp>
#include <variant>

namespace rondo::detail {

/// A connected TCP or Unix socket.
class SocketTransport final : public DescriptorTransport {
 public:
  /// The address of a TCP peer, or the text for that of a Unix socket.
  using Peer = std::variant<boost::asio::ip::tcp::endpoint, std::string>;

  SocketTransport(Descriptor socket, Peer peer)
      : DescriptorTransport(std::move(socket), {.gathers_writes = true, .noun = "socket"}),
        peer_(std::move(peer)) {
    trusts_short_reads = is_tcp();
  }

  bool end() override {
    if (::shutdown(descriptor(), SHUT_WR) != 0) break_off(errno, "end the stream to");
    return true;
  }

  // With MSG_MORE a send costs a seventh as much, and the system has the bytes all the same.
  void cork(bool is_corked) override {
    is_corked_ = is_corked && is_tcp();
    if (!is_corked && std::exchange(holds_bytes_, false))
      set_socket_option(descriptor(), IPPROTO_TCP, TCP_CORK, 0);
  }

  void close(Closing how) noexcept override { Linger::close(release_descriptor(), how, has_seen_end); }

  std::string name() const override {
    if (!is_tcp()) return std::get<std::string>(peer_);
    const auto& endpoint = std::get<boost::asio::ip::tcp::endpoint>(peer_);
    return endpoint.port() == 0 ? "a peer that left before it was accepted" : text_of(endpoint);
  }

 private:
  bool is_tcp() const noexcept { return peer_.index() == 0; }

  ssize_t read_some(std::span<char> room) noexcept override {
    return ::recv(descriptor(), room.data(), room.size(), 0);
  }

  ssize_t write_some(std::span<iovec> parts) noexcept override {
    const int flags = MSG_NOSIGNAL | (is_corked_ ? MSG_MORE : 0);
    holds_bytes_ = is_corked_;
    if (parts.size() == 1) return ::send(descriptor(), parts[0].iov_base, parts[0].iov_len, flags);
    return send_several(parts, flags);
  }

  // Apart, so that the `send` above is a tail call.
  BOOST_NOINLINE ssize_t send_several(std::span<iovec> parts, int flags) const noexcept {
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return ::sendmsg(descriptor(), &message, flags);
  }

  const Peer peer_;
  bool is_corked_ = false;
  bool holds_bytes_ = false;
};

}  // namespace rondo::detail
