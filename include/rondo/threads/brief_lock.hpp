#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace rondo::detail {

/// A lock that is held for a few instructions at a time. A contended `std::mutex` makes its holder wake the
/// other thread with a system call, which costs a busy sender more than all of its messages do.
class BriefLock {
 public:
  void lock() noexcept {
    for (int tries = 0; is_held_.exchange(true, std::memory_order_acquire); ++tries) {
      // Yielding alone would never let a holder of lower priority run.
      tries < most_yields ? std::this_thread::yield() : std::this_thread::sleep_for(nap);
    }
  }

  void unlock() noexcept { is_held_.store(false, std::memory_order_release); }

 private:
  static constexpr int most_yields = 64;
  static constexpr std::chrono::microseconds nap{20};

  std::atomic<bool> is_held_ = false;
};

}  // namespace rondo::detail
