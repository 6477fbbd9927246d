#pragma once

#include <optional>
#include <rondo/promise/task.hpp>

// What an operation needs in order to keep the rule of rondo's own: it happens and says so, or does not happen
// and throws.

namespace rondo {
namespace detail {

/// The Task of an operation that is held back, which adopts the operation's own once that has started.
template <class T, class Start>
class HeldOperation final : public PooledState<HeldOperation<T, Start>, T>, public HeldStart {
 public:
  HeldOperation(Realm& realm, Start start, bool borrows_its_object, Where where)
      : PooledState<HeldOperation, T>(realm.pending_key, true),
        HeldStart(borrows_its_object),
        start_(std::move(start)),
        context_(realm.context),
        where_(where) {
    realm.aborted_code.hold(*Ref(this).leak());
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    if (!is_held()) return StateBase::on_abort(realm);
    leave_lines();
    const auto count = Ref<StateBase>::adopt(this);
    StateBase::on_abort(realm);
    start_.reset();
    return nullptr;
  }

  void start() noexcept override {
    Realm& realm = Realm::of(*current_scheduler);
    leave_lines();
    const auto count = Ref<StateBase>::adopt(this);
    const ContextScope scope(realm, std::move(context_));
    const auto call = [&] { return invoke_kept(realm, std::move(*start_)); };
    // A Task that its caller discarded is discarded in turn, for the operation to treat it as such.
    if (this->refs > 1 || (this->last_waiter && (this->flags.owned || !this->flags.is_task))) {
      resolve_with_result(realm, *this, call, where_);
    } else {
      try {
        const auto discarded = call();
        if (this->flags.shielded && discarded.valid()) Access::state(discarded)->flags.shielded = true;
      } catch (...) {
        realm.reject_with_caught(*this, where_);
      }
    }
    start_.reset();
  }

  const StateBase& state() const noexcept override { return *this; }

 private:
  std::optional<Start> start_;
  Ref<Context> context_;
  Where where_;
};

/// Whether an operation that is asked for now has to go through `hold`.
RONDO_HOT bool must_hold(const Realm& realm) noexcept { return realm.aborted_code.is_running(); }

struct HoldOptions {
  List<HeldStart, ObjectLink>* line = nullptr;
  bool borrows = false;
};

template <class Start, class T = ValueOf<ResultOf<Start>>>
RONDO_COLD Task<T> hold(Realm& realm, Start start, HoldOptions options = {}, Where where = Where::current()) {
  auto operation = realm.make<HeldOperation<T, Start>>(realm, std::move(start), options.borrows, where);
  if (options.line) options.line->push_back(*operation);
  return make_handle<true>(std::move(operation));
}

/// A callable that starts an operation.
template <class F>
concept StartsTask = Callback<F> && Thenable<ResultOf<F>> && is_task<ResultOf<F>>;

template <class Start>
RONDO_HOT auto start_or_hold(Start&& start, HoldOptions options, Where where) {
  using Result = Task<ValueOf<ResultOf<Start>>>;
  auto& realm = current<Realm>("unless_aborted()");
  if (must_hold(realm)) return hold(realm, std::forward<Start>(start), options, where);
  return Result(invoke_kept(realm, std::forward<Start>(start)));
}

/// Calls a user's `give_back` with the loop of `key` current, unless that is closed or gone.
template <class Call>
void give_back_at_home(std::uint32_t key, Call call) noexcept {
  at_home_of(key, [&](Realm& realm) {
    try {
      if (!realm.is_closed()) call();
    } catch (...) {
      realm.report_and_go_on(*Failure::of(realm, std::current_exception(), Where::current()));
    }
  });
}

template <class T, class GiveBack>
class Reservation final : public PooledState<Reservation<T, GiveBack>, T> {
 public:
  Reservation(Realm& realm, GiveBack give_back)
      : PooledState<Reservation, T>(realm.pending_key, true), give_back_(std::move(give_back)) {}

 private:
  void give_back() noexcept override {
    give_back_at_home(this->key, [this] {
      if constexpr (std::invocable<GiveBack&>) {
        give_back_();
      } else {
        give_back_(std::move(this->value));
      }
    });
  }

  GiveBack give_back_;
};

/// Keeps a settled Task from a coroutine that aborted code has called, until it is known to be wanted.
template <class T>
Task<T> hand_over_unless_aborted(Realm& realm, Task<T> task) {
  if (!must_hold(realm)) return task;
  struct Kept {
    Task<T> operator()() { return std::move(task); }
    explicit Kept(Task<T> given) noexcept : task(std::move(given)) {}
    Kept(Kept&&) noexcept = default;
    ~Kept() {
      if (!task.valid()) return;
      consume(*Access::state(task));
      Access::state(task)->drop_outcome();
    }

    Task<T> task;
  };
  return hold(realm, Kept(std::move(task)));
}

}  // namespace detail

/// Whether the coroutine or handler that is running has been aborted, so that its next await would throw.
inline bool is_aborted() { return detail::current<detail::Realm>("is_aborted()").aborted_code.is_innermost(); }

/// Gives the Task that `start()` returns. Inside aborted code, the call is put off until that has suspended,
/// and is never made if it awaited this Task without a shield. Such calls keep their order.
template <detail::StartsTask Start>
auto unless_aborted(Start&& start, detail::Where where = detail::Where::current()) {
  return detail::start_or_hold(std::forward<Start>(start), {}, where);
}

/// The calls that `unless_aborted` has put off for one object, so that its `close` can come after them.
/// Its destructor makes them, so declare it after the members that they use. Thread safety: one loop only.
class HeldCalls {
 public:
  HeldCalls() = default;
  HeldCalls(const HeldCalls&) = delete;
  HeldCalls& operator=(const HeldCalls&) = delete;
  ~HeldCalls() { flush(); }

  /// As the free function.
  template <detail::StartsTask Start>
  auto unless_aborted(Start&& start, detail::Where where = detail::Where::current()) {
    return detail::start_or_hold(std::forward<Start>(start), {.line = &line_}, where);
  }

  /// Makes the calls now.
  RONDO_HOT void flush() noexcept {
    if (!line_.empty()) [[unlikely]]
      start_all();
  }

 private:
  RONDO_COLD void start_all() noexcept {
    detail::List<detail::HeldStart, detail::ObjectLink> due;  // apart, since a call may itself flush
    due.append(line_);
    while (!due.empty()) detail::Realm::of(*detail::current_scheduler).aborted_code.start(due.front());
  }

  detail::List<detail::HeldStart, detail::ObjectLink> line_;
};

/// A Task of `value`. If nobody takes that, as when it loses a race or an aborted coroutine awaits it, it goes
/// to `give_back(value)`, or `give_back()` is called.
template <std::move_constructible T, class F>
  requires Callback<F, T> || Callback<F>
Task<T> reserve(T value, F&& give_back) {
  auto& realm = detail::current<detail::Realm>("reserve()");
  auto state = realm.make<detail::Reservation<T, std::decay_t<F>>>(realm, std::forward<F>(give_back));
  state->emplace(std::move(value));
  state->flags.reserves = true;
  realm.fulfil(*state);
  return detail::hand_over_unless_aborted(realm, detail::make_handle<true>(std::move(state)));
}

/// A Task that fails with `error`. If an abort or a race drops that, `give_back()` is called.
template <TaskValue T, class E, Callback F>
  requires std::copy_constructible<std::decay_t<E>>
Task<T> reserve_error(E&& error, F&& give_back, detail::Where where = detail::Where::current()) {
  auto& realm = detail::current<detail::Realm>("reserve_error()");
  auto state = realm.make<detail::BareState<T>>(realm.pending_key, true);
  auto call = [key = realm.pending_key, function = std::forward<F>(give_back)]() mutable {
    detail::give_back_at_home(key, std::ref(function));
  };
  const auto failure = detail::Failure::of(realm, detail::to_exception(std::forward<E>(error)), where);
  realm.reject(*state, failure->reserved(realm, std::move(call)));
  return detail::hand_over_unless_aborted(realm, detail::make_handle<true>(std::move(state)));
}

}  // namespace rondo
