#pragma once

#include <rondo/diagnostics/histogram.hpp>
#include <rondo/diagnostics/probe.hpp>

namespace rondo {

/// How many callbacks wait in each queue.
struct QueueDepths {
  std::size_t next_ticks = 0;
  std::size_t microtasks = 0;
  std::size_t timers = 0;
  std::size_t immediates = 0;
  /// Messages and, in the browser profile, timers that are due.
  std::size_t tasks = 0;
  std::size_t close_callbacks = 0;
};

/// How a loop has fared over a period, by its own clock. Times are in milliseconds.
struct Health {
  double period = 0;
  /// The share of the period that was spent in callbacks, from 0 to 1.
  double utilization = 0;
  std::uint64_t callbacks = 0;
  /// How long after its deadline each timer ran.
  Percentiles lag;
  /// How long each callback held the loop, with the microtasks and next_tick callbacks that followed it.
  Percentiles hold;
  /// As they are at the end of the period.
  QueueDepths queues;
  std::size_t suspended_coroutines = 0;
};

namespace detail {

class HealthProbe final : public Probe {
 public:
  void on_attached(Instant now) override {
    start_ = latest_ = now.loop;
    follows_real_time_ = !home()->loop.clock.is_simulated();
  }
  void on_detached(Instant now) noexcept override {
    latest_ = now.loop;
    follows_real_time_ = false;
    waiting_ = {};
  }

  void on_begin(const Step& step) override {
    ++totals_.callbacks;
    if (step.is_nested) return;
    if (!is_drained_by_checkpoint(step.queue)) end_hold();
    if (step.due) totals_.lag.add(step.began.loop - *step.due);
    running_since_ = latest_ = step.began.loop;
  }

  void on_end(const Step& step, Instant now, bool is_drained) override {
    if (step.is_nested) return;
    totals_.busy += busy_until(now.loop);
    hold_ = hold_.value_or(Duration()) + (now.loop - step.began.loop);
    running_since_.reset();
    if (is_drained) end_hold();
  }

  /// With the loop held: notes what only the loop knows.
  void look_at_loop() noexcept {
    if (!home()) return;
    latest_ = home()->now().loop;
    waiting_ = {};
    count_waiting(home()->loop, waiting_);
  }

  Health read(bool starts_new_period) noexcept {
    const TimePoint now = follows_real_time_ ? std::chrono::steady_clock::now() : latest_;
    Health health = waiting_;
    health.period = Milliseconds(now - start_).count();
    if (now > start_) health.utilization = Milliseconds(totals_.busy + busy_until(now)).count() / health.period;
    health.callbacks = totals_.callbacks;
    health.lag = totals_.lag.summary();
    health.hold = totals_.hold.summary();
    if (starts_new_period) {
      totals_ = {};
      start_ = now;
    }
    return health;
  }

 private:
  using Duration = TimePoint::duration;
  using Milliseconds = std::chrono::duration<double, std::milli>;

  struct Totals {
    Histogram lag;
    Histogram hold;
    Duration busy{};
    std::uint64_t callbacks = 0;
  };

  /// How much of this period the callback in progress has taken.
  Duration busy_until(TimePoint now) const noexcept {
    return running_since_ ? now - std::max(*running_since_, start_) : Duration();
  }

  void end_hold() noexcept {
    if (hold_) totals_.hold.add(*std::exchange(hold_, std::nullopt));
  }

  static void count_waiting(const Phases& loop, Health& health) noexcept {
    const auto depth = [&](Queue queue) {
      std::size_t count = 0;
      visit_queue(loop, queue, [&](const Job& /*job*/) { return ++count != 0; });
      return count;
    };
    health.queues = {depth(Queue::next_tick), depth(Queue::microtask), depth(Queue::timer),
                     depth(Queue::immediate), depth(Queue::task),      depth(Queue::close)};
    loop.for_each_waiter(
        [&](Waiter& waiter) { health.suspended_coroutines += waiter.suspension_point() ? 1 : 0; });
  }

  Totals totals_;
  TimePoint start_;
  TimePoint latest_;  // the loop's time, as last heard
  Health waiting_;
  bool follows_real_time_ = false;
  std::optional<TimePoint> running_since_;
  std::optional<Duration> hold_;
};

}  // namespace detail

/// Measures a loop for as long as it exists. It sets no timer, so `lag` has samples only if the program does.
///
/// It and the loop may be destroyed in either order. Thread safety: safe; from another thread, a call waits
/// up to a second for the loop to count its queues, and otherwise gives the last counts.
class HealthMonitor {
 public:
  explicit HealthMonitor(const EventLoop& loop) : probe_(loop) {}

  /// The figures since the monitor was made or last reset. It takes time in proportion to what is waiting.
  Health read() const { return read(false); }

  /// Gives the same as `read`, and starts a new period.
  Health read_and_reset() { return read(true); }

 private:
  Health read(bool starts_new_period) const {
    probe_.ask([](detail::HealthProbe& probe) { probe.look_at_loop(); });
    const std::lock_guard lock(probe_.get().mutex);
    return probe_.get().read(starts_new_period);
  }

  detail::AttachedProbe<detail::HealthProbe> probe_;
};

}  // namespace rondo
