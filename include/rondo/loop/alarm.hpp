#pragma once

#include <algorithm>
#include <boost/asio/steady_timer.hpp>
#include <rondo/loop/clock.hpp>
#include <rondo/loop/host.hpp>

namespace rondo::detail {

/// The one Asio timer that wakes a loop for its own timers.
///
/// Its wait is taken out of the `io_context`'s count of work, because an unreferenced timer must not keep
/// `run()` from returning; the loop holds work itself while it is alive. So the alarm may be set only from
/// inside a handler, where the count cannot reach zero, and its handler puts the count back first thing.
class Alarm {
 public:
  using Clock = std::chrono::steady_clock;
  using Timer = boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>,
                                                  boost::asio::io_context::executor_type>;

  explicit Alarm(Host& host) : host_(host), timer_(host.io()) {}

  bool is_set_by(TimePoint deadline) const noexcept { return is_set_ && time_ <= rounded(deadline); }

  /// `ring` is called outside the loop, on any of the host's threads, and must keep the host alive.
  template <class Ring>
  void set(TimePoint deadline, Ring ring) {
    is_set_ = false;
    time_ = rounded(deadline);
    timer_.expires_at(time_);
    timer_.async_wait([&host = host_, ring = std::move(ring)](boost::system::error_code error) mutable {
      host.add_work();
      if (!error) ring();
    });
    host_.remove_work();
    is_set_ = true;
  }

  void on_rung() noexcept {
    is_set_ = false;
    last_ring_ = std::min(time_, std::chrono::steady_clock::now());
  }

 private:
  // A wake-up costs far more than a timer's callback, so, like Node, sleep at least a millisecond.
  TimePoint rounded(TimePoint deadline) const noexcept {
    return std::max(deadline, last_ring_ + std::chrono::milliseconds(1));
  }

  Host& host_;
  Timer timer_;
  TimePoint time_;
  TimePoint last_ring_;
  bool is_set_ = false;
};

}  // namespace rondo::detail
