#pragma once

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/io/pollable.hpp>
#include <rondo/stream/transport.hpp>

namespace rondo::detail {

/// Closes a socket without harm to what was written to it. Input that is unread, or that comes after the close,
/// makes the system reset the connection and drop the rest. So this ends the stream, and discards input until
/// the peer has ended its own, or has all bytes and is quiet. It owns itself.
class Linger final : private Pollable {
 public:
  /// Closes `socket` as its stream asks: with a reset if that is broken, and after `close()` with no wait for a
  /// peer that has all bytes.
  static void close(Descriptor socket, Transport::Closing how, bool has_seen_end) noexcept {
    if (how == Transport::Closing::broken) {
      const linger reset{.l_onoff = 1, .l_linger = 0};
      ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
      return;
    }
    if (has_seen_end) return;
    ::shutdown(socket.get(), SHUT_WR);
    const Input input = discard_input(socket.get());
    if (input == Input::ended || Realm::of(*current_scheduler).is_closed()) return;
    const bool waits_for_quiet = how != Transport::Closing::requested;
    const Output output = output_of(socket.get());
    if (output.unacknowledged == 0 && (input == Input::none || !waits_for_quiet)) return;
    try {
      (new Linger(std::move(socket), waits_for_quiet, input == Input::some))->go_on(output);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has closed at once instead
    }
  }

 private:
  enum class Input : std::uint8_t { none, some, ended };

  struct Output {
    int unsent = 0;
    int unacknowledged = 0;
  };

  static constexpr std::chrono::milliseconds look_interval{25};
  static constexpr std::chrono::milliseconds quiet_when_delivered{250};
  static constexpr std::chrono::seconds quiet_when_stuck{5};
  static constexpr std::chrono::seconds longest{30};

  Linger(Descriptor socket, bool waits_for_quiet, bool has_heard)
      : Pollable(std::move(socket)), waits_for_quiet_(waits_for_quiet), has_heard_(has_heard) {}
  ~Linger() = default;

  // A Unix socket has no such counts: what it has taken is with the peer. TCP counts its end as a byte.
  static Output output_of(int socket) noexcept {
    Output output;
    if (::ioctl(socket, SIOCOUTQNSD, &output.unsent) != 0) return {};
    ::ioctl(socket, SIOCOUTQ, &output.unacknowledged);
    return {std::max(output.unsent - 1, 0), std::max(output.unacknowledged - 1, 0)};
  }

  static Input discard_input(int socket) noexcept {
    constexpr int most_reads = 16;
    std::array<char, std::size_t{16} * 1024> room;
    for (int reads = 0; reads < most_reads; ++reads) {
      const ssize_t size = ::recv(socket, room.data(), room.size(), MSG_DONTWAIT);
      if (size < 0 && errno == EAGAIN) return reads == 0 ? Input::none : Input::some;
      if (size <= 0) return Input::ended;
    }
    return Input::some;
  }

  bool is_over(const Output& output) noexcept {
    const bool has_moved = std::exchange(unacknowledged_, output.unacknowledged) > output.unacknowledged;
    if (has_moved && output.unacknowledged != 0) last_movement_ = now();
    const auto quiet = now() - last_movement_;
    const bool is_quiet = !has_heard_ || !waits_for_quiet_ || quiet >= quiet_when_delivered;
    return (output.unacknowledged == 0 && is_quiet) || quiet >= quiet_when_stuck || now() - start_ >= longest;
  }

  // Bytes that have been sent to a quiet peer need no loop: the system repeats them if it has to.
  void go_on(const Output& output) noexcept {
    try {
      if (!is_over(output)) {
        if (has_heard_ || output.unsent != 0) {
          timer_.ref();
          if (!release_shutdown_)
            shield(Task<>([this](Resolve<> resolve) { release_shutdown_ = std::move(resolve); }));
        } else {
          timer_.unref();
        }
        return await_readable(Keeps::nothing);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it closes now instead
    }
    delete this;
  }

  void on_readable() noexcept override {
    const Input input = discard_input(descriptor());
    if (input == Input::ended) return on_teardown();
    if (input == Input::none) {
      note_drained();
    } else {
      has_heard_ = true;
      last_movement_ = now();
    }
    go_on(output_of(descriptor()));
  }

  void on_teardown() noexcept override { delete this; }

  const TimePoint start_ = now();
  TimePoint last_movement_ = start_;
  const Timer timer_ = set_interval([this] { go_on(output_of(descriptor())); }, look_interval);
  const ScopedTimer clears_timer_{timer_};
  Resolve<> release_shutdown_;  // which waits for a shielded Task, and that ends with its resolver
  int unacknowledged_ = 0;
  const bool waits_for_quiet_;
  bool has_heard_;
};

}  // namespace rondo::detail
