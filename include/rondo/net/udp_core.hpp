#pragma once

#include <boost/asio/ip/udp.hpp>
#include <rondo/io/item_source.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/net/address.hpp>

namespace rondo {
namespace net {

struct Datagram {
  std::string bytes;
  boost::asio::ip::udp::endpoint from;
};

struct UdpOptions {
  /// An IPv4 or IPv6 literal. `"0.0.0.0"` or `"::"` is needed to exchange datagrams with other machines.
  std::string_view address = "127.0.0.1";
  /// Lets several sockets share the port's datagrams (`SO_REUSEPORT`).
  bool reuse_port = false;
  /// Allows sending to a broadcast address.
  bool broadcast = false;
  /// How much may wait for room in the system, with 128 bytes counted for each datagram's upkeep. A send that
  /// finds more there fails with `std::length_error`.
  std::size_t max_queued_bytes = std::size_t{16} << 20;
};

}  // namespace net

namespace detail {

template <>
inline constexpr bool is_sequence_item<net::Datagram> = true;

class UdpCore final : public ItemSource<net::Datagram> {
  using Endpoint = boost::asio::ip::udp::endpoint;

 public:
  static constexpr const char* noun = "UDP socket";

  const Endpoint endpoint;
  HeldCalls held;

  UdpCore(std::uint16_t port, const net::UdpOptions& options)
      : ItemSource(bind({parse_local_address(options.address), port}, options), closed_message),
        endpoint(local_endpoint_of<Endpoint>(descriptor())),
        max_queued_bytes_(options.max_queued_bytes) {}

  Task<> send(std::string_view bytes, const Endpoint& to) {
    auto wait = loop().make<Send>(*this, to);
    try {
      if (!has_descriptor()) throw ClosedError(closed_message);
      // A loop of sends would otherwise never leave the microtask queue.
      const bool must_poll = ++sends_since_poll_ > sends_per_poll;
      if (!sends_.empty() || must_poll || !try_send(*wait, bytes)) enqueue(*wait, bytes);
    } catch (...) {
      refuse(*wait);
    }
    return make_handle<true>(std::move(wait));
  }

  void close() noexcept override {
    const Ref<Counted> alive(this);
    if (has_descriptor()) send_queued();
    while (!sends_.empty()) {
      const Ref<Send> wait = remove(sends_.front());
      wait->flags.handled = true;
      fail_as_closed(*wait, closed_message);
    }
    ItemSource::close();
  }

 private:
  static constexpr const char* closed_message = "the UDP socket is closed";
  static constexpr unsigned sends_per_poll = 256;
  static constexpr std::size_t upkeep_per_send = 128;

  struct Send final : PooledState<Send, void>, detail::Link {
    Send(UdpCore& from, Endpoint peer) noexcept
        : PooledState(from.loop().pending_key, true), socket(&from), to(std::move(peer)) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      const Ref<Send> count = socket->remove(*this);
      StateBase::on_abort(realm);
      socket->close_if_unused();
      return nullptr;
    }

    Ref<UdpCore> socket;
    Endpoint to;
    std::string bytes;
  };

  static Descriptor bind(const Endpoint& wanted, const net::UdpOptions& options) {
    const auto describe = [&] { return "cannot bind UDP to " + text_of(wanted); };
    Descriptor socket = open_socket(wanted, "cannot bind UDP to");
    if (options.reuse_port)
      checked_call(set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, 1), describe);
    if (options.broadcast) checked_call(set_socket_option(socket.get(), SOL_SOCKET, SO_BROADCAST, 1), describe);
    checked_call(::bind(socket.get(), wanted.data(), static_cast<socklen_t>(wanted.size())), describe);
    return socket;
  }

  // The scratch space has room for the largest datagram.
  std::optional<net::Datagram> try_take() override {
    Endpoint from;
    auto size = static_cast<socklen_t>(from.capacity());
    const ssize_t count = ::recvfrom(descriptor(), scratch().data(), scratch().size(), 0, from.data(), &size);
    if (count < 0 && errno == EAGAIN) {
      note_drained();
      return std::nullopt;
    }
    checked_call(count, [this] { return "cannot receive on " + text_of(endpoint); });
    return net::Datagram{{scratch().data(), static_cast<std::size_t>(count)}, from};
  }

  // False if the system has no room.
  bool try_send(Send& wait, std::string_view bytes) {
    const ssize_t result = ::sendto(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL, wait.to.data(),
                                    static_cast<socklen_t>(wait.to.size()));
    if (result < 0 && errno == EAGAIN) return false;
    checked_call(result, [&] {
      return "cannot send a datagram of " + std::to_string(bytes.size()) + " bytes from " + text_of(endpoint) +
             " to " + text_of(wait.to);
    });
    loop().fulfil(wait);
    return true;
  }

  void enqueue(Send& wait, std::string_view bytes) {
    if (queued_bytes_ > max_queued_bytes_) send_queued();
    if (queued_bytes_ > max_queued_bytes_) {
      throw std::length_error("more than " + std::to_string(max_queued_bytes_) + " bytes are queued on " +
                              text_of(endpoint) + "; await send_to() to keep to the network's pace");
    }
    wait.bytes = bytes;
    if (sends_.empty()) {
      executor.require(boost::asio::execution::blocking.never).execute([self = Ref(this)] {
        self->on_writable();
      });
    }
    sends_.push_back(*Ref(&wait).leak());
    queued_bytes_ += bytes.size() + upkeep_per_send;
  }

  Ref<Send> remove(Send& wait) noexcept {
    wait.unlink();
    queued_bytes_ -= wait.bytes.size() + upkeep_per_send;
    if (sends_.empty()) stop_awaiting_writable();
    return Ref<Send>::adopt(&wait);
  }

  void send_queued() noexcept {
    while (!sends_.empty()) {
      Send& wait = sends_.front();
      try {
        if (!try_send(wait, wait.bytes)) return await_writable();
      } catch (...) {
        refuse(wait);
      }
      remove(wait);
    }
  }

  void on_writable() noexcept override {
    const Ref<Counted> alive(this);
    sends_since_poll_ = 0;
    send_queued();
    close_if_unused();
  }

  bool has_other_work() const noexcept override { return !sends_.empty(); }

  // The address that a reply goes to is a stranger's choice, which must not be able to end the loop.
  void refuse(Send& wait) noexcept {
    try {
      queue_microtask([failed = Ref<StateBase>(&wait), &home = loop()] {
        if (!failed->flags.owned) home.report_and_go_on(*failed->failure);
      });
      wait.flags.handled = true;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is reported as any rejection is
    }
    loop().reject_with_caught(wait);
  }

  const std::size_t max_queued_bytes_;
  List<Send> sends_;
  std::size_t queued_bytes_ = 0;
  unsigned sends_since_poll_ = 0;
};

}  // namespace detail
}  // namespace rondo
