#pragma once

#include <atomic>
#include <exception>
#include <rondo/jobs/scheduler.hpp>
#include <rondo/promise/rejection_tracker.hpp>
#include <rondo/promise/state.hpp>

namespace rondo::detail {

/// A state that passes an abort on to several others.
class AbortFan {
 public:
  virtual void abort_children(Realm& realm) noexcept = 0;

 protected:
  ~AbortFan() = default;

 private:
  friend class Realm;
  AbortFan* next_fan_ = nullptr;
  StateBase* fan_state_ = nullptr;
};

/// The part of a loop in which promises live. Every change of a state goes through here.
class Realm : public Scheduler {
 public:
  /// The key of this loop's pending states.
  const std::uint32_t pending_key = next_key();
  /// The key of its fulfilled states while awaits may take their short cuts, and otherwise no state's key.
  std::uint32_t shortcut_key = rules.wraps_awaited_promises ? no_key : pending_key + 1;
  std::uint64_t births = 0;  // numbers frames, for teardown
  RejectionTracker rejections{*this};
  /// The failure that an await threw last, so that the coroutine that lets it out can extend its trail.
  Ref<Failure> last_thrown;
  /// Set while a failure destroys a frame without an exception, which counts as unwinding it.
  bool is_unwinding_frame = false;

  static Realm& of(Scheduler& scheduler) noexcept { return static_cast<Realm&>(scheduler); }

  /// The current loop if `state` belongs to it, and otherwise null.
  static Realm* if_home_of(const StateBase& state) noexcept {
    auto* realm = static_cast<Realm*>(current_scheduler);
    return realm && realm->owns(state) ? realm : nullptr;
  }

  /// The current loop, after checking that `state` is there and belongs to it.
  RONDO_HOT static Realm& home_of(const StateBase* state, const char* caller) {
    if (!state) [[unlikely]]
      misuse(caller, " was used on an empty Task or Promise: it was moved from, or never given a value");
    if (!current_scheduler) [[unlikely]]
      misuse(caller, " needs a running loop; from another thread, or outside run(), use loop.post()");
    Realm& realm = of(*current_scheduler);
    if (!realm.owns(*state)) [[unlikely]]
      misuse(caller,
             " was used on a Task or Promise of another loop; send results between loops with "
             "loop.post() or a MessageChannel");
    return realm;
  }

  bool owns(const StateBase& state) const noexcept { return state.key - pending_key <= StateBase::status_mask; }

  void set_observer(Observer* watching) noexcept {
    observer = watching;
    shortcut_key = observer || rules.wraps_awaited_promises ? no_key : pending_key + 1;
  }

  /// Makes a pending state. Its one count is the caller's.
  template <class S, class... Args>
  RONDO_HOT Ref<S> make(Args&&... args) {
    return Ref<S>::adopt(pool.create<S>(std::forward<Args>(args)...));
  }

  /// Makes `waiter` run once `state` has settled, without counting as a handler of it.
  RONDO_HOT void watch(Waiter& waiter, StateBase& state) noexcept {
    waiter.source = &state;
    if (state.is_pending()) return park(waiter, state);
    state.retain();
    queue_microtask(waiter);
  }

  /// Makes `waiter` run once `state` has settled. It answers for a rejection.
  RONDO_HOT void subscribe(Waiter& waiter, StateBase& state) noexcept {
    if (state.is_rejected()) [[unlikely]]
      rejections.on_handler(state);
    state.flags.handled = true;
    watch(waiter, state);
  }

  RONDO_HOT void park(Waiter& waiter, StateBase& state) noexcept {
    waiter.link_after(state.last_waiter ? *state.last_waiter : static_cast<Waiter&>(parked_));
    state.last_waiter = &waiter;
  }

  /// Ends a wait early, with no run of the waiter.
  static void unpark(Waiter& waiter) noexcept { waiter.unpark(); }

  /// `state` is pending and holds its value.
  RONDO_HOT void fulfil(StateBase& state) noexcept {
    state.key += static_cast<std::uint32_t>(Status::fulfilled);
    if (state.last_waiter) wake_waiters(state);
  }

  /// `state` is pending.
  BOOST_NOINLINE void reject(StateBase& state, Ref<Failure> failure) noexcept {
    state.key += static_cast<std::uint32_t>(Status::rejected);
    state.failure = failure.leak();
    if (state.last_waiter) wake_waiters(state);
    if (closed_) state.flags.handled = true;  // teardown caused it, and nobody is left to handle it
    if (!state.flags.handled && !state.flags.owned) rejections.on_unhandled(state);
  }

  void reject(StateBase& state, std::exception_ptr error) noexcept {
    reject(state, Failure::of(pool, std::move(error)));
  }

  /// Rejects `state` with the exception that is being handled.
  RONDO_COLD void reject_with_caught(StateBase& state) noexcept { reject(state, std::current_exception()); }

  /// Rejects `state` as `settled` was, or as aborted if that is null.
  BOOST_NOINLINE void pass_failure(StateBase& state, const StateBase* settled) noexcept {
    reject(state, settled ? Ref(settled->failure) : Failure::of_abort());
  }

  /// Sends an abort down from `root` through all that it owns.
  BOOST_NOINLINE void abort(StateBase& root) noexcept {
    Ref<StateBase> state(&root);
    while (state && state->is_pending() && !state->flags.aborted && !state->flags.shielded && !closed_) {
      state->flags.aborted = true;
      state = Ref(state->on_abort(*this));
    }
  }

  /// Calls `fan.abort_children()`: in a loop, not by recursion, however deeply fans are nested.
  void spread_abort(AbortFan& fan, StateBase& state) noexcept {
    if (fan.fan_state_) return;
    state.retain();
    fan.fan_state_ = &state;
    fan.next_fan_ = std::exchange(fans_, &fan);
    if (std::exchange(is_spreading_, true)) return;
    while (AbortFan* next = fans_) {
      fans_ = next->next_fan_;
      const auto alive = Ref<StateBase>::adopt(std::exchange(next->fan_state_, nullptr));
      next->abort_children(*this);
    }
    is_spreading_ = false;
  }

  /// Abort reaches a waiter. A Task that it waits for is returned, to be aborted and still waited for.
  /// A shared Promise is no longer waited for: the waiter runs with no source.
  StateBase* interrupt(Waiter& waiter) noexcept {
    if (!waiter.is_linked()) return nullptr;
    if (waiter.source && waiter.source->flags.is_task) return waiter.source;
    waiter.unpark();
    queue_microtask(waiter);
    return nullptr;
  }

  /// Subscribes the waiter that is to settle `product`, and passes on an abort that came before.
  void follow(Waiter& waiter, StateBase& source, const StateBase& product) noexcept {
    subscribe(waiter, source);
    if (!product.flags.aborted || source.flags.shielded) return;
    if (StateBase* task = interrupt(waiter)) abort(*task);
  }

  /// What follows each callback: the queues drain, and then rejections are reported.
  RONDO_HOT void checkpoint() {
    if (!ticks.empty() || !microtasks.empty() || rejections.has_news()) run_checkpoint();
  }

  /// Reports an error that must not end the loop, such as that of one connection in a server.
  void report_and_go_on(ErrorReport report) noexcept {
    const ErrorHook& hook = rejections.unhandled_hook ? rejections.unhandled_hook : uncaught_hook;
    if (hook) report = {call_hook(hook, report), {}};
    if (report.error) print(report);
  }

  /// Visits each waiter that is parked or queued. `visit` must not change either set.
  template <class Visit>
  void for_each_waiter(Visit visit) const {
    for (Link* link = parked_.next; link != &parked_; link = link->next) visit(*static_cast<Waiter*>(link));
    microtasks.for_each([&](Job& job) {
      if (Waiter* waiter = job.as_waiter()) visit(*waiter);
    });
  }

  /// From the start of teardown, nothing runs any more.
  bool is_closed() const noexcept { return closed_; }

  /// Queues a job that gets a checkpoint of its own, like a message from another window or thread.
  virtual void queue_task(Job& job) noexcept = 0;

 protected:
  explicit Realm(Rules profile_rules) noexcept : Scheduler(profile_rules) { parked_.form_ring(); }
  ~Realm() = default;

  void mark_closed() noexcept { closed_ = true; }

  /// Moves every job to `doomed`. Parked waiters lose their sources.
  void surrender_jobs(JobQueue& doomed) noexcept {
    while (!ticks.empty()) doomed.push_back(ticks.pop_front());
    while (!microtasks.empty()) doomed.push_back(microtasks.pop_front());
    while (parked_.next != &parked_) {
      auto& waiter = *static_cast<Waiter*>(parked_.next);
      waiter.unpark();
      doomed.push_back(waiter);
    }
  }

 private:
  static constexpr std::uint32_t no_key = StateBase::status_mask;

  // The ring's head is a waiter without a source, so that walking back over neighbours needs no other test.
  struct RingHead final : Waiter {
    RingHead() noexcept : Waiter(nullptr) {}
    void run(Scheduler& /*scheduler*/) override {}
    void discard() noexcept override {}
  };

  RONDO_VISIBLE static std::uint32_t next_key() noexcept {
    static constinit std::atomic<std::uint32_t> last = 0;
    return last += StateBase::status_mask + 1;
  }

  RONDO_HOT void wake_waiters(StateBase& state) noexcept {
    Waiter* const last = std::exchange(state.last_waiter, nullptr);
    if (static_cast<Waiter&>(*last->prev).source == &state || state.flags.seamless) [[unlikely]]
      return wake_unusual(state, *last);
    wake(state, *last);
  }

  RONDO_HOT void wake(StateBase& state, Waiter& waiter) noexcept {
    waiter.unlink();
    state.retain();
    queue_microtask(waiter);
  }

  BOOST_NOINLINE void wake_unusual(StateBase& state, Waiter& last) noexcept {
    Link* before = &last;
    while (static_cast<Waiter*>(before)->source == &state) before = before->prev;
    while (last.is_linked() && !state.flags.seamless) wake(state, *static_cast<Waiter*>(before->next));
    for (Link* link = &last; state.flags.seamless && link != before;) {
      auto& waiter = *static_cast<Waiter*>(std::exchange(link, link->prev));
      waiter.unlink();
      state.retain();
      microtasks.push_front(waiter);
      note_queued(waiter, Queue::microtask);
    }
  }

  BOOST_NOINLINE void run_checkpoint() {
    for (drain(); last_thrown || rejections.has_news(); drain()) {
      last_thrown.reset();
      if (rules.reports_rejections_in_tasks) {
        rejections.report_in_tasks([this](Job& job) { queue_task(job); });
      } else {
        rejections.report_now();
      }
    }
  }

  RingHead parked_;
  AbortFan* fans_ = nullptr;
  bool is_spreading_ = false;
  bool closed_ = false;
};

inline StateBase* StateBase::on_abort(Realm& realm) noexcept {
  if (producer) {
    producer->notice_abort();
    return realm.interrupt(*producer);
  }
  flags.resolved = true;
  realm.reject(*this, Failure::of_abort());
  return nullptr;
}

}  // namespace rondo::detail
