#pragma once

#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/support/counted.hpp>

namespace rondo {

/// Limits how many tasks do something at once. Waiters are served strictly in order of arrival.
/// Destroying it fails them with `ClosedError`; permits may outlive it. Thread safety: one loop only.
class Semaphore {
  struct Core;

 public:
  /// Gives its place back when it is destroyed, even in a Task that nobody awaited.
  class [[nodiscard]] Permit {
   public:
    Permit() = default;
    Permit(Permit&&) noexcept = default;
    Permit& operator=(Permit other) noexcept {
      std::swap(core_, other.core_);
      return *this;
    }
    ~Permit() { release(); }

    /// Gives the place back early.
    inline void release() noexcept;

    explicit operator bool() const noexcept { return static_cast<bool>(core_); }

   private:
    friend Semaphore;
    inline explicit Permit(Core& core) noexcept;

    detail::Ref<Core> core_;
  };

  explicit Semaphore(std::size_t permits) : core_(new Core) {
    if (permits == 0) detail::misuse("a Semaphore needs at least one permit, or nothing could ever acquire it");
    core_->available = permits;
  }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() {
    core_->held.flush();
    detail::fail_all_as_closed(core_->waiters, "the semaphore or mutex was destroyed");
  }

  /// Waits for a permit.
  [[nodiscard]] Task<Permit> acquire() {
    if (!detail::must_hold(detail::current<detail::Realm>("acquire()"))) return core_->acquire();
    return core_->held.unless_aborted([core = core_] { return core->acquire(); });
  }

  /// Gives a permit if one is free and nobody waits.
  std::optional<Permit> try_acquire() {
    core_->held.flush();
    if (core_->available == 0 || !core_->waiters.empty()) return std::nullopt;
    return Permit(*core_);
  }

  std::size_t available() const noexcept { return core_->available; }

 private:
  struct Core final : detail::Counted {
    Task<Permit> acquire() {
      waiters.check_home("a Semaphore or Mutex");
      Task<Permit> task = waiters.wait();
      serve();
      return task;
    }

    // A waiter that was dropped gives its permit back from inside this.
    void serve() noexcept {
      if (std::exchange(is_serving, true)) return;
      while (available != 0 && !waiters.empty() && waiters.wake_one(Permit(*this))) {
      }
      is_serving = false;
    }

    std::size_t available = 0;
    WaitList<Permit> waiters;
    HeldCalls held;
    bool is_serving = false;
  };

  detail::Ref<Core> core_;
};

inline Semaphore::Permit::Permit(Core& core) noexcept : core_(&core) { --core.available; }

inline void Semaphore::Permit::release() noexcept {
  if (const auto core = std::move(core_)) {
    ++core->available;
    core->serve();
  }
}

template <>
inline constexpr bool detail::is_nothing_to_lose<Semaphore::Permit> = true;

/// Keeps other tasks out across awaits: a fair semaphore of one. It is not recursive.
class Mutex {
 public:
  using Guard = Semaphore::Permit;

  /// Waits for the lock, which is held until the guard is destroyed.
  [[nodiscard]] Task<Guard> lock() { return semaphore_.acquire(); }

  /// Calls `action()` with the lock held, until the Task or Promise that it may return has settled, and gives
  /// its value.
  template <Callback F>
  auto with_lock(F&& action, detail::Where where = detail::Where::current()) {
    auto call = [action = std::forward<F>(action)](Guard&& /*kept*/) mutable {
      if (is_aborted()) throw AbortError();
      return action();
    };
    return Task<detail::Unwrapped<detail::ResultOf<F>>>(lock().then(std::move(call), where));
  }

  std::optional<Guard> try_lock() { return semaphore_.try_acquire(); }
  bool is_locked() const noexcept { return semaphore_.available() == 0; }

 private:
  Semaphore semaphore_{1};
};

}  // namespace rondo
