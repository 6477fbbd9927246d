#pragma once

#include <cstdio>
#include <rondo/loop/loop_core.hpp>
#include <rondo/support/process_id.hpp>
#include <rondo/support/weak_list.hpp>

namespace rondo::detail {

/// A wait of another thread for a loop, which that loop can fail.
class Revocable {
 public:
  /// Called with the loop held.
  virtual void revoke() noexcept = 0;

 protected:
  ~Revocable() = default;
};

/// What a loop shares with a thread that it may have to wait for: offloaded work, or a worker.
///
/// That thread may itself be waiting for the loop, so while the loop waits, such waits fail.
class HelperThread : public std::enable_shared_from_this<HelperThread> {
 public:
  /// A worker's posts are left alone, since it has a loop of its own and need not block on them.
  enum class Posts : std::uint8_t { are_waits, stand };

  HelperThread(LoopCore& owner, Posts posts, Where where)
      : loop(owner.shared_from_this()),
        origin(where),
        parent_(current ? current->shared_from_this() : nullptr),
        posts_(posts) {}

  const LoopCore::Pointer loop;
  const Where origin;

  /// Makes this thread the helper until it is destroyed, which is when the helper is done.
  class Working {
   public:
    explicit Working(HelperThread& helper) noexcept { current = &helper; }
    Working(const Working&) = delete;
    Working& operator=(const Working&) = delete;
    ~Working() { std::exchange(current, nullptr)->mark_done(); }
  };

  /// The helper as which `core` may come to wait for this thread: its own, or that of one which waits for it.
  static HelperThread* of(const LoopCore& core) noexcept {
    HelperThread* helper = current;
    while (helper && helper->loop.get() != &core) helper = helper->parent_.get();
    return helper;
  }

  bool posts_are_waits() const noexcept { return posts_ == Posts::are_waits; }

  void add_wait(std::weak_ptr<Revocable> wait) { add(waits_, std::move(wait)); }
  void add_post(std::weak_ptr<Revocable> post) { add(posted_, std::move(post)); }

  void mark_done() noexcept {
    is_done_ = true;
    if (is_awaited_) loop->gate.ring();
  }

  /// Whether this is the child of a `fork`, which has left the thread behind.
  bool is_left_behind() const noexcept { return process_ != process_id(); }

  /// Whether a wait of the helper's has been made to fail. Only the loop may ask.
  bool has_lost_a_wait() const noexcept { return has_lost_a_wait_; }

  /// With the loop held. False if there can be no end: the thread is left behind, or has itself called `exit`.
  bool wait_until_done() noexcept {
    if (current == this || is_left_behind()) return false;
    is_awaited_ = true;
    const auto has_ended = [this] {
      const bool is_done = is_done_;
      revoke_all(waits_);
      revoke_all(posted_);
      return is_done;
    };
    if (loop->gate.deliver_until(has_ended, std::chrono::steady_clock::now() + silent_wait)) return true;
    std::fprintf(
        stderr,
        "rondo: a loop has been blocked for %d s by the offload or Worker at %s:%u, which it has asked "
        "to stop. If that waits for the loop, it has to use rondo::async_wait, which fails meanwhile.\n",
        static_cast<int>(silent_wait.count()), origin.file_name(), static_cast<unsigned>(origin.line()));
    return loop->gate.deliver_until(has_ended);
  }

 private:
  static constexpr std::chrono::seconds silent_wait{5};

  using Waits = std::vector<std::weak_ptr<Revocable>>;

  RONDO_VISIBLE static inline constinit thread_local HelperThread* current = nullptr;

  void add(Waits& list, std::weak_ptr<Revocable> wait) {
    {
      const std::lock_guard lock(mutex_);
      add_and_prune(list, std::move(wait));
    }
    if (is_awaited_) loop->gate.ring();
  }

  void revoke_all(Waits& list) noexcept {
    std::unique_lock lock(mutex_);
    const Waits revoked = std::exchange(list, {});
    lock.unlock();
    for (const auto& each : revoked) {
      const auto wait = each.lock();
      if (!wait) continue;
      has_lost_a_wait_ = true;
      wait->revoke();
    }
  }

  const std::shared_ptr<HelperThread> parent_;
  std::mutex mutex_;
  Waits waits_;
  Waits posted_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> is_awaited_ = false;
  bool has_lost_a_wait_ = false;
  const Posts posts_;
  const pid_t process_ = process_id();
};

}  // namespace rondo::detail
