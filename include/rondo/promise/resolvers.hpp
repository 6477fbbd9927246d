#pragma once

#include <rondo/promise/adoption.hpp>
#include <rondo/promise/home.hpp>

namespace rondo {
namespace detail {

/// The loop on which a resolver may settle `state`, or null if the resolvers have been used already.
RONDO_HOT Realm* use_resolvers(StateBase* state, const char* caller) {
  Realm& realm = Realm::home_of(state, caller);
  if (state->flags.resolved) return nullptr;
  state->flags.resolved = true;
  state->flags.counts_resolvers = false;
  state->producer = nullptr;
  return &realm;
}

/// A Task fails with its last resolver, or its waiter would hang with all that it holds.
BOOST_NOINLINE inline void lose_resolver(StateBase& state) noexcept {
  if (--state.resolvers != 0) return;
  state.flags.counts_resolvers = false;
  if (!state.flags.is_task || (state.refs == 1 && !state.last_waiter)) return;
  at_home_of(state, [&](Realm& realm) { realm.reject(state, no_resolver_error()); });
}

/// A resolver's count of its state.
template <class S>
class ResolverRef {
 public:
  ResolverRef() = default;
  explicit ResolverRef(S* state) noexcept : state_(state) {
    if (state && state->flags.counts_resolvers) ++state->resolvers;
  }
  ResolverRef(const ResolverRef& other) noexcept : ResolverRef(other.get()) {}
  ResolverRef(ResolverRef&&) noexcept = default;
  RONDO_HOT ResolverRef& operator=(ResolverRef other) noexcept {
    state_.swap(other.state_);
    return *this;
  }
  RONDO_HOT ~ResolverRef() {
    if (state_ && state_->flags.counts_resolvers) [[unlikely]]
      lose_resolver(*state_);
  }

  S* get() const noexcept { return state_.get(); }

 private:
  Ref<S> state_;
};

}  // namespace detail

/// Resolves one promise. Only the first call of it, its copies or their `Reject` counts.
/// If all of them are destroyed unused, a Task fails with `ClosedError`, and a Promise stays pending.
template <TaskValue T = void>
class Resolve {
 public:
  Resolve() = default;
  explicit Resolve(detail::State<T>& state) noexcept : state_(&state) {}
  Resolve(const Resolve&) = default;
  Resolve(Resolve&&) noexcept = default;
  Resolve& operator=(const Resolve&) = default;
  Resolve& operator=(Resolve&&) noexcept = default;
  RONDO_HOT ~Resolve() = default;

  RONDO_HOT void operator()() const
    requires std::is_void_v<T>
  {
    resolve([] {});
  }

  /// Fulfils the promise with `value`.
  template <class V = detail::Stored<T>>
    requires(!std::is_void_v<T> && !Thenable<V> && std::convertible_to<V, T>)
  RONDO_HOT void operator()(V&& value) const {
    resolve([&]() -> V&& { return std::forward<V>(value); });
  }

  /// Makes the promise follow `other`.
  template <detail::ThenableOf<T> H>
  void operator()(const H& other) const {
    resolve([operand = std::addressof(other)]() -> const H& { return *operand; });
  }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return state_.get() != nullptr; }

 private:
  template <class Produce>
  RONDO_HOT void resolve(Produce produce) const {
    if (auto* realm = detail::use_resolvers(state_.get(), "resolve()")) {
      detail::resolve_with_result(*realm, *state_.get(), produce);
    }
  }

  detail::ResolverRef<detail::State<T>> state_;
};

/// Rejects one promise. Only the first call of it, its copies or their `Resolve` counts.
class Reject {
 public:
  Reject() = default;
  explicit Reject(detail::StateBase& state) noexcept : state_(&state) {}

  /// Takes a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  void operator()(E&& error, detail::Where where = detail::Where::current()) const {
    std::exception_ptr pointer = detail::to_exception(std::forward<E>(error));
    if (auto* realm = detail::use_resolvers(state_.get(), "reject()"))
      realm->reject(*state_.get(), std::move(pointer), where);
  }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return state_.get() != nullptr; }

 private:
  detail::ResolverRef<detail::StateBase> state_;
};

/// What `with_resolvers()` gives.
template <class Handle>
struct WithResolvers {
  Handle promise;
  Resolve<typename Handle::value_type> resolve;
  Reject reject;
};

}  // namespace rondo
