#pragma once

#include <boost/asio/cancellation_signal.hpp>
#include <rondo/loop/executor.hpp>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// The state of a Task that something outside the loop is to complete.
template <class T>
class OperationState final : public PooledState<OperationState<T>, T>, public Operation {
 public:
  explicit OperationState(LoopCore& loop) noexcept
      : PooledState<OperationState, T>(loop.pending_key, true), id(loop.operations.next_id()) {}

  void cancel() noexcept override {
    const Ref<StateBase> alive(this);
    signal.emit(boost::asio::cancellation_type::terminal);
  }

  // The operation still completes, with its real outcome.
  StateBase* on_abort(Realm& realm) noexcept override {
    LoopCore::of(realm).operations.keep_cancelling(id, *this);
    cancel();
    return nullptr;
  }

  const std::uint64_t id;
  boost::asio::cancellation_signal signal;
};

/// The one right to complete such a Task, from any thread. While it exists, the loop keeps running and
/// teardown destroys no frame. Destroying it unused fails the Task.
template <class T>
class Completion {
 public:
  /// Starts an operation on the current loop, and makes `task` its Task.
  Completion(Task<T>& task, const char* caller) : executor_(hold_current_loop(caller)) {
    LoopCore& loop = executor_.core();
    auto state = loop.make<OperationState<T>>(loop);
    state_ = Ref(state).leak();
    loop.operations.awaited.push_back(*state_);
    task = make_handle<true>(std::move(state));
  }

  Completion(Completion&& other) noexcept
      : executor_(std::move(other.executor_)),
        state_(std::exchange(other.state_, nullptr)),
        is_sent_home_(other.is_sent_home_) {}
  Completion& operator=(Completion&&) = delete;

  ~Completion() {
    if (state_) [[unlikely]]
      give_up();
  }

  /// False once used or moved from.
  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// Runs the steps of the operation on its loop.
  LoopExecutor executor() const noexcept {
    return LoopExecutor(executor_.core().shared_from_this(), state_->id);
  }

  /// Receives the Task's abort, and teardown's, on the loop.
  boost::asio::cancellation_slot slot() const noexcept { return state_->signal.slot(); }

  /// Calls `settle(realm, state)` on the loop: now if that is current, and otherwise in its poll phase.
  template <class Settle>
  void finish(Settle settle) && {
    if (!executor_.running_in_this_thread()) {
      const LoopExecutor home = executor();
      return home.execute(
          [self = std::move(*this), settle = std::move(settle)]() mutable { self.settle_now(settle); });
    }
    Completion(std::move(*this)).settle_now(settle);
  }

  /// Settles the Task with what `produce`, called on the loop, returns or throws.
  template <class Produce>
  void complete(Produce produce) && {
    std::move(*this).finish([produce = std::move(produce)](Realm& realm, State<T>& state) mutable {
      resolve_with_result(realm, state, produce);
    });
  }

  void fail(std::exception_ptr error) && {
    std::move(*this).finish(
        [error = std::move(error)](Realm& realm, State<T>& state) { realm.reject(state, error); });
  }

 private:
  template <class Settle>
  void settle_now(Settle& settle) {
    LoopCore& loop = executor_.core();
    const auto state = Ref<OperationState<T>>::adopt(std::exchange(state_, nullptr));
    state->unlink();
    if (state->flags.aborted) loop.operations.stop_cancelling(state->id);
    if (!loop.is_closed()) settle(loop, *state);
  }

  // Another thread must not wait for the loop's mutex, since the loop may be waiting for that thread.
  RONDO_COLD void give_up() noexcept {
    const LoopCore& loop = executor_.core();
    if (executor_.running_in_this_thread() || loop.is_retired() || std::exchange(is_sent_home_, true)) {
      return give_up_now();
    }
    try {
      loop.host.post_to_io([self = std::move(*this)] {});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the closure gave up as it went
    }
  }

  void give_up_now() noexcept {
    LoopCore& loop = executor_.core();
    const LoopCore::Scope scope(loop);
    auto fail = [&](Realm& realm, StateBase& state) {
      try {
        loop.wake();
        if (state.flags.aborted) return realm.pass_failure(state, nullptr);
        throw std::runtime_error("rondo: the operation was destroyed before it completed");
      } catch (...) {
        realm.reject_with_caught(state);
      }
    };
    settle_now(fail);
  }

  LoopExecutor executor_;
  OperationState<T>* state_;
  bool is_sent_home_ = false;
};

/// Calls `start(completion)` and gives the Task. What `start` throws is thrown from here, with no Task.
template <class T, class Start>
Task<T> start_operation(const char* caller, Start&& start) {
  Task<T> task;
  Completion<T> completion(task, caller);
  try {
    if (!Realm::of(*current_scheduler).is_closed()) std::forward<Start>(start)(std::move(completion));
  } catch (...) {
    consume(*Access::state(task));
    throw;
  }
  return task;
}

}  // namespace rondo::detail
