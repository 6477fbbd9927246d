#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

namespace rondo {

/// A summary of durations, in milliseconds; all zero without samples.
/// A percentile is never too low, and at most 3.2% too high. The maximum is exact.
struct Percentiles {
  std::uint64_t samples = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
};

namespace detail {

/// Counts durations in constant memory: 32 buckets for each power of two.
class Histogram {
 public:
  void add(std::chrono::nanoseconds duration) noexcept {
    const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(duration.count(), 0));
    const auto shift = static_cast<std::size_t>(std::bit_width(value / (2 * per_octave)));
    ++counts_[(shift * per_octave) + (value >> shift)];
    ++samples_;
    max_ = std::max(max_, value);
  }

  Percentiles summary() const noexcept {
    return {samples_, percentile(50), percentile(90), percentile(99), to_milliseconds(max_)};
  }

 private:
  static constexpr std::size_t per_octave = 32;

  static double to_milliseconds(std::uint64_t nanoseconds) noexcept {
    return static_cast<double>(nanoseconds) / 1e6;
  }

  double percentile(std::uint64_t percent) const noexcept {
    std::size_t bucket = 0;
    for (std::uint64_t seen = counts_[0]; seen * 100 < samples_ * percent;) seen += counts_[++bucket];
    const std::size_t shift = std::max<std::size_t>(bucket / per_octave, 1) - 1;
    const std::uint64_t highest = (std::uint64_t{bucket - (shift * per_octave) + 1} << shift) - 1;
    return to_milliseconds(std::min(highest, max_));
  }

  std::array<std::uint64_t, 60 * per_octave> counts_{};
  std::uint64_t samples_ = 0;
  std::uint64_t max_ = 0;
};

}  // namespace detail
}  // namespace rondo
