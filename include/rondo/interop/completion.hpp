#pragma once

#include <boost/asio/cancellation_signal.hpp>
#include <rondo/loop/executor.hpp>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// What a cancellation does to an operation.
enum class Cancelling : std::uint8_t { asks_it_to_end, ends_it };

/// The state of a Task that something outside the loop is to complete.
template <class T>
class OperationState final : public PooledState<OperationState<T>, T>, public Operation {
 public:
  OperationState(LoopCore& loop, Cancelling how) noexcept
      : PooledState<OperationState, T>(loop.pending_key, true),
        id(loop.operations.next_id()),
        context(loop.context),
        cancelling_(how) {
    (how == Cancelling::ends_it ? loop.operations.resolvers : loop.operations.awaited).push_back(*this);
  }

  void cancel() noexcept override {
    const Ref<StateBase> alive(this);
    ++emits_;
    signal.emit(boost::asio::cancellation_type::terminal);
    --emits_;
    if (!is_linked()) clear_slot();
  }

  StateBase* task_if_it_has(std::uint64_t wanted) noexcept override { return id == wanted ? this : nullptr; }

  /// What listens there may hold an executor, which a settled Task must not keep.
  void clear_slot() noexcept {
    if (emits_ == 0) signal.slot().clear();
  }

  // The operation still completes, with its real outcome.
  StateBase* on_abort(Realm& realm) noexcept override {
    LoopCore::of(realm).operations.keep_cancelling(id, *this);
    cancel();
    return nullptr;
  }

  StateBase* on_let_go(Realm& /*realm*/) noexcept override {
    if (cancelling_ == Cancelling::ends_it && is_linked()) cancel();
    this->is_marked = is_linked();
    return nullptr;
  }

  const std::uint64_t id;
  Ref<Context> context;
  boost::asio::cancellation_signal signal;
  bool has_teardown_wait = false;

 private:
  const Cancelling cancelling_;
  int emits_ = 0;
};

struct DestroyOnLoop {
  void operator()() const {}
  std::unique_ptr<Letter> letter;
};

/// The one right to complete such a Task, from any thread. While it exists, the loop keeps running and
/// teardown destroys no frame. Destroying it unused fails the Task.
template <class T>
class Completion {
 public:
  /// Starts an operation on the current loop, and makes `task` its Task.
  Completion(Task<T>& task, const char* caller, Cancelling cancelling = Cancelling::asks_it_to_end)
      : executor_(hold_current_loop(caller)) {
    LoopCore& loop = executor_.core();
    auto state = loop.make<OperationState<T>>(loop, cancelling);
    state_ = Ref(state).leak();
    task = make_handle<true>(std::move(state));
  }

  Completion(Completion&& other) noexcept
      : executor_(std::move(other.executor_)),
        state_(std::exchange(other.state_, nullptr)),
        way_home_(other.way_home_) {}
  Completion& operator=(Completion&&) = delete;

  ~Completion() {
    if (state_) [[unlikely]]
      give_up();
  }

  /// False once used or moved from.
  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// If the operation is another context's, teardown is to wait a while for it to end.
  void have_teardown_wait() noexcept {
    state_->has_teardown_wait = true;
    ++executor_.core().operations.worth_waiting_for;
  }

  /// On the loop: whether nobody will wait for the outcome.
  bool is_let_go() const noexcept { return state_->flags.let_go || executor_.core().is_closed(); }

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

  void fail(std::exception_ptr error, Where origin = Where::current()) && {
    std::move(*this).finish([error = std::move(error), origin](Realm& realm, State<T>& state) {
      realm.reject(state, error, origin);
    });
  }

 private:
  enum class Way : std::uint8_t { through_host, by_letter, in_person };

  template <class Settle>
  void settle_now(Settle& settle) {
    LoopCore& loop = executor_.core();
    const auto state = Ref<OperationState<T>>::adopt(std::exchange(state_, nullptr));
    state->unlink();
    state->clear_slot();
    if (state->has_teardown_wait) --loop.operations.worth_waiting_for;
    if (state->flags.aborted) loop.operations.stop_cancelling(state->id);
    const ContextScope scope(loop, std::move(state->context));
    if (!loop.is_closed()) settle(loop, *state);
  }

  // Only the loop may fail the Task. A way there that fails destroys the closure, which then tries the next.
  RONDO_COLD void give_up() noexcept {
    if (executor_.running_in_this_thread() || way_home_ == Way::in_person) return give_up_now();
    const LoopExecutor home = internal_executor(executor_.core());
    const bool tries_host = way_home_ == Way::through_host;
    way_home_ = tries_host ? Way::by_letter : Way::in_person;
    try {
      auto letter = LoopCore::AnyHandler::of([self = std::move(*this)] {});
      if (!tries_host) return home.core().send(std::move(letter));
      home.require(boost::asio::execution::blocking.never).execute(DestroyOnLoop{std::move(letter)});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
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
  Way way_home_ = Way::through_host;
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
