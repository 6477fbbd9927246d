#pragma once

#include <rondo/promise/chain.hpp>
#include <rondo/promise/keep_alive.hpp>
#include <rondo/promise/settled.hpp>

// The steps behind then, catch_, finally and settled, and the rules for their handlers' types.

namespace rondo::detail {

template <class F, class T>
concept TakesValue = !std::is_void_v<T> && Callback<F, Stored<T>>;

/// A `then` handler takes the value, or ignores it by taking nothing.
template <class F, class T>
concept ValueHandler = TakesValue<F, T> || Callback<F>;

template <class F, class T>
using ValueResult =
    typename std::conditional_t<TakesValue<F, T>, std::invoke_result<std::decay_t<F>&, Stored<T>>,
                                std::invoke_result<std::decay_t<F>&>>::type;

template <class R, class P>
std::type_identity<P> parameter_of(R (*)(P));
template <class R, class C, class P>
std::type_identity<P> parameter_of(R (C::*)(P));
template <class R, class C, class P>
std::type_identity<P> parameter_of(R (C::*)(P) const);
template <class F>
auto parameter_of(const F&) -> decltype(parameter_of(&F::operator()));

template <class F>
struct CaughtBy {
  using type = std::exception_ptr;
};
template <class F>
  requires requires(F handler) { parameter_of(handler); }
struct CaughtBy<F> {
  using type = std::remove_cvref_t<typename decltype(parameter_of(std::declval<F>()))::type>;
};

/// The type of error that a `catch_` handler picks. `exception_ptr` stands for all of them.
template <class F>
using Caught = typename CaughtBy<std::decay_t<F>>::type;

template <class F>
concept ErrorHandler = Callback<F, Caught<F>&> || Callback<F>;

template <class F>
using ErrorResult =
    typename std::conditional_t<Callback<F, Caught<F>&>, std::invoke_result<std::decay_t<F>&, Caught<F>&>,
                                std::invoke_result<std::decay_t<F>&>>::type;

/// Whether a handler's result `R` can settle a promise of `T`.
template <class R, class T>
concept CanSettle = std::is_void_v<T> || ThenableOf<R, T> || (!Thenable<R> && std::convertible_to<R, T>);

struct NoErrorHandler {
  template <class Out>
  void operator()(Realm& realm, StateBase& input, State<Out>& output, const Where& /*where*/) noexcept {
    realm.pass_failure(output, &input);
  }
};

template <bool from_task, class F>
struct OnValue {
  [[no_unique_address]] F handler;

  template <class In, class Out>
  RONDO_HOT void operator()(Realm& realm, State<In>& input, State<Out>& output, const Where& where) noexcept {
    const auto call = [&] {
      if constexpr (!TakesValue<F, In>) {
        if constexpr (from_task) input.template consume_value<true>();
        return invoke_kept(realm, std::move(handler));
      } else if constexpr (from_task || std::is_trivially_copyable_v<In>) {
        return invoke_kept(realm, std::move(handler), input.template take<from_task>());
      } else {  // the last reference to a Promise may as well have the value itself
        return invoke_kept(realm, std::move(handler),
                           input.refs == 1 ? input.template take<true>() : input.template take<false>());
      }
    };
    resolve_with_result(realm, output, call, where);
  }
};

template <class F>
struct OnError {
  [[no_unique_address]] F handler;

  template <class Out>
  void operator()(Realm& realm, StateBase& input, State<Out>& output, const Where& where) noexcept {
    using Error = Caught<F>;
    std::exception_ptr error = input.failure->error();
    if constexpr (!Callback<F, Error&>) {
      resolve_with_result(realm, output, [&] { return invoke_kept(realm, std::move(handler)); }, where);
    } else if constexpr (std::same_as<Error, std::exception_ptr>) {
      call(realm, output, where, std::move(error), [](std::exception_ptr& kept) -> Error& { return kept; });
    } else if (Error* object = exception_as<Error>(error)) {
      call(realm, output, where, std::move(error),
           [object](std::exception_ptr& /*kept*/) -> Error& { return *object; });
    } else {
      realm.pass_failure(output, &input);
    }
  }

  // The exception_ptr travels with the handler, so a coroutine's reference to the error stays valid.
  template <class Out, class Pick>
  void call(Realm& realm, State<Out>& output, Where where, std::exception_ptr error, Pick pick) noexcept {
    const auto call_kept = [&] {
      return invoke_kept(realm, [handler = std::move(handler), error = std::move(error), pick]() mutable {
        return std::invoke(handler, pick(error));
      });
    };
    resolve_with_result(realm, output, call_kept, where);
  }
};

template <class IfFulfilled, class IfRejected>
struct Then {
  template <class F, class G>
  Then(F&& on_value, G&& on_error)
      : if_fulfilled{std::forward<F>(on_value)}, if_rejected{std::forward<G>(on_error)} {}

  template <class In, class Out>
  RONDO_HOT void operator()(Realm& realm, State<In>& input, State<Out>& output, const Where& where) noexcept {
    if (input.is_fulfilled()) {
      if_fulfilled(realm, input, output, where);
    } else {
      if_rejected(realm, input, output, where);
      unwind_skipped_handler(realm);
    }
  }

  // The link does so only if the output is rejected by then.
  void unwind_skipped_handler(Realm& realm) noexcept {
    if constexpr (!std::same_as<IfRejected, NoErrorHandler> && !std::is_trivially_destructible_v<IfFulfilled> &&
                  std::is_move_constructible_v<IfFulfilled>) {
      const Unwindings::Scope unwinding(realm.unwindings);
      try {
        [[maybe_unused]] const IfFulfilled skipped(std::move(if_fulfilled));
      } catch (...) {  // NOLINT(bugprone-empty-catch): it is destroyed with the link
      }
    }
  }

  static bool notice_unwanted() noexcept { return std::derived_from<IfFulfilled, OnlyPassesValueOn>; }

  [[no_unique_address]] IfFulfilled if_fulfilled;
  [[no_unique_address]] IfRejected if_rejected;
};

/// The second half of `finally`: once the clean-up has succeeded, the original outcome stands.
template <bool from_task, class T>
struct Restore {
  explicit Restore(State<T>& outcome) noexcept : original(&outcome) {}

  void operator()(Realm& realm, StateBase& cleanup, State<T>& output, const Where& /*where*/) const noexcept {
    if (from_task && cleanup.is_rejected()) original->drop_outcome();
    settle_as<from_task>(realm, output, cleanup.is_rejected() ? &cleanup : original.get());
  }

  bool notice_unwanted() const noexcept {
    if (from_task && original->is_fulfilled()) Realm::revoke(*original);
    return false;
  }

  Ref<State<T>> original;
};

template <bool from_task, class F>
struct Finally : OnlyPassesValueOn {
  static constexpr bool cleans_up = true;

  template <class G>
  Finally(std::in_place_t /*tag*/, G&& cleanup) : handler(std::forward<G>(cleanup)) {}

  template <class T>
  void operator()(Realm& realm, State<T>& input, State<T>& output, const Where& where) noexcept {
    const auto clean_up_and_restore = [&] {
      const auto cleanup = call(realm);
      auto* const state = Access::state(cleanup);
      check_consumable(state, "returning from finally()");
      auto restored = chain<true, T, Restore<from_task, T>>(realm, *state, where, input);
      Access::state(restored)->flags.shielded = state->is_pending();  // an abort is a common reason for it
      return restored;
    };
    resolve_with_result(realm, output, clean_up_and_restore, where);
    if (from_task && output.is_rejected()) input.drop_outcome();
  }

  auto call(Realm& realm) {
    if constexpr (Thenable<ResultOf<F>>) {
      return invoke_kept(realm, std::move(handler));
    } else {
      static_cast<void>(std::invoke(handler));
      auto done = realm.make<BareState<void>>(realm.pending_key, false);
      realm.fulfil(*done);
      return make_handle<std::is_void_v<F>>(std::move(done));  // `false`, but dependent
    }
  }

  [[no_unique_address]] F handler;
};

template <bool from_task>
struct ToSettled : OnlyPassesValueOn {
  template <class T>
  void operator()(Realm& realm, State<T>& input, State<Settled<T>>& output, const Where& where) const noexcept {
    if (!store_or_reject(realm, output, [&] { return outcome_of<from_task>(input); }, where)) return;
    if constexpr (from_task) pass_reservation<InOutcome<WholeValue>>(realm, output, input);
    realm.fulfil(output);
  }
};

}  // namespace rondo::detail
