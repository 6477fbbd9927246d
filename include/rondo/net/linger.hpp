#pragma once

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/io/pollable.hpp>

namespace rondo::detail {

/// Closes a socket without harm to what was written to it. Input that is unread, or that comes after the close,
/// makes the system reset the connection and drop the rest. So this ends the stream, and discards input until
/// the peer has ended its own, or has all bytes and is quiet. It owns itself.
class Linger final : private Pollable {
 public:
  static void close(Descriptor socket, bool is_tcp, std::span<char> scratch) {
    ::shutdown(socket.get(), SHUT_WR);
    const Input input = discard_input(socket.get(), scratch);
    const int unacknowledged = is_tcp ? count(socket.get(), SIOCOUTQ) : 0;
    if (input == Input::ended || (input == Input::none && unacknowledged == 0)) return;
    std::unique_ptr<Linger> linger(new Linger(std::move(socket), is_tcp, input == Input::some, unacknowledged));
    linger->wait();
    linger.release();  // NOLINT(bugprone-unused-return-value)
  }

  ~Linger() = default;

 private:
  enum class Input : std::uint8_t { none, some, ended };

  static constexpr std::chrono::milliseconds look_interval{25};
  static constexpr std::chrono::milliseconds quiet_when_delivered{250};
  static constexpr std::chrono::seconds quiet_when_stuck{5};
  static constexpr std::chrono::seconds longest{30};

  Linger(Descriptor socket, bool is_tcp, bool has_heard, int unacknowledged)
      : Pollable(std::move(socket)), unacknowledged_(unacknowledged), is_tcp_(is_tcp), has_heard_(has_heard) {
    timer_ = set_interval([this] { look(); }, look_interval);
    clears_timer_ = ScopedTimer(timer_);
  }

  // The end of the stream counts as a byte in both queues.
  static int count(int socket, unsigned long queue) noexcept {
    int bytes = 0;
    return ::ioctl(socket, queue, &bytes) == 0 && bytes > 1 ? bytes - 1 : 0;
  }

  static Input discard_input(int socket, std::span<char> scratch) noexcept {
    const ssize_t size = ::recv(socket, scratch.data(), scratch.size(), 0);
    if (size > 0) return Input::some;
    return size < 0 && errno == EAGAIN ? Input::none : Input::ended;
  }

  // Bytes that have been sent to a quiet peer need no loop: the system repeats them if it has to.
  void wait() {
    const bool is_needed = has_heard_ || (is_tcp_ && count(descriptor(), SIOCOUTQNSD) != 0);
    if (is_needed) {
      timer_.ref();
    } else {
      timer_.unref();
    }
    await_readable(Keeps::nothing);
  }

  void go_on_unless(bool is_over) noexcept {
    try {
      if (!is_over) return wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it closes now instead
    }
    delete this;
  }

  void on_readable() noexcept override {
    const Input input = discard_input(descriptor(), scratch());
    if (input == Input::none) note_drained();
    if (input == Input::some) {
      has_heard_ = true;
      last_movement_ = now();
    }
    go_on_unless(input == Input::ended);
  }

  void look() noexcept {
    const int left = is_tcp_ ? count(descriptor(), SIOCOUTQ) : 0;
    if (std::exchange(unacknowledged_, left) != left && left != 0) last_movement_ = now();
    const auto quiet = now() - last_movement_;
    const bool is_delivered = left == 0 && (!has_heard_ || quiet >= quiet_when_delivered);
    go_on_unless(is_delivered || quiet >= quiet_when_stuck || now() - start_ >= longest);
  }

  void on_teardown() noexcept override { delete this; }

  const TimePoint start_ = now();
  TimePoint last_movement_ = start_;
  Timer timer_;
  ScopedTimer clears_timer_;
  int unacknowledged_;
  const bool is_tcp_;
  bool has_heard_;
};

}  // namespace rondo::detail
