#pragma once

#include <memory>
#include <optional>
#include <rondo/promise/state_base.hpp>
#include <type_traits>
#include <variant>

namespace rondo::detail {

/// What stands for a value of type `T` where one is needed.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Whether a reserved value of this type may have to be swapped for an earlier one when it is taken.
template <class T>
inline constexpr bool is_sequence_item = false;
template <class T>
inline constexpr bool is_sequence_item<std::optional<T>> = true;

template <class T>
class State : public StateBase {
 public:
  using value_type = T;
  static constexpr bool has_plain_value = std::is_trivially_destructible_v<Stored<T>>;

  /// Stores the value. The state is fulfilled only when `Realm::fulfil` says so.
  template <class... Args>
  RONDO_HOT void emplace(Args&&... args) {
    std::construct_at(std::addressof(value), std::forward<Args>(args)...);
    if constexpr (!has_plain_value) flags.has_value = true;
  }

  RONDO_HOT void destroy_value() noexcept {
    if constexpr (!has_plain_value) {
      if (!flags.has_value) return;
      flags.has_value = false;
      std::destroy_at(std::addressof(value));
    }
  }

  /// The value, in place, for a consumer. That of a Task counts as taken from here on.
  template <bool is_task>
  RONDO_HOT Stored<T>& consume_value() {
    if constexpr (is_sequence_item<T>) {
      if (flags.is_provisional) confirm();
    }
    if constexpr (is_task) flags.taken = true;
    return value;
  }

  /// The value itself for a Task, and a copy for a Promise.
  template <bool is_task>
  RONDO_HOT Stored<T> take() {
    if constexpr (is_task) {
      return std::move(consume_value<true>());
    } else {
      return consume_value<false>();
    }
  }

  union {
    Stored<T> value;
  };

 protected:
  State(std::uint32_t pending_key, bool is_task) noexcept : StateBase(pending_key, is_task) {}
  ~State() { destroy_value(); }

 private:
  void drop_value() noexcept final { destroy_value(); }

  // An item that has been passed on visits the state that reserved it.
  BOOST_NOINLINE void confirm() {
    if (!refunds) return confirm_value();
    flags.is_provisional = false;
    auto& origin = static_cast<State&>(*refunds->origin);
    origin.destroy_value();
    origin.emplace(std::move(value));
    origin.confirm_value();
    destroy_value();
    emplace(std::move(origin.value));
  }
};

/// What a fulfilled state has to destroy besides its value.
enum class Members : std::uint8_t { none, no_other_state, any };

/// The base of each final state class, which lives in the pool.
template <class Derived, class T, Members members = Members::any>
class PooledState : public State<T> {
 protected:
  using State<T>::State;
  ~PooledState() = default;

 private:
  void on_unreferenced() noexcept final {
    constexpr bool may_own_states = members == Members::any || !State<T>::has_plain_value;
    if (may_own_states || !this->is_fulfilled() || this->has_reservation()) return this->bury();
    if (members == Members::no_other_state) return dispose();
    BlockPool::forget(static_cast<Derived*>(this));
  }
  void dispose() noexcept final { BlockPool::destroy(static_cast<Derived*>(this)); }
};

/// A state that something else settles: a coroutine or a resolver.
template <class T>
class BareState final : public PooledState<BareState<T>, T, Members::none> {
 public:
  BareState(std::uint32_t pending_key, bool is_task) noexcept
      : PooledState<BareState, T, Members::none>(pending_key, is_task) {}
};

}  // namespace rondo::detail
