#pragma once

#include <optional>
#include <rondo/loop/phases.hpp>
#include <rondo/promise/task.hpp>

namespace rondo {
namespace detail {

/// A timer with a callback, shared by its handles and the loop.
class CallbackTimerBase : public TimerJob {
 public:
  CallbackTimerBase(Phases& loop, Delay delay, bool repeats) noexcept
      : TimerJob(loop.context, delay, repeats), loop_key_(loop.pending_key) {}

  void retain() noexcept final { ++refs_; }
  RONDO_HOT void release() noexcept final {
    if (--refs_ == 0) dispose();
  }

  void run(Scheduler& scheduler) final {
    const auto alive = Ref<CallbackTimerBase>::adopt(this);
    const ScopeExit put_away([&] {
      if (is_immediate) is_cleared = true;
      if (is_cleared) {
        drop_callback();
      } else if (place == Place::none && refs_ > 1) {
        Phases::of(scheduler).keep_fired(*this);
      }
    });
    Phases::of(scheduler).run_timer(*this);
  }

  void discard() noexcept final {
    place = Place::none;
    is_cleared = true;
    drop_callback();
    release();
  }

  Phases& home(const char* caller) const {
    auto& loop = current<Phases>(caller);
    if (loop.pending_key != loop_key_) misuse(caller, " was used on a Timer of another loop; use loop.post()");
    return loop;
  }

  RONDO_HOT void clear(const char* caller) {
    if (is_cleared) return;
    const Ref<CallbackTimerBase> alive(this);  // the callback may own the caller's handle
    home(caller).clear_timer(*this);
    if (is_cleared && !is_running) drop_callback();
  }

 protected:
  ~CallbackTimerBase() = default;

  virtual void drop_callback() noexcept = 0;
  virtual void dispose() noexcept = 0;

 private:
  std::uint32_t refs_ = 1;
  std::uint32_t loop_key_;
};

template <class F>
class CallbackTimer final : public CallbackTimerBase {
 public:
  template <class G>
  CallbackTimer(Phases& loop, Delay delay, bool repeats, G&& callback, Where where)
      : CallbackTimerBase(loop, delay, repeats), call_{where, std::forward<G>(callback)} {}
  ~CallbackTimer() {
    if (is_linked()) unlink();  // from the fired timers
    if (!is_cleared) drop_callback();
  }

  void fire() override {
    current_scheduler->call_from(call_.where, [this] { static_cast<void>(call_.callback()); });
  }

 private:
  void drop_callback() noexcept override {
    std::destroy_at(std::addressof(call_));
    context.reset();
  }
  void dispose() noexcept override { BlockPool::destroy(this); }

  struct Call {
    template <class G>
    Call(Where origin, G&& given) : where(origin), callback(std::forward<G>(given)) {}

    Where where;
    [[no_unique_address]] F callback;
  };

  union {
    Call call_;  // alive until the timer is cleared and not running
  };
};

class DelayState final : public PooledState<DelayState, void, Members::none>, public TimerJob {
 public:
  DelayState(Phases& loop, Delay delay) noexcept
      : PooledState(loop.pending_key, true), TimerJob(nullptr, delay, false) {}

  void retain() noexcept override { StateBase::retain(); }
  void release() noexcept override { StateBase::release(); }
  void run(Scheduler& scheduler) override {
    const auto alive = Ref<StateBase>::adopt(this);
    Phases::of(scheduler).run_timer(*this);
  }
  void fire() override { Realm::of(*current_scheduler).fulfil(*this); }
  void discard() noexcept override {
    place = Place::none;
    release();
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    Phases::of(realm).clear_timer(*this);
    return StateBase::on_abort(realm);
  }
};

}  // namespace detail

/// A copyable handle to a timeout, interval or immediate. Dropping it does not clear the timer.
/// An empty handle may be cleared, to no effect. Thread safety: only the timer's loop may use it.
class Timer {
 public:
  Timer() = default;
  explicit Timer(detail::Ref<detail::CallbackTimerBase> timer) noexcept : timer_(std::move(timer)) {}

  /// Lets the loop end although this timer is waiting. An immediate runs regardless.
  const Timer& unref() const { return set_referenced("unref()", false); }

  /// Undoes `unref`.
  const Timer& ref() const { return set_referenced("ref()", true); }

  bool has_ref() const noexcept { return timer_ && timer_->is_referenced; }

  /// Starts the delay again from now. This revives a timeout that has fired, but not one that was cleared.
  const Timer& refresh() const {
    detail::Phases& loop = home("refresh()");
    if (!timer_->is_cleared && !timer_->is_immediate) loop.restart_timer(*timer_);
    return *this;
  }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(timer_); }

 private:
  friend void clear_timeout(const Timer& timer);

  detail::Phases& home(const char* caller) const {
    if (!timer_)
      detail::misuse(caller, " was used on an empty Timer: it was moved from, or never given a value");
    return timer_->home(caller);
  }

  const Timer& set_referenced(const char* caller, bool is_referenced) const {
    detail::Phases& loop = home(caller);
    loop.set_referenced(*timer_, is_referenced);
    return *this;
  }

  detail::Ref<detail::CallbackTimerBase> timer_;
};

namespace detail {

template <class F>
RONDO_HOT Ref<CallbackTimerBase> make_timer(Phases& loop, F&& callback, Delay delay, bool repeats,
                                            Where where) {
  auto timer = loop.make<CallbackTimer<Repeatable<F>>>(loop, delay, repeats, std::forward<F>(callback), where);
  loop.note_created(*timer, where);
  return timer;
}

template <class F>
RONDO_HOT Timer set_timer(const char* caller, F&& callback, Delay delay, bool repeats, Where where) {
  auto& loop = current<Phases>(caller);
  auto timer = make_timer(loop, std::forward<F>(callback), delay, repeats, where);
  loop.start_timer(*timer);
  return Timer(std::move(timer));
}

inline void require_node_queues(const Scheduler& loop, const char* caller) {
  if (!loop.rules.has_node_queues) [[unlikely]]
    misuse(caller, " does not exist in the browser profile; use queue_microtask() or set_timeout()");
}

}  // namespace detail

/// Calls `callback` once, no earlier than `delay` from now.
template <Callback F>
Timer set_timeout(F&& callback, Delay delay = {}, detail::Where where = detail::Where::current()) {
  return detail::set_timer("set_timeout()", std::forward<F>(callback), delay, false, where);
}

/// Calls `callback` every `period` until the timer is cleared.
template <Callback F>
Timer set_interval(F&& callback, Delay period, detail::Where where = detail::Where::current()) {
  return detail::set_timer("set_interval()", std::forward<F>(callback), period, true, where);
}

/// Calls `callback` after the next poll for I/O. Throws `UsageError` in the browser profile.
template <Callback F>
Timer set_immediate(F&& callback, detail::Where where = detail::Where::current()) {
  auto& loop = detail::current<detail::Phases>("set_immediate()");
  detail::require_node_queues(loop, "set_immediate()");
  auto timer = detail::make_timer(loop, std::forward<F>(callback), {}, false, where);
  loop.start_immediate(*timer, loop.immediates, detail::Queue::immediate);
  return Timer(std::move(timer));
}

/// Cancels a timer for good and destroys its callback. It may have fired or been cleared already.
RONDO_HOT void clear_timeout(const Timer& timer) {
  if (timer.timer_) timer.timer_->clear("clearing a timer");
}
inline void clear_interval(const Timer& timer) { clear_timeout(timer); }
inline void clear_immediate(const Timer& timer) { clear_timeout(timer); }

/// A Task that a timeout fulfils. Aborting it clears the timeout.
[[nodiscard]] inline Task<> delay(Delay duration, detail::Where where = detail::Where::current()) {
  auto& loop = detail::current<detail::Phases>("delay()");
  auto* const state = loop.pool.create<detail::DelayState>(loop, duration);
  auto counted = detail::Ref<detail::State<void>>::adopt(state);
  loop.note_created(*state, where);
  loop.start_timer(*state);
  return detail::make_handle<true>(std::move(counted));
}

/// The current loop's time: the steady clock's, or the simulated one, which starts at zero.
inline TimePoint now() { return detail::current<detail::Phases>("now()").clock.now(); }

/// Stands for a long task: moves the simulated clock on, or blocks on the real one. Nothing runs meanwhile.
inline void advance_clock(Delay duration) {
  auto& clock = detail::current<detail::Phases>("advance_clock()").clock;
  clock.pass_until(detail::later_by(clock.now(), duration.duration()));
}

}  // namespace rondo
