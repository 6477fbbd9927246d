#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace rondo {
namespace detail {

/// The stream, as its transport sees it.
class TransportOwner {
 public:
  virtual void on_bytes(std::string_view bytes, bool is_poll_phase) noexcept = 0;
  virtual void on_string(std::string bytes, bool is_poll_phase) noexcept = 0;
  virtual void on_end(bool is_poll_phase) noexcept = 0;
  virtual std::size_t backlog() const noexcept = 0;
  virtual void on_room() noexcept = 0;
  virtual void on_fault(std::exception_ptr error) noexcept = 0;

 protected:
  ~TransportOwner() = default;
};

class StreamCore;

}  // namespace detail

/// What carries a `Stream`'s bytes. It supplies four operations, none of which may block, and the stream adds
/// buffering, order, abort, back-pressure and time limits. What an operation throws closes the stream.
///
/// Thread safety: the stream's loop makes every call, and the transport must make its own on that loop.
class Transport : public std::enable_shared_from_this<Transport> {
 public:
  struct Traits {
    bool reads = true;
    bool writes = true;
    /// A `send` is dear and finishes at once, so small writes should be gathered for it.
    bool gathers_writes = false;
    /// False if a send always finishes soon, as to a disk. An abort then waits for it, and tears no write.
    bool can_stall = true;
    /// Its `close` cannot show the peer a clean end, so a stream that is dropped calls `end` first.
    bool needs_end = false;
    /// As in "the stream is closed".
    const char* noun = "stream";
  };

  struct Sent {
    /// How many bytes were taken. If none, the transport calls `resume_sending` when it has room.
    std::size_t bytes = 0;
    /// They are on their way, and the transport calls `resume_sending` when they have arrived.
    bool is_pending = false;
  };

  enum class Closing : std::uint8_t {
    finished,   ///< Both directions have ended, or the stream was dropped.
    abandoned,  ///< It was dropped by an exception or teardown, unused, or with a write withdrawn. None is
                ///< torn.
    requested,  ///< By `close()`. Nothing that was written is missing.
    broken,     ///< By a fault or `abort()`, or with bytes missing. The peer should not see a clean end.
  };

  /// Where in the loop a transport is when it delivers.
  enum class Phase : std::uint8_t { any, poll };

  Transport() = default;
  explicit Transport(Traits given) noexcept : traits(given) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  const Traits traits;

  /// Asks for bytes. The answer, now or later, is a call of `deliver`, `deliver_end` or `fail`.
  virtual void receive() = 0;

  /// Takes what it can from the start of `parts`, which last only for the call and are not empty.
  virtual Sent send(std::span<const std::string_view> parts) = 0;

  /// Ends the outgoing direction. False if that takes time; the transport then calls `resume_sending`.
  virtual bool end() = 0;

  /// The last call, made once. The stream lets go of the transport soon after, and ignores its calls.
  virtual void close(Closing how) noexcept = 0;

  /// No read, or no write, waits any more, so the transport should stop keeping the loop running for it.
  virtual void stop_receiving() noexcept {}
  virtual void stop_sending() noexcept {}

  /// When a pending send has reached the `write_timeout`: whether the peer has taken bytes since it began, or
  /// since
  /// the last such call.
  virtual bool has_moved() { return false; }

  /// From `cork(true)` until `cork(false)`, in one turn, more sends are likely to follow.
  virtual void cork(bool /*is_corked*/) {}

  /// The other end, for error messages.
  virtual std::string name() const { return "the peer"; }

 protected:
  /// The stream copies `bytes`, and answers reads in the poll phase. With no bytes, it asks again.
  void deliver(std::string_view bytes, Phase phase = Phase::any) const noexcept {
    if (owner_) owner_->on_bytes(bytes, phase == Phase::poll);
  }

  /// The same, with no copy.
  template <std::same_as<std::string> String>
  void deliver(String&& bytes, Phase phase = Phase::any) const noexcept {
    if (owner_) owner_->on_string(std::forward<String>(bytes), phase == Phase::poll);
  }

  void deliver_end(Phase phase = Phase::any) const noexcept {
    if (owner_) owner_->on_end(phase == Phase::poll);
  }

  void resume_sending() const noexcept {
    if (owner_) owner_->on_room();
  }

  /// The stream's `queued_bytes()`.
  std::size_t queued_bytes() const noexcept { return owner_ ? owner_->backlog() : 0; }

  /// Closes the stream with `error`. Bytes that were delivered can still be read.
  void fail(std::exception_ptr error) const noexcept {
    if (owner_) owner_->on_fault(std::move(error));
  }

  /// Calls `step`, and `fail` with what it throws.
  template <std::invocable Step>
  void guard(Step step) const noexcept {
    try {
      step();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  /// False until it has a stream, and from the start of `close`. Meanwhile the calls above do nothing.
  bool is_open() const noexcept { return owner_ != nullptr; }

 private:
  friend class detail::StreamCore;

  detail::TransportOwner* owner_ = nullptr;
};

}  // namespace rondo
