#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <rondo/support/config.hpp>
#include <thread>

namespace rondo {

/// The simulated clock stands still while code runs, and jumps to the next timer when the loop is idle.
enum class ClockMode : std::uint8_t { real, simulated };

using TimePoint = std::chrono::steady_clock::time_point;

/// A timer's delay: any `std::chrono::duration`, rounded up to whole milliseconds.
/// A negative delay, or one that is not a number, is zero; one above 69 years is 69 years.
class Delay {
 public:
  constexpr Delay() = default;

  template <class Rep, class Period>
  constexpr Delay(std::chrono::duration<Rep, Period> duration) noexcept {
    if constexpr (std::signed_integral<Rep> && std::same_as<Period, std::milli>) {
      if (duration.count() > 0) milliseconds_ = duration.count() < longest ? duration.count() : longest;
    } else {
      const double exact = std::chrono::duration<double, std::milli>(duration).count();
      if (!(exact > 0)) return;
      milliseconds_ = exact < static_cast<double>(longest) ? static_cast<std::int64_t>(exact) : longest;
      if (milliseconds_ < longest && static_cast<double>(milliseconds_) < exact) ++milliseconds_;
    }
  }

  constexpr std::chrono::milliseconds duration() const noexcept {
    return std::chrono::milliseconds(milliseconds_);
  }

 private:
  static constexpr std::int64_t longest = std::int64_t{1} << 41;
  std::int64_t milliseconds_ = 0;
};

namespace detail {

/// `start + span`, or the end of time.
constexpr TimePoint later_by(TimePoint start, TimePoint::duration span) noexcept {
  return start > TimePoint::max() - span ? TimePoint::max() : start + span;
}

class LoopClock {
 public:
  explicit LoopClock(ClockMode mode) noexcept : is_simulated_(mode == ClockMode::simulated) {}

  bool is_simulated() const noexcept { return is_simulated_; }

  TimePoint now() const noexcept { return is_simulated_ ? stamp_ : std::chrono::steady_clock::now(); }

  /// The time from which a timer set now counts; never earlier than now. Timers set within moments of each
  /// other get the same one, so that they fall due together, as they do on Node's millisecond clock.
  RONDO_HOT TimePoint timer_start() noexcept {
    if (is_simulated_ || is_stamp_fresh()) return stamp_;
    return renew_stamp();
  }

  /// Lets time pass with nothing running.
  void pass_until(TimePoint time) noexcept {
    if (!is_simulated_) return std::this_thread::sleep_until(time);
    if (time > stamp_) stamp_ = time;
  }

 private:
  // The stamp is at least this far ahead whenever the clock has just been read.
  static constexpr std::chrono::microseconds least_lead{50};

  // Reading the clock is half the cost of setting a timer, and the processor's counter is cheaper. At any rate
  // above 0.8 GHz, this many counts take less than the stamp's lead.
  bool is_stamp_fresh() const noexcept {
    constexpr std::uint64_t fresh_counts = 40'000;
    return counter_at_read_ != 0 && processor_counter() - counter_at_read_ < fresh_counts;
  }

  static std::uint64_t processor_counter() noexcept {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  BOOST_NOINLINE TimePoint renew_stamp() noexcept {
    counter_at_read_ = processor_counter();
    if (const TimePoint present = now(); present + least_lead > stamp_) stamp_ = present + 3 * least_lead;
    return stamp_;
  }

  std::uint64_t counter_at_read_ = 0;
  TimePoint stamp_;  // the simulated time, or the latest timer start
  bool is_simulated_;
};

}  // namespace detail
}  // namespace rondo
