#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <rondo/diagnostics/probe.hpp>
#include <stop_token>
#include <thread>

namespace rondo {

/// What keeps a loop from its timers and its I/O.
struct Stall {
  enum class Kind : std::uint8_t {
    blocked,  ///< one callback has not returned
    starved,  ///< microtasks or next_tick callbacks keep queueing more
  };

  Kind kind = Kind::blocked;
  /// How long it had lasted when it was noticed.
  std::chrono::milliseconds duration{};
  /// Where the callback, or the latest of the chain, was scheduled. The line is 0 if that is not known.
  std::source_location where;
  /// All of this in a sentence.
  std::string description;
};

namespace detail {

/// The loop's thread says what it is running, and the watchdog's thread waits for that to last too long.
class WatchdogProbe final : public Probe {
 public:
  explicit WatchdogProbe(std::chrono::milliseconds limit) : limit_(limit) {
    if (limit.count() == 0) misuse("a Watchdog needs a limit of at least 1 ms");
  }

  void on_begin(const Step& step) override {
    const std::lock_guard lock(mutex_);
    running_ = Running{step.label, step.phase, step.began.real};
  }

  void on_end(const Step& step, Instant now, bool is_drained) override {
    const std::lock_guard lock(mutex_);
    const bool has_blocked = now.real - step.began.real >= limit_;
    if (has_blocked && running_) found_ = blocked(now.real);  // the other thread did not wake in time
    running_.reset();
    if (!is_drained_by_checkpoint(step.queue)) {
      chain_ = {};
    } else if (!has_blocked) {
      extend_chain(step, now.real);
    }
    if (is_drained) chain_ = {};
    if (found_) news_.notify_one();
  }

  void on_detached(Instant /*now*/) noexcept override {
    const std::lock_guard lock(mutex_);
    running_.reset();
  }

  /// Waits for the next stall. Gives nothing once `stop` is requested and all have been given.
  std::optional<Stall> next_stall(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!found_ && !stop.stop_requested()) {
      const TimePoint now = std::chrono::steady_clock::now();
      // A callback that begins later cannot pass the limit any sooner, so none needs to wake this thread.
      const TimePoint deadline = (running_ ? running_->since : now) + limit_;
      if (deadline <= now) return blocked(now);
      news_.wait_until(lock, stop, deadline, [this] { return found_.has_value(); });
    }
    return std::exchange(found_, std::nullopt);
  }

 private:
  struct Running {
    Label label;
    Phase phase;
    TimePoint since;
  };

  struct Chain {
    TimePoint::duration time{};
    std::uint64_t length = 0;
    Label latest;
    Queue queue = Queue::microtask;
    bool is_reported = false;
  };

  static std::chrono::milliseconds whole(TimePoint::duration time) noexcept {
    return std::chrono::duration_cast<std::chrono::milliseconds>(time);
  }

  /// Takes the running callback, so that it is reported once.
  Stall blocked(TimePoint now) {
    const Running running = *std::exchange(running_, std::nullopt);
    const auto time = whole(now - running.since);
    return {Stall::Kind::blocked, time, running.label.where,
            "the loop has been blocked for " + std::to_string(time.count()) + " ms by the " +
                running.label.text() + ", in the " + name_of(running.phase) + " phase"};
  }

  void extend_chain(const Step& step, TimePoint now) {
    chain_.time += now - step.began.real;
    ++chain_.length;
    if (step.label.has_place() || !chain_.latest.has_place()) {
      chain_.latest = step.label;
      chain_.queue = step.queue;
    }
    if (chain_.time < limit_ || std::exchange(chain_.is_reported, true)) return;
    found_ = {Stall::Kind::starved, whole(chain_.time), chain_.latest.where,
              "the loop has been starved for " + std::to_string(whole(chain_.time).count()) + " ms by a " +
                  name_of(chain_.queue) + " chain of " + std::to_string(chain_.length) +
                  " callbacks, the latest being the " + chain_.latest.text()};
  }

  const std::chrono::milliseconds limit_;
  std::mutex mutex_;
  std::condition_variable_any news_;
  std::optional<Running> running_;
  std::optional<Stall> found_;  // only the latest, if the listener falls behind
  Chain chain_;
};

}  // namespace detail

/// A thread that reports, once each and while it lasts, a callback that blocks a loop for `limit` of real
/// time, or a chain of microtasks or next_tick callbacks that starves it for as long.
///
/// It and the loop may be destroyed in either order. Thread safety: any thread but its own may destroy it.
class Watchdog {
 public:
  /// Prints each stall to the standard error stream.
  Watchdog(const EventLoop& loop, Delay limit)
      : Watchdog(loop, limit,
                 [](const Stall& stall) { std::fprintf(stderr, "rondo: %s\n", stall.description.c_str()); }) {}

  /// Calls `listener` on the watchdog's thread, where it may use only `post` and `stop` of the loop.
  /// What it throws is printed.
  template <std::invocable<const Stall&> F>
  Watchdog(const EventLoop& loop, Delay limit, F listener)
      : probe_(loop, limit.duration()),
        thread_([&probe = probe_.get(), listener = std::move(listener)](const std::stop_token& stop) mutable {
          for (bool goes_on = true; goes_on;) {
            try {
              const std::optional<Stall> stall = probe.next_stall(stop);
              goes_on = stall.has_value();
              if (stall) listener(*stall);
            } catch (...) {
              detail::Scheduler::print({std::current_exception(), {}});
            }
          }
        }) {}

 private:
  detail::AttachedProbe<detail::WatchdogProbe> probe_;
  std::jthread thread_;
};

}  // namespace rondo
