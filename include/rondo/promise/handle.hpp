#pragma once

#include <rondo/promise/handlers.hpp>
#include <rondo/promise/resolvers.hpp>

namespace rondo::detail {

template <class F, class T>
concept TakesResolvers = !Thenable<F> && (Callback<F, Resolve<T>, Reject> || Callback<F, Resolve<T>>);

/// The interface that `Task<T>` and `Promise<T>` share. A chained call gives a handle of the same kind,
/// and consumes a Task. A handler may return a Task or Promise, which is adopted; what it throws rejects.
///
/// Thread safety: a handle belongs to the loop that made it, and only that loop may use it. It may be
/// destroyed after the loop is.
template <bool task, class T>
class Handle : public HandleTag {
  using Self = HandleOf<task, T>;

 public:
  using value_type = T;
  static constexpr bool is_task = task;

  /// An empty handle, to be assigned later.
  Handle() = default;

  /// Calls `executor(resolve)` or `executor(resolve, reject)` at once. What it throws rejects.
  template <TakesResolvers<T> F>
  explicit Handle(F&& executor, Where where = Where::current())
      : Handle(Access(), pending_state("a Promise constructor")) {
    Realm& realm = Realm::of(*current_scheduler);
    const Reject outlives_a_throw = task ? Reject(*state_) : Reject();
    try {
      if constexpr (Callback<F, Resolve<T>, Reject>) {
        invoke_kept(realm, std::forward<F>(executor), Resolve<T>(*state_), Reject(*state_));
      } else {
        invoke_kept(realm, std::forward<F>(executor), Resolve<T>(*state_));
      }
    } catch (...) {
      Reject{*state_}(std::current_exception(), where);
    }
  }

  Handle(Access /*key*/, Ref<State<T>> state) noexcept : state_(std::move(state)) {}

  /// One that is already fulfilled.
  static Self resolve()
    requires std::is_void_v<T>
  {
    return resolve(std::monostate());
  }

  /// One that is already fulfilled with `value`.
  static Self resolve(Stored<T> value) {
    Realm& realm = current<Realm>("resolve()");
    auto state = realm.make<BareState<T>>(realm.pending_key, task);
    state->emplace(std::move(value));
    realm.fulfil(*state);
    return make_handle<task>(std::move(state));
  }

  /// `same` itself.
  static Self resolve(Self same) noexcept { return same; }

  /// One that is already rejected with `error`: a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  static Self reject(E&& error, Where where = Where::current()) {
    Realm& realm = current<Realm>("reject()");
    auto state = realm.make<BareState<T>>(realm.pending_key, task);
    realm.reject(*state, to_exception(std::forward<E>(error)), where);
    return make_handle<task>(std::move(state));
  }

  /// A pending one, with the two functions that settle it.
  static WithResolvers<Self> with_resolvers() {
    auto state = pending_state("with_resolvers()");
    State<T>& shared = *state;
    return {Access::wrap<task>(std::move(state)), Resolve<T>(shared), Reject(shared)};
  }

  /// Calls `on_value(value)`, or `on_value()`, in a microtask once this is fulfilled.
  template <class F>
  auto then(F&& on_value, Where where = Where::current()) const {
    static_assert(ValueHandler<F, T>, "rondo: a then() handler must take the promise's value, or nothing");
    if constexpr (ValueHandler<F, T>) {
      using Step = Then<OnValue<task, std::decay_t<F>>, NoErrorHandler>;
      return link<Unwrapped<ValueResult<F, T>>, Step>("then()", where, std::forward<F>(on_value),
                                                      NoErrorHandler());
    } else {
      return Self();
    }
  }

  /// As `then(on_value)`, and calls `on_error` as `catch_` would if this is rejected.
  template <class F, class G>
    requires(!std::same_as<std::remove_cvref_t<G>, Where>)
  auto then(F&& on_value, G&& on_error, Where where = Where::current()) const {
    static_assert(ValueHandler<F, T>, "rondo: a then() handler must take the promise's value, or nothing");
    if constexpr (ValueHandler<F, T>) {
      return recover<Unwrapped<ValueResult<F, T>>, OnValue<task, std::decay_t<F>>>(
          "then()", where, std::forward<F>(on_value), std::forward<G>(on_error));
    } else {
      return Self();
    }
  }

  /// Calls `on_error` in a microtask if this is rejected with an error of its parameter's type, and passes
  /// other errors on. A `std::exception_ptr` parameter, or none, picks every error. The handler gives a
  /// replacement value; if it gives nothing, so does the result.
  template <class G>
  auto catch_(G&& on_error, Where where = Where::current()) const {
    return recover<Recovered<G>, PassOn<task>>("catch_()", where, PassOn<task>(), std::forward<G>(on_error));
  }

  /// Calls `cleanup()` once this has settled, waits for what it returns, and keeps the outcome unless the
  /// clean-up fails. An abort does not interrupt the clean-up.
  template <class F>
  auto finally(F&& cleanup, Where where = Where::current()) const {
    constexpr bool fits = Callback<F>;  // asserting the concept itself draws a second error from GCC
    static_assert(fits, "rondo: a finally() handler must take no arguments");
    if constexpr (fits) {
      return link<T, Finally<task, std::decay_t<F>>>("finally()", where, std::in_place,
                                                     std::forward<F>(cleanup));
    } else {
      return Self();
    }
  }

  /// Gives the outcome as a `Settled<T>`, without throwing.
  auto settled(Where where = Where::current()) const {
    return link<Settled<T>, ToSettled<task>>("settled()", where);
  }

  /// False if default-constructed or moved from.
  bool valid() const noexcept { return static_cast<bool>(state_); }

 protected:
  Ref<State<T>> state_;

 private:
  friend Access;

  template <class G>
  static auto recovered_type() {
    if constexpr (ErrorHandler<G>) {
      return std::type_identity<std::conditional_t<std::is_void_v<Unwrapped<ErrorResult<G>>>, void, T>>();
    } else {
      return std::type_identity<T>();
    }
  }
  template <class G>
  using Recovered = typename decltype(recovered_type<G>())::type;

  RONDO_HOT static Ref<State<T>> pending_state(const char* caller) {
    Realm& realm = current<Realm>(caller);
    auto state = realm.make<BareState<T>>(realm.pending_key, task);
    if constexpr (task) {
      note_unwindings(*state);
      state->flags.counts_resolvers = true;
      state->resolvers = 0;
    }
    return state;
  }

  template <class Out, class Step, class... Args>
  RONDO_HOT HandleOf<task, Out> link(const char* caller, Where where, Args&&... args) const {
    Realm& realm = check_consumable(state_.get(), caller);
    return chain<task, Out, Step>(realm, *state_, where, std::forward<Args>(args)...);
  }

  template <class Out, class IfFulfilled, class F, class G>
  auto recover(const char* caller, Where where, F&& on_value, G&& on_error) const {
    static_assert(ErrorHandler<G>,
                  "rondo: an error handler must take one error, a std::exception_ptr, or nothing");
    if constexpr (!ErrorHandler<G>) {
      return HandleOf<task, Out>();
    } else if constexpr (!CanSettle<ErrorResult<G>, Out>) {
      static_assert(CanSettle<ErrorResult<G>, Out>,
                    "rondo: an error handler must return the type of value that it stands in for");
      return HandleOf<task, Out>();
    } else {
      using Step = Then<IfFulfilled, OnError<std::decay_t<G>>>;
      return link<Out, Step>(caller, where, std::forward<F>(on_value), std::forward<G>(on_error));
    }
  }
};

}  // namespace rondo::detail
