#pragma once

#include <rondo/concurrency/relay.hpp>
#include <rondo/loop/timers.hpp>

namespace rondo {
namespace detail {

/// Clears a timer when it is destroyed, if that happens on the timer's loop.
class ScopedTimer {
 public:
  ScopedTimer() = default;
  explicit ScopedTimer(Timer timer) noexcept : timer_(std::move(timer)), loop_key_(current_key()) {}
  ScopedTimer(ScopedTimer&&) noexcept = default;
  ScopedTimer& operator=(ScopedTimer other) noexcept {
    std::swap(timer_, other.timer_);
    std::swap(loop_key_, other.loop_key_);
    return *this;
  }
  ~ScopedTimer() {
    if (timer_ && loop_key_ == current_key()) clear_timeout(timer_);
  }

 private:
  static std::uint32_t current_key() noexcept {
    return current_scheduler ? Realm::of(*current_scheduler).pending_key : 1;
  }

  Timer timer_;
  std::uint32_t loop_key_ = 0;
};

inline std::exception_ptr timeout_error(Delay limit) {
  return std::make_exception_ptr(
      TimeoutError("timed out after " + std::to_string(limit.duration().count()) + " ms"));
}

}  // namespace detail

/// Aborts a Task that has not finished within `limit`, waits for it, and fails with `TimeoutError`. If the
/// task still delivers a value or another error, that is the outcome. A Promise is only no longer waited for.
template <Thenable H>
auto with_timeout(H&& handle, Delay limit, detail::Where where = detail::Where::current()) {
  using Relay = detail::Relay<detail::ValueOf<H>, detail::ScopedTimer>;
  return Relay::start(std::forward<H>(handle), "with_timeout()", where, [&](Relay& relay) {
    return detail::ScopedTimer(
        set_timeout([&relay, limit] { relay.cut_short(detail::timeout_error(limit)); }, limit, where));
  });
}

}  // namespace rondo
