#pragma once

#include <rondo/io/read_poller.hpp>
#include <rondo/io/wire.hpp>
#include <string_view>

namespace rondo::detail {

/// Gets a connection's bytes from the system: through the loop's poller, or else through an Asio wait.
class Receiver : private ReadPoller::Client {
 public:
  Receiver(Wire& connection, ReadPoller& poller) noexcept : wire(connection), poller_(poller) {}

  /// The socket is about to be closed.
  void stop_receiving() noexcept {
    withdraw();
    if (std::exchange(is_polled_, false)) poller_.remove(wire.socket->descriptor());
  }

 protected:
  ~Receiver() = default;

  /// Leads to one call of `on_received` or `on_end`, in the poll phase, unless the connection closes.
  void request() {
    if (is_linked() || is_waiting_) return;
    if (!is_polled_) is_polled_ = poller_.add(*this, wire.socket->descriptor());
    if (is_polled_) return poller_.request(*this);
    wire.socket->async_wait(RawSocket::Waitable::wait_read, wire.handler([this](const Wire::ErrorCode& error) {
      is_waiting_ = false;
      error == boost::asio::error::operation_aborted ? on_received({}) : receive();
    }));
    is_waiting_ = true;
  }

  /// Nothing is wanted any more, so the wait must not keep the loop running.
  void withdraw() noexcept {
    if (is_linked()) poller_.withdraw(*this);
    if (is_waiting_) wire.interrupt();
  }

  /// The bytes last until the next call for any socket of the loop.
  std::string_view receive_once(Wire::ErrorCode& error) noexcept {
    return {poller_.scratch.data(), wire.socket->receive(poller_.scratch, error)};
  }

  /// `bytes` is empty if nothing was there after all.
  virtual void on_received(std::string_view bytes) = 0;
  virtual void on_end() noexcept = 0;

  Wire& wire;

 private:
  void take_turn() noexcept override {
    wire.guard([this] { receive(); });
  }

  void receive() {
    Wire::ErrorCode error;
    const std::string_view bytes = receive_once(error);
    may_have_bytes = bytes.size() == poller_.scratch.size() || (!bytes.empty() && !trusts_short_reads);
    if (error && error != boost::asio::error::would_block) return wire.fail(error, "read from");
    bytes.empty() && !error ? on_end() : on_received(bytes);
  }

  ReadPoller& poller_;
  bool is_polled_ = false;
  bool is_waiting_ = false;
};

}  // namespace rondo::detail
