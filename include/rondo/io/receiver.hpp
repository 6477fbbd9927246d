#pragma once

#include <algorithm>
#include <array>
#include <rondo/io/wire.hpp>
#include <string_view>

namespace rondo::detail {

/// Gets a connection's bytes from the system, in as few calls as it can.
///
/// Asio starts each receive with a `recv`, which fails when it follows a reply at once. So a receiver first
/// lets the loop's other connections have their turn; on a busy loop the peer has answered by then, and one
/// `recv` is all that a request costs. Where that fails too, it goes straight to Asio for a while.
///
/// Asio's `reset_edge_on_partial_read` would save the same call, but misses an end of stream that arrives
/// together with the last bytes.
class Receiver {
 public:
  explicit Receiver(Wire& connection) noexcept : wire(connection) {}

 protected:
  ~Receiver() = default;

  /// Leads to one call of `on_received` or `on_end`, in the poll phase, unless the connection closes.
  void request() {
    if (stage_ != Stage::idle) return;
    if (turns_to_skip_ != 0) {
      --turns_to_skip_;
      return wait_for_bytes();
    }
    wire.loop().host.post_to_io(wire.handler([this] { try_now(); }));
    stage_ = Stage::in_line;
  }

  /// Nothing is wanted any more, so the receive must not keep the loop running.
  void withdraw() noexcept {
    if (stage_ == Stage::waiting) wire.interrupt();
  }

  virtual bool is_wanted() const noexcept = 0;
  /// `bytes` is empty if the receive was interrupted.
  virtual void on_received(std::string_view bytes) = 0;
  virtual void on_end() noexcept = 0;

  Wire& wire;

 private:
  enum class Stage : std::uint8_t { idle, in_line, waiting };
  static constexpr std::uint8_t penalty_for_miss = 8;

  /// One for each loop, so that a connection needs no large buffer of its own.
  struct Scratch {
    std::array<char, std::size_t{64} * 1024> bytes;
  };

  void try_now() {
    stage_ = Stage::idle;
    if (!is_wanted()) return;
    if (!scratch_) scratch_ = &wire.loop().local<Scratch>();
    Wire::ErrorCode error;
    const std::size_t size = wire.socket->receive(boost::asio::buffer(scratch_->bytes), 0, error);
    if (error != boost::asio::error::would_block) return deliver(error, {scratch_->bytes.data(), size});
    turns_to_skip_ = penalty_for_miss;
    wait_for_bytes();
  }

  void wait_for_bytes() {
    wire.socket->async_receive(boost::asio::buffer(landing_),
                               wire.handler([this](const Wire::ErrorCode& error, std::size_t size) {
                                 stage_ = Stage::idle;
                                 if (size == landing_.size()) turns_to_skip_ = 0;  // more is there
                                 deliver(error, {landing_.data(), size});
                               }));
    stage_ = Stage::waiting;
  }

  void deliver(const Wire::ErrorCode& error, std::string_view bytes) {
    if (!error || error == boost::asio::error::operation_aborted) return on_received(bytes);
    error == boost::asio::error::eof ? on_end() : wire.fail(error, "read from");
  }

  Scratch* scratch_ = nullptr;
  Stage stage_ = Stage::idle;
  std::uint8_t turns_to_skip_ = 0;
  std::array<char, 2048> landing_;
};

}  // namespace rondo::detail
