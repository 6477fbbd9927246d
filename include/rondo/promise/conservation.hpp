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
  HeldOperation(Realm& realm, Start start, Where where)
      : PooledState<HeldOperation, T>(realm.pending_key, true),
        start_(std::move(start)),
        context_(realm.context),
        where_(where) {
    realm.aborted_code.hold(*Ref(this).leak());
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    if (!is_linked()) return StateBase::on_abort(realm);
    unlink();
    const auto count = Ref<StateBase>::adopt(this);
    StateBase::on_abort(realm);
    start_.reset();
    return nullptr;
  }

  void start() noexcept override {
    Realm& realm = Realm::of(*current_scheduler);
    const auto count = Ref<StateBase>::adopt(this);
    const ContextScope scope(realm, std::move(context_));
    const auto call = [&] { return invoke_kept(realm, std::move(*start_)); };
    // A Task that its caller discarded is discarded in turn, for the operation to treat it as such.
    const bool is_discarded = this->flags.is_task && !this->flags.owned && this->refs <= 2;
    if (!is_discarded) {
      resolve_with_result(realm, *this, call, where_);
    } else {
      try {
        static_cast<void>(call());
      } catch (...) {
        realm.reject_with_caught(*this, where_);
      }
    }
    start_.reset();
  }

 private:
  std::optional<Start> start_;
  Ref<Context> context_;
  Where where_;
};

/// Whether an operation that is asked for now has to go through `hold`.
RONDO_HOT bool must_hold(const Realm& realm) noexcept { return realm.aborted_code.is_running(); }

template <class Start, class T = ValueOf<ResultOf<Start>>>
RONDO_COLD Task<T> hold(Realm& realm, Start start, Where where = Where::current()) {
  return make_handle<true>(realm.make<HeldOperation<T, Start>>(realm, std::move(start), where));
}

template <class T, class GiveBack>
class Reservation final : public PooledState<Reservation<T, GiveBack>, T> {
 public:
  Reservation(Realm& realm, GiveBack give_back)
      : PooledState<Reservation, T>(realm.pending_key, true), give_back_(std::move(give_back)) {}

 private:
  void give_back() noexcept override {
    at_home_of(*this, [this](Realm& realm) {
      try {
        if (realm.is_closed()) return;
        if constexpr (std::invocable<GiveBack&>) {
          give_back_();
        } else {
          give_back_(std::move(this->value));
        }
      } catch (...) {
        realm.report_and_go_on(*Failure::of(realm, std::current_exception(), Where::current()));
      }
    });
  }

  GiveBack give_back_;
};

}  // namespace detail

/// Whether the coroutine or handler that is running has been aborted, so that its next await would throw.
inline bool is_aborted() { return detail::current<detail::Realm>("is_aborted()").aborted_code.is_innermost(); }

/// Gives the Task that `start()` returns. Inside aborted code, the call is put off until that has suspended,
/// and is never made if it awaited this Task without a shield. Such calls keep their order.
template <Callback Start>
  requires Thenable<detail::ResultOf<Start>> && detail::is_task<detail::ResultOf<Start>>
auto unless_aborted(Start&& start, detail::Where where = detail::Where::current()) {
  using Result = Task<detail::ValueOf<detail::ResultOf<Start>>>;
  auto& realm = detail::current<detail::Realm>("unless_aborted()");
  if (detail::must_hold(realm)) {
    return detail::mark_for<Start>(detail::hold(realm, std::forward<Start>(start), where));
  }
  return detail::mark_for<Start>(Result(detail::invoke_kept(realm, std::forward<Start>(start))));
}

/// Makes the calls that `unless_aborted` has put off. A `close` calls it first, so that it overtakes no send.
inline void start_held_operations() noexcept {
  if (detail::current_scheduler) detail::Realm::of(*detail::current_scheduler).aborted_code.start_held();
}

/// A Task that is fulfilled with `value`. If nobody takes that, as when it loses a race, it goes to
/// `give_back(value)`, or `give_back()` is called.
template <std::move_constructible T, class F>
  requires Callback<F, T> || Callback<F>
Task<T> reserve(T value, F&& give_back) {
  auto& realm = detail::current<detail::Realm>("reserve()");
  auto state = realm.make<detail::Reservation<T, std::decay_t<F>>>(realm, std::forward<F>(give_back));
  state->emplace(std::move(value));
  state->flags.reserves = true;
  realm.fulfil(*state);
  return detail::make_handle<true>(std::move(state));
}

/// A Task that is rejected with `error`. If an abort or a race drops that, `give_back()` is called.
template <TaskValue T, class E, Callback F>
  requires std::copy_constructible<std::decay_t<E>>
Task<T> reserve_error(E&& error, F&& give_back, detail::Where where = detail::Where::current()) {
  auto& realm = detail::current<detail::Realm>("reserve_error()");
  auto state = realm.make<detail::Reservation<T, std::decay_t<F>>>(realm, std::forward<F>(give_back));
  realm.reject(*state, detail::to_exception(std::forward<E>(error)), where);
  state->flags.reserves = true;
  return detail::make_handle<true>(std::move(state));
}

}  // namespace rondo
