#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <rondo/support/list.hpp>

namespace rondo::detail {

/// Something for whichever thread has a loop to do, or only to destroy.
class Letter : public Link {
 public:
  virtual ~Letter() = default;
  virtual void deliver() noexcept {}
};

/// Lets one thread at a time have a loop. Others can leave letters, which never makes them wait: the holder
/// delivers those before it leaves, and while it waits for another thread. Thread safety: safe.
class Gate {
 public:
  bool is_held_here() const noexcept { return holder_.load(std::memory_order_relaxed) == this_thread(); }

  RONDO_HOT bool try_enter() noexcept {
    unsigned expected = 0;
    if (!state_.compare_exchange_strong(expected, held, std::memory_order_acquire)) return false;
    holder_.store(this_thread(), std::memory_order_relaxed);
    return true;
  }

  void wait_to_enter() noexcept {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    vacated_.wait(lock, [this] { return claim(); });
    --sleepers_;
  }

  /// Leaves unless there are letters to deliver or threads to wake.
  RONDO_HOT bool leave_at_once() noexcept {
    unsigned expected = held;
    holder_.store(nullptr, std::memory_order_relaxed);
    if (state_.compare_exchange_strong(expected, 0, std::memory_order_release)) return true;
    holder_.store(this_thread(), std::memory_order_relaxed);
    return false;
  }

  /// Leaves unless there are letters to deliver.
  bool leave_unless_mail() noexcept {
    const std::lock_guard lock(mutex_);
    if (!mail_.empty()) return false;
    holder_.store(nullptr, std::memory_order_relaxed);
    state_.store(sleepers_ != 0 ? needs_attention : 0, std::memory_order_release);
    vacated_.notify_one();
    return true;
  }

  /// True if nobody had the loop, so that the caller has it now, and must deliver the mail and leave.
  [[nodiscard]] bool send(std::unique_ptr<Letter> letter) noexcept {
    const std::lock_guard lock(mutex_);
    mail_.push_back(*letter.release());
    rung_.notify_all();
    return claim();
  }

  /// For the holder.
  void deliver_mail() noexcept {
    while (const std::unique_ptr<Letter> letter = next_letter()) letter->deliver();
  }

  /// For the holder: delivers letters until `is_done()`, which is asked again after each `ring`.
  /// False if `deadline` came first.
  template <class IsDone>
  bool deliver_until(IsDone is_done, std::optional<std::chrono::steady_clock::time_point> deadline = {}) {
    for (;;) {
      const std::uint64_t rings = rings_;
      deliver_mail();
      if (is_done()) return true;
      const auto has_changed = [&] { return rings_ != rings || !mail_.empty(); };
      std::unique_lock lock(mutex_);
      if (!deadline) {
        rung_.wait(lock, has_changed);
      } else if (!rung_.wait_until(lock, *deadline, has_changed)) {
        return false;
      }
    }
  }

  void ring() noexcept {
    const std::lock_guard lock(mutex_);
    ++rings_;
    rung_.notify_all();
  }

 private:
  static constexpr unsigned held = 1;
  static constexpr unsigned needs_attention = 2;

  RONDO_VISIBLE static const void* this_thread() noexcept {
    static constinit thread_local char tag = 0;
    return &tag;
  }

  // With the mutex. Either takes the gate, or makes its holder come for the mutex before it leaves.
  bool claim() noexcept {
    if (state_.fetch_or(held | needs_attention, std::memory_order_acquire) & held) return false;
    holder_.store(this_thread(), std::memory_order_relaxed);
    return true;
  }

  std::unique_ptr<Letter> next_letter() noexcept {
    const std::lock_guard lock(mutex_);
    return std::unique_ptr<Letter>(mail_.pop_front());
  }

  std::atomic<unsigned> state_ = 0;
  std::atomic<const void*> holder_ = nullptr;
  std::atomic<std::uint64_t> rings_ = 0;
  std::mutex mutex_;  // held only briefly, and never while other code runs
  std::condition_variable vacated_;
  std::condition_variable rung_;
  List<Letter> mail_;
  std::size_t sleepers_ = 0;
};

}  // namespace rondo::detail
