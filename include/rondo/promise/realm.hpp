#pragma once

#include <atomic>
#include <exception>
#include <rondo/jobs/scheduler.hpp>
#include <rondo/promise/aborted_code.hpp>
#include <rondo/promise/rejection_tracker.hpp>
#include <rondo/promise/state.hpp>
#include <rondo/promise/unwindings.hpp>

namespace rondo::detail {

/// A state that passes an abort on to several others.
class AbortFan {
 public:
  virtual void abort_children(Realm& realm) noexcept = 0;
  /// Calls `Realm::let_go_of_source` for each of its waiters.
  virtual void let_go_of_children(Realm& realm) noexcept = 0;

 protected:
  ~AbortFan() = default;

 private:
  friend class Realm;
  AbortFan* next_fan_ = nullptr;
  StateBase* fan_state_ = nullptr;
};

/// A generator's frame. Between items it waits in no queue, so teardown has to know of it.
class Resumable : public Link {
 public:
  /// Joins the microtask queue if it is between items.
  virtual void queue_if_idle(Realm& realm) noexcept = 0;

 protected:
  ~Resumable() = default;
};

/// The part of a loop in which promises live. Every change of a state goes through here.
class Realm : public Scheduler {
 public:
  /// The key of this loop's pending states.
  const std::uint32_t pending_key = next_key();
  std::uint64_t last_rank = 0;  // numbers frames, for teardown
  RejectionTracker rejections{*this};
  AbortedCode aborted_code;
  Unwindings unwindings;
  List<Resumable> generators;
  /// The failure that an await threw last, so that the coroutine that lets it out can extend its trail.
  Ref<Failure> last_thrown;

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

  /// Whether `error` came out of an await, so that `last_thrown` has its trail.
  bool was_last_thrown(const std::exception_ptr& error) const noexcept {
    return last_thrown && last_thrown->error() == error;
  }

  /// The key of its fulfilled states while awaits may take their short cuts, and otherwise no state's key.
  RONDO_HOT std::uint32_t shortcut_key() const noexcept { return shortcut_key_.poll(); }

  /// Whether only other microtasks could notice that a coroutine skips ticks.
  RONDO_HOT bool may_skip_ticks() const noexcept { return may_skip_ticks_.poll(); }

  void set_observer(Observer* watching) noexcept {
    observer = watching;
    allow_shortcuts(!observer);
    if (is_halted_.get()) allow_shortcuts(false);
  }

  /// Ends the drain in progress within four microtasks, and lets no other begin. Any thread may call it.
  void halt() noexcept {
    is_halted_.set(true);
    allow_shortcuts(false);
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
    if (state.flags.handled) return;
    if (state.flags.owned) return rejections.on_held(state);
    rejections.on_unhandled(state);
  }

  /// Where no call of the user's is known, `origin` is the place in rondo.
  void reject(StateBase& state, std::exception_ptr error, Where origin = Where::current()) noexcept {
    reject(state, Failure::of(*this, std::move(error), origin));
  }

  /// Rejects `state` with the exception that is being handled.
  RONDO_COLD void reject_with_caught(StateBase& state, Where origin = Where::current()) noexcept {
    reject(state, std::current_exception(), origin);
  }

  /// Rejects `state` as `settled` was, or as aborted if that is null.
  BOOST_NOINLINE void pass_failure(StateBase& state, const StateBase* settled) noexcept {
    reject(state, settled ? Ref(settled->failure) : Failure::of_abort());
  }

  /// Drops a settled Task's outcome before its consumer has seen it, and leaves it rejected as aborted.
  RONDO_COLD static void revoke(StateBase& state) noexcept {
    const Ref<StateBase> alive(&state);
    state.drop_outcome();
    if (state.is_rejected()) state.failure->release();
    state.key = (state.key & ~StateBase::status_mask) + static_cast<std::uint32_t>(Status::rejected);
    state.failure = Failure::of_abort().leak();
  }

  /// Sends an abort down from `root` through all that it owns.
  BOOST_NOINLINE void abort(StateBase& root) noexcept {
    Ref<StateBase> state(&root);
    while (state && state->is_pending() && !state->flags.aborted && !state->flags.shielded && !closed_) {
      state->flags.aborted = true;
      state = Ref(state->on_abort(*this));
    }
    if (!state || !state->yields_to_abort || !state->is_fulfilled()) return;
    if (state->flags.taken || state->flags.shielded || closed_) return;
    state->flags.aborted = true;
    revoke(*state);
  }

  /// Aborts `root` and all that it owns, marks them as let go, and moves the jobs that they have queued to the
  /// back of the queue. At teardown, it moves all of their waiters to the front instead, innermost first.
  BOOST_NOINLINE void mark_let_go(StateBase& root) noexcept {
    Ref<StateBase> state(&root);
    while (state && state->is_pending()) {
      state->is_marked = state->flags.let_go;  // what is left of an earlier call is still being worked on
      state->flags.let_go = state->flags.wakes_unusually = true;
      if (state->is_marked) return;
      if (state->flags.shielded && !closed_) return mark_unwanted(*state);
      StateBase* next = nullptr;
      if (!state->flags.aborted && !closed_) {
        state->flags.aborted = true;
        next = state->on_abort(*this);
      }
      state = Ref(state->is_pending() ? state->on_let_go(*this) : next);
    }
  }

  /// The value of `root` will be dropped, so what has been reserved for it goes back now.
  BOOST_NOINLINE void mark_unwanted(StateBase& root) noexcept {
    Ref<StateBase> state(&root);
    while (state && state->is_pending() && state->flags.is_task && !state->is_unwanted) {
      state->is_unwanted = true;
      StateBase* const next = state->on_unwanted(*this);
      state = Ref(state->flags.shielded ? nullptr : next);
    }
  }

  /// `mark_let_go` reaches a waiter. Returns the Task that it waits for, if any.
  StateBase* hasten(Waiter& waiter) noexcept {
    if (closed_ && waiter.is_linked()) {
      microtasks.push_front(take_out(waiter));
    } else if (waiter.is_queued()) {
      microtasks.push_back(take_out(waiter));
    }
    return waiter.source && waiter.source->flags.is_task ? waiter.source : nullptr;
  }

  void let_go_of_source(Waiter& waiter) noexcept {
    if (StateBase* task = hasten(waiter)) mark_let_go(*task);
  }

  /// Has `fan` pass on what reached `state`: in a loop, not by recursion, however deeply fans are nested.
  void spread_abort(AbortFan& fan, StateBase& state) noexcept {
    if (fan.fan_state_) return;
    state.retain();
    fan.fan_state_ = &state;
    fan.next_fan_ = std::exchange(spreading.fans, &fan);
    if (std::exchange(spreading.is_under_way, true)) return;
    while (AbortFan* next = spreading.fans) {
      spreading.fans = next->next_fan_;
      const auto reached = Ref<StateBase>::adopt(std::exchange(next->fan_state_, nullptr));
      if (reached->flags.let_go && (!reached->flags.shielded || closed_)) next->let_go_of_children(*this);
      if (!closed_) next->abort_children(*this);
    }
    spreading.is_under_way = false;
  }

  struct Spreading {
    AbortFan* fans = nullptr;
    bool is_under_way = false;
  } spreading;

  /// Abort reaches a waiter. A Task that it waits for is returned, to be aborted and still waited for.
  /// A shared Promise is no longer waited for: the waiter runs with no source.
  StateBase* interrupt(Waiter& waiter) noexcept {
    if (waiter.source && waiter.source->flags.is_task) return waiter.source;
    if (!waiter.is_parked()) return nullptr;
    waiter.unpark();
    queue_microtask(waiter);
    return nullptr;
  }

  /// Passes on an abort that reached `product` before its waiter had a source.
  void pass_earlier_abort(Waiter& waiter, const StateBase& product) noexcept {
    StateBase* const task = product.flags.aborted ? interrupt(waiter) : nullptr;
    if (!task) return;
    if (product.flags.let_go && !product.flags.shielded) return mark_let_go(*task);
    abort(*task);
    if (product.is_unwanted && waiter.notice_unwanted()) mark_unwanted(*task);
  }

  /// Subscribes the waiter that is to settle `product`.
  void follow(Waiter& waiter, StateBase& source, const StateBase& product) noexcept {
    subscribe(waiter, source);
    pass_earlier_abort(waiter, product);
  }

  /// What follows each callback: the queues drain, and then rejections are reported.
  RONDO_HOT void checkpoint() {
    if (!ticks.empty() || !microtasks.empty() || rejections.has_reports()) run_checkpoint();
  }

  /// Reports an error that must not end the loop, such as that of one connection in a server.
  void report_and_go_on(ErrorReport report) noexcept {
    const ErrorHook& hook = rejections.unhandled_hook ? rejections.unhandled_hook : uncaught_hook;
    if (hook && !is_in_hook) report = call_hook(hook, report);
    if (report.error) print(report);
  }

  void report_and_go_on(const Failure& failure) noexcept {
    try {
      report_and_go_on(failure.report());
    } catch (const std::bad_alloc&) {
      print({failure.error(), {}});
    }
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
  virtual void queue_macrotask(Job& job) noexcept = 0;

  /// From outside its callbacks, makes this loop current for `call(*this, data)`. False if that cannot be
  /// done, since another thread is running the loop.
  virtual bool enter(void (*call)(Realm&, void*), void* data) noexcept = 0;

 protected:
  explicit Realm(Rules profile_rules) noexcept : Scheduler(profile_rules) {
    parked_.form_ring();
    allow_shortcuts(true);
  }
  ~Realm() = default;

  void mark_closed() noexcept { closed_ = true; }

  /// Teardown: moves the ticks and every waiter to the microtask queue, from which they will be discarded.
  void gather_ticks_and_waiters() noexcept {
    microtasks.append(ticks);
    generators.for_each([this](Resumable& generator) { generator.queue_if_idle(*this); });
    while (parked_.next != &parked_) microtasks.push_back(take_out(*static_cast<Waiter*>(parked_.next)));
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

  void allow_shortcuts(bool allows) noexcept {
    may_skip_ticks_.set(allows);
    shortcut_key_.set(allows && !rules.wraps_awaited_promises ? pending_key + 1 : no_key);
  }

  // Takes a waiter out of the queue or the ring. It keeps its source, and holds a count of it.
  Waiter& take_out(Waiter& waiter) noexcept {
    if (waiter.is_queued()) {
      microtasks.withdraw(waiter);
    } else {
      waiter.source = Ref(waiter.unpark()).leak();
    }
    return waiter;
  }

  RONDO_HOT void wake_waiters(StateBase& state) noexcept {
    Waiter* const last = std::exchange(state.last_waiter, nullptr);
    const bool has_several = static_cast<Waiter&>(*last->prev).source == &state;
    if (has_several || state.flags.wakes_unusually) [[unlikely]]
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
    const bool may_jump_queue = state.flags.wakes_unusually && !state.flags.let_go && !closed_;
    for (Link* link = &last; may_jump_queue && link != before;) {
      auto& waiter = *static_cast<Waiter*>(std::exchange(link, link->prev));
      if (!state.flags.skips_tick && !waiter.is_keeper()) continue;
      waiter.unlink();
      state.retain();
      microtasks.push_front(waiter);
      note_queued(waiter, Queue::microtask);
    }
    while (static_cast<Waiter*>(before->next)->source == &state)
      wake(state, *static_cast<Waiter*>(before->next));
    if (state.flags.let_go && state.is_fulfilled()) revoke(state);
  }

  BOOST_NOINLINE void run_checkpoint() {
    for (drain(); (last_thrown || rejections.has_reports()) && !is_halted(); drain()) {
      last_thrown.reset();
      if (rules.reports_rejections_in_tasks) {
        rejections.report_in_tasks([this](Job& job) { queue_macrotask(job); });
      } else {
        rejections.report_now();
      }
    }
  }

  Polled<std::uint32_t> shortcut_key_;
  Polled<bool> may_skip_ticks_;
  bool closed_ = false;
  RingHead parked_;
};

inline StateBase* StateBase::on_abort(Realm& realm) noexcept {
  if (producer && !flags.counts_resolvers) {
    producer->notice_abort(realm);
    return realm.interrupt(*producer);
  }
  flags.resolved = true;
  flags.counts_resolvers = false;
  realm.reject(*this, Failure::of_abort());
  return nullptr;
}

inline StateBase* StateBase::on_let_go(Realm& realm) noexcept {
  if (!producer || flags.counts_resolvers) return nullptr;
  is_marked = is_being_produced();
  producer->notice_let_go();
  return realm.hasten(*producer);
}

}  // namespace rondo::detail
