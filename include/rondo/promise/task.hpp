#pragma once

#include <rondo/promise/letting_go.hpp>
#include <rondo/promise/promise.hpp>

namespace rondo {
namespace detail {

/// Nobody answers for `state` any more, so its failure counts as a Promise's would.
inline void disown(StateBase& state) noexcept {
  state.flags.owned = false;
  if (!state.is_rejected()) return;
  if (Realm* const realm = Realm::if_home_of(state)) {
    realm->rejections.on_unhandled(state);
  } else {
    RejectionTracker::print_if_unhandled(state);
  }
}

/// Lets a shutdown find a shielded Task that nobody awaits.
class DiscardedShield final : public Waiter {
 public:
  DiscardedShield() noexcept : Waiter(nullptr) {}

  static void watch(Realm& realm, StateBase& task) noexcept {
    if (!task.flags.shielded || !task.is_pending()) return;
    try {
      realm.watch(*realm.pool.create<DiscardedShield>(), task);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it runs on while the loop does
    }
  }

  void run(Scheduler& /*scheduler*/) override { discard(); }
  void discard() noexcept override {
    take_source();
    BlockPool::destroy(this);
  }
  StateBase* clean_up() noexcept override { return source; }
};

/// Nothing is to settle it, so nothing holds it. Yet an abort may come through its waiter, and has to find it.
template <class T>
class NeverState final : public State<T> {
 public:
  explicit NeverState(std::uint32_t pending_key) noexcept : State<T>(pending_key, true) {}

 private:
  // If it stays, the waiter counts it again when an abort or teardown wakes that.
  void on_unreferenced() noexcept override {
    const bool is_awaited = this->is_pending() && this->last_waiter;
    if (!is_awaited || !can_be_aborted(this) || !can_be_aborted(this->last_waiter->awaited_as())) this->bury();
  }
  static bool can_be_aborted(const StateBase* state) noexcept {
    return state && state->flags.is_task && !state->flags.shielded;
  }
  void dispose() noexcept override { BlockPool::destroy(this); }
};

/// A Task's handle is being destroyed, while the Task runs or before anybody has consumed it.
BOOST_NOINLINE inline void drop_task(StateBase& state) noexcept {
  const bool is_unwound = current_scheduler
                              ? Realm::of(*current_scheduler).unwindings.has_one_begun_since(state)
                              : exceptions_in_flight() != 0;
  if (state.is_pending() && (state.flags.aborted_by_handle || is_unwound)) let_go(state);
  if (state.flags.consumed) return;
  disown(state);
  if (state.is_fulfilled() && state.refs > 1) state.drop_outcome();
  Realm* const realm = state.is_pending() ? Realm::if_home_of(state) : nullptr;
  if (!realm) return;
  DiscardedShield::watch(*realm, state);
  realm->aborted_code.note_discarded(state);
}

}  // namespace detail

/// A promise with one owner, who can abort it and gets the value itself, once. It starts at the call and
/// takes the same ticks as a Promise. See `detail::Handle` for the members that it shares with Promise.
///
/// Discarding it lets it run on. But a handle that is destroyed after its `abort()`, or by an exception, *lets
/// go*: the Task is unwound inside that destructor, while what it borrowed is still alive.
template <TaskValue T>
class Task : public detail::Handle<true, T> {
  using Base = detail::Handle<true, T>;

 public:
  using promise_type = detail::Coroutine<true, T>;
  using Base::Base;

  Task() = default;
  Task(Task&&) noexcept = default;
  Task& operator=(Task&& other) noexcept {
    Task replaced(std::move(other));
    std::swap(this->state_, replaced.state_);
    return *this;
  }
  RONDO_HOT ~Task() {
    detail::StateBase* const state = this->state_.get();
    if (state && (!state->flags.consumed || state->is_pending())) detail::drop_task(*state);
  }

  /// Asks the task, and all that it owns, to stop. The await in progress still delivers its operand's
  /// real outcome, and every later one throws `AbortError`. It may be called while the task is awaited,
  /// between runs, and after the loop has gone.
  void abort() const {
    detail::abort_at_home(this->state_.get(), "abort()");
    this->state_->flags.aborted_by_handle = true;
  }

  /// Turns this into a Promise, at no cost in ticks. The Task is left empty.
  Promise<T> share() {
    detail::Realm& realm = detail::check_consumable(this->state_.get(), "share()");
    detail::DiscardedShield::watch(realm, *this->state_);
    this->state_->flags.is_task = false;
    this->state_->flags.taken = true;
    detail::disown(*this->state_);
    return detail::Access::wrap<false>(std::move(this->state_));
  }
};

namespace detail {

/// A Task as it is, or a Task that waits for a Promise and, when aborted, stops waiting.
template <Thenable H>
Task<ValueOf<H>> to_task(H&& handle, const char* caller, Where where = Where()) {
  auto* const state = Access::state(handle);
  Realm& realm = check_consumable(state, caller);
  if constexpr (is_task<H>) {
    return std::move(handle);  // NOLINT(*-move-forwarding-reference): a Task is consumed however it is passed
  } else {
    return chain<true, ValueOf<H>, PassOn<false>>(realm, *state, where);
  }
}

/// What `produce` returns or throws, as a Task.
template <class Produce, class Result = std::invoke_result_t<Produce>>
Task<Unwrapped<Result>> task_from(Realm& realm, const char* caller, Produce produce,
                                  Where origin = Where::current()) {
  auto state =
      realm.make<BareState<Unwrapped<Result>>>(realm.pending_key, true);  // first, so a failure can be kept
  if constexpr (Thenable<Result>) {
    try {
      return to_task(produce(), caller);
    } catch (...) {
      realm.reject_with_caught(*state, origin);
    }
  } else {
    resolve_with_result(realm, *state, produce, origin);
  }
  return make_handle<true>(std::move(state));
}

}  // namespace detail

/// Calls `callable(args...)` now, and keeps both alive until the coroutine that it returns has finished.
/// This is how to start a capturing coroutine lambda.
template <class F, class... Args>
  requires Callback<F, std::decay_t<Args>...> && Thenable<detail::ResultOf<F, std::decay_t<Args>...>>
auto spawn(F&& callable, Args&&... args) {
  auto& realm = detail::current<detail::Realm>("spawn()");
  return detail::invoke_kept(realm, std::forward<F>(callable), std::forward<Args>(args)...);
}

/// `co_await adopt(p)` at the end of a `void` coroutine takes the ticks of JavaScript's `return p`.
template <Thenable H>
auto adopt(H&& handle) {
  auto& realm = detail::current<detail::Realm>("adopt()");
  auto state = realm.make<detail::BareState<detail::ValueOf<H>>>(realm.pending_key, true);
  state->set_skips_tick();
  realm.queue_microtask(detail::prepare_adoption(*state, handle));
  return detail::make_handle<true>(std::move(state));
}

/// A Task that only an abort ends. It does not keep the loop running.
template <TaskValue T = void>
[[nodiscard]] Task<T> never() {
  auto& realm = detail::current<detail::Realm>("never()");
  return detail::make_handle<true>(realm.make<detail::NeverState<T>>(realm.pending_key));
}

/// Keeps aborts away from a task, and lets an aborted coroutine await it: the way to clean up.
template <Thenable H>
auto shield(H&& handle, detail::Where where = detail::Where::current()) {
  auto task = detail::to_task(std::forward<H>(handle), "shield()", where);
  detail::Access::state(task)->flags.shielded = true;
  return task;
}

}  // namespace rondo
