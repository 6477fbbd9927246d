#pragma once

#include <functional>
#include <memory>
#include <rondo/promise/handle_traits.hpp>
#include <tuple>

// A coroutine lambda's captures live in the closure, not in the frame, and a reference parameter points at
// the caller's argument. Every callback therefore goes through this header, which keeps both in place
// until the coroutine has finished.

namespace rondo {

/// Something that can be stored and later called with `Args`. It may be a capturing coroutine lambda.
template <class F, class... Args>
concept Callback = std::invocable<std::decay_t<F>&, Args...> && std::constructible_from<std::decay_t<F>, F>;

namespace detail {

template <class F, class... Args>
using ResultOf = std::invoke_result_t<std::decay_t<F>&, Args...>;

template <class F, class... Args>
class KeptCall final : public Waiter {
 public:
  template <class G, class... Given>
  KeptCall(std::uint64_t rank, G&& callable, Given&&... args)
      : Waiter(nullptr),
        rank_(rank),
        callable_(std::forward<G>(callable)),
        args_(std::forward<Given>(args)...) {}

  auto call() { return std::apply(callable_, std::move(args_)); }

  void run(Scheduler& /*scheduler*/) override { discard(); }
  void discard() noexcept override {
    const Ref<StateBase> settled = take_source();
    Realm* const realm = settled && settled->is_rejected() ? Realm::if_home_of(*settled) : nullptr;
    if (!realm) return BlockPool::destroy(this);
    const Unwindings::Scope unwinding(realm->unwindings);  // which lets go of the Tasks that it has captured
    BlockPool::destroy(this);
  }
  std::uint64_t teardown_rank() const noexcept override { return rank_; }
  bool is_keeper() const noexcept override { return true; }
  bool is_let_go() noexcept override { return source && source->flags.let_go; }

 private:
  std::uint64_t rank_;  // just before the frames that the call starts
  F callable_;
  std::tuple<Args...> args_;
};

/// Calls `callable` once. If that gives a Task or Promise, the callable and the arguments are first moved
/// to where they can stay until it settles.
template <class F, class... Args>
RONDO_HOT auto invoke_kept(Realm& realm, F&& callable, Args&&... args) {
  using Callable = std::decay_t<F>;
  constexpr bool has_nothing_to_keep = std::is_empty_v<Callable> && sizeof...(Args) == 0;
  if constexpr (!Thenable<ResultOf<F, std::decay_t<Args>...>> || has_nothing_to_keep) {
    return std::invoke(callable, std::forward<Args>(args)...);
  } else {
    auto* call = realm.pool.create<KeptCall<Callable, std::decay_t<Args>...>>(
        ++realm.last_rank, std::forward<F>(callable), std::forward<Args>(args)...);
    const ScopeExit free_unless_watching([&] {
      if (call) call->discard();
    });
    auto result = call->call();
    StateBase* const state = Access::state(result);
    if (state && state->is_pending() && realm.owns(*state)) {
      state->flags.wakes_unusually = true;
      realm.watch(*std::exchange(call, nullptr), *state);
    } else if (state && state->is_rejected()) {
      call->source = Ref(state).leak();
    }
    return result;
  }
}

/// A callable that may be called many times, and destroyed while coroutines that it started still run.
template <class F>
class SharedCallable {
 public:
  explicit SharedCallable(F callable) : callable_(std::make_shared<F>(std::move(callable))) {}

  template <class... Args>
    requires std::invocable<F&, Args...>
  decltype(auto) operator()(Args&&... args) const {
    if constexpr (Thenable<std::invoke_result_t<F&, Args...>>) {
      auto call = [callable = callable_](std::decay_t<Args>&&... kept) {
        return std::invoke(*callable, static_cast<Args&&>(kept)...);
      };
      return invoke_kept(current<Realm>("a coroutine callback"), std::move(call), std::forward<Args>(args)...);
    } else {
      const std::shared_ptr<F> alive = callable_;
      return std::invoke(*alive, std::forward<Args>(args)...);
    }
  }

 private:
  std::shared_ptr<F> callable_;
};

/// How a callback that may be called more than once with `Args` is stored.
template <class F, class... Args>
using Repeatable =
    std::conditional_t<Thenable<ResultOf<F, Args...>>, SharedCallable<std::decay_t<F>>, std::decay_t<F>>;

/// How a coroutine stores a callable whose `Result` it awaits. A Task is always awaited to its end, but an
/// abort ends the wait for a Promise, whose coroutine then still needs the callable.
template <class F, class Result>
using Awaited = std::conditional_t<IsPromise<Result>, SharedCallable<std::decay_t<F>>, std::decay_t<F>>;

}  // namespace detail
}  // namespace rondo
