#pragma once

#include <concepts>
#include <rondo/promise/realm.hpp>
#include <type_traits>

namespace rondo {

/// What a Task can deliver: `void`, or an object that can be moved.
template <class T>
concept TaskValue = std::is_void_v<T> || (std::is_object_v<T> && !std::is_array_v<T>);

template <TaskValue T = void>
class Task;
template <TaskValue T = void>
class Promise;

namespace detail {
struct HandleTag {};
}  // namespace detail

/// A Task or a Promise, of any value type.
template <class H>
concept Thenable = std::derived_from<std::remove_cvref_t<H>, detail::HandleTag>;

namespace detail {

template <Thenable H>
using ValueOf = typename std::remove_cvref_t<H>::value_type;

template <Thenable H>
inline constexpr bool is_task = std::remove_cvref_t<H>::is_task;

template <class H>
concept IsPromise = Thenable<H> && !is_task<H>;

template <class H, class T>
concept ThenableOf = Thenable<H> && std::same_as<ValueOf<H>, T>;

template <bool task, class T>
using HandleOf = std::conditional_t<task, Task<T>, Promise<T>>;

template <class R>
struct Unwrap {
  using type = std::remove_cvref_t<R>;
};
template <Thenable R>
struct Unwrap<R> {
  using type = ValueOf<R>;
};

/// The value that a handler's result `R` comes to, once a Task or Promise has been adopted.
template <class R>
using Unwrapped = typename Unwrap<R>::type;

/// How the library gets from a handle to its state, and back.
struct Access {
  template <Thenable H>
  static State<ValueOf<H>>* state(const H& handle) noexcept {
    return handle.state_.get();
  }

  /// Empties a handle with none of the effects of dropping a Task.
  template <Thenable H>
  static Ref<State<ValueOf<H>>> release(H& handle) noexcept {
    return std::move(handle.state_);
  }

  template <bool task, class T>
  static HandleOf<task, T> wrap(Ref<State<T>> state) noexcept {
    return HandleOf<task, T>(Access(), std::move(state));
  }
};

/// Lets a Task's destructor tell an exception that unwinds its owner from one that was in flight before.
RONDO_HOT void note_unwindings(StateBase& state) noexcept {
  Realm& realm = Realm::of(*current_scheduler);
  if (realm.unwindings.is_any_under_way()) [[unlikely]]
    realm.unwindings.note_new(state, realm.is_closed() ? nullptr : &realm.microtasks);
}

/// The handle for a state that is not a coroutine's.
template <bool task, class S>
RONDO_HOT auto make_handle(Ref<S> state) noexcept {
  using T = typename S::value_type;
  if constexpr (task) {
    if (state->is_pending()) note_unwindings(*state);
  }
  return Access::wrap<task, T>(std::move(state));
}

/// Checks that a state can be given a consumer, and returns its loop.
RONDO_HOT Realm& check_consumable(const StateBase* state, const char* caller) {
  Realm& realm = Realm::home_of(state, caller);
  if (state->flags.consumed) [[unlikely]]
    misuse(caller,
           " was used on a Task that has already been awaited or chained; call share() first to "
           "get a Promise, which can have many consumers");
  return realm;
}

RONDO_HOT void consume(StateBase& state) noexcept { state.flags.consumed = state.flags.is_task; }

}  // namespace detail
}  // namespace rondo
