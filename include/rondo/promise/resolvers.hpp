#pragma once

#include <rondo/promise/adoption.hpp>

namespace rondo {
namespace detail {

/// The loop on which a resolver may settle `state`, or null if the resolvers have been used already.
RONDO_HOT Realm* use_resolvers(StateBase* state, const char* caller) {
  Realm& realm = Realm::home_of(state, caller);
  if (state->flags.resolved) return nullptr;
  state->flags.resolved = true;
  return &realm;
}

}  // namespace detail

/// Resolves one promise. Only the first call of it, its copies or their `Reject` counts.
template <TaskValue T = void>
class Resolve {
 public:
  Resolve() = default;
  explicit Resolve(detail::State<T>& state) noexcept : state_(&state) {}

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
  explicit operator bool() const noexcept { return static_cast<bool>(state_); }

 private:
  template <class Produce>
  RONDO_HOT void resolve(Produce produce) const {
    if (auto* realm = detail::use_resolvers(state_.get(), "resolve()")) {
      detail::resolve_with_result(*realm, *state_, produce);
    }
  }

  detail::Ref<detail::State<T>> state_;
};

/// Rejects one promise. Only the first call of it, its copies or their `Resolve` counts.
class Reject {
 public:
  Reject() = default;
  explicit Reject(detail::StateBase& state) noexcept : state_(&state) {}

  /// Takes a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  void operator()(E&& error) const {
    std::exception_ptr pointer = detail::to_exception(std::forward<E>(error));
    if (auto* realm = detail::use_resolvers(state_.get(), "reject()"))
      realm->reject(*state_, std::move(pointer));
  }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(state_); }

 private:
  detail::Ref<detail::StateBase> state_;
};

/// What `with_resolvers()` gives.
template <class Handle>
struct WithResolvers {
  Handle promise;
  Resolve<typename Handle::value_type> resolve;
  Reject reject;
};

}  // namespace rondo
