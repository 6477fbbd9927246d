#pragma once

#include <rondo/promise/task.hpp>

namespace rondo {

template <TaskValue T, std::move_constructible Payload>
class WaitList;

namespace detail {

/// Fails a pending Task because what it waits for is gone. Outside the Task's loop, that is how a program ends,
/// so there it is left to an abort or to teardown.
inline void fail_as_closed(StateBase& state, const char* message, Where origin = Where::current()) noexcept {
  Realm* const realm = Realm::if_home_of(state);
  if (!realm || !state.is_pending()) return;
  try {
    realm->reject(state, std::make_exception_ptr(ClosedError(message)), origin);
  } catch (const std::bad_alloc&) {
    realm->reject_with_caught(state, origin);
  }
}

/// `fail_all` with a `ClosedError`, for destructors. Unless `is_reported`, the failure of a wait that nobody
/// awaits goes unmentioned.
template <class T, class Payload>
void fail_all_as_closed(WaitList<T, Payload>& list, const char* message, bool is_reported = true) noexcept {
  while (const auto wait = list.pop_front()) {
    if (!is_reported) wait->flags.handled = true;
    fail_as_closed(*wait, message, wait->origin);
  }
}

}  // namespace detail

/// A line of Tasks of `T`, first come first served, each with a `Payload`: what a lock or a queue is built on.
///
/// Aborting a Task takes it out of the line, and destroying the list fails those in it with `ClosedError`.
/// Waking one never runs its waiter there and then. Thread safety: one loop only.
template <TaskValue T = void, std::move_constructible Payload = std::monostate>
class WaitList {
 public:
  WaitList() = default;
  WaitList(const WaitList&) = delete;
  WaitList& operator=(const WaitList&) = delete;
  ~WaitList() { detail::fail_all_as_closed(*this, "what was waited for has been destroyed"); }

  /// Joins the end of the line.
  Task<T> wait(Payload payload = {}, detail::Where where = detail::Where::current()) {
    auto& realm = detail::current<detail::Realm>("wait()");
    auto wait = realm.make<Wait>(realm, std::move(payload), where);
    waits_.push_back(*detail::Ref(wait).leak());
    return detail::make_handle<true>(std::move(wait));
  }

  bool empty() const noexcept { return waits_.empty(); }

  /// The payload of the first in line.
  Payload& front() const {
    if (empty()) detail::misuse("front() was used on an empty WaitList");
    return waits_.front().payload;
  }

  /// Fulfils the first in line, or makes it follow a Task or Promise. False if there is none.
  template <class V = detail::Stored<T>>
    requires detail::ThenableOf<V, T> || std::convertible_to<V, detail::Stored<T>>
  bool wake_one(V&& value = {}) {
    return settle_first([&](detail::Realm& realm, Wait& wait) {
      detail::resolve_with_result(realm, wait, [&]() -> V&& { return std::forward<V>(value); }, wait.origin);
    });
  }

  /// Fulfils all that are in line, each with a copy of `value`.
  void wake_all(const detail::Stored<T>& value = {})
    requires std::copy_constructible<detail::Stored<T>>
  {
    while (wake_one(value)) {
    }
  }

  /// Rejects the first in line with a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  bool fail_one(E&& error) {
    const std::exception_ptr pointer = detail::to_exception(std::forward<E>(error));
    return settle_first([&](detail::Realm& realm, Wait& wait) { realm.reject(wait, pointer, wait.origin); });
  }

  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  void fail_all(E&& error) {
    const std::exception_ptr pointer = detail::to_exception(std::forward<E>(error));
    while (fail_one(pointer)) {
    }
  }

  /// Throws `UsageError`, in the name of `caller`, if those in line are not the current loop's.
  void check_home(const char* caller) const {
    if (!empty()) detail::Realm::home_of(&waits_.front(), caller);
  }

 private:
  friend void detail::fail_all_as_closed<>(WaitList&, const char*, bool) noexcept;

  struct Wait final : detail::PooledState<Wait, T>, detail::Link {
    Wait(detail::Realm& realm, Payload&& given, detail::Where where)
        : detail::PooledState<Wait, T>(realm.pending_key, true), payload(std::move(given)), origin(where) {}

    detail::StateBase* on_abort(detail::Realm& realm) noexcept override {
      if (this->is_linked()) {
        this->unlink();
        this->release();
      }
      return detail::StateBase::on_abort(realm);
    }

    [[no_unique_address]] Payload payload;
    detail::Where origin;
  };

  detail::Ref<Wait> pop_front() noexcept { return detail::Ref<Wait>::adopt(waits_.pop_front()); }

  // Waits whose loop has gone are passed over.
  template <class Settle>
  bool settle_first(Settle settle) {
    for (bool is_settled = false; !empty(); pop_front()) {
      const bool is_reachable = detail::at_home_of(waits_.front(), [&](detail::Realm& realm) {
        is_settled = !realm.is_closed();
        if (is_settled) settle(realm, *pop_front());
      });
      if (!is_reachable) check_home("a WaitList");
      if (is_settled) return true;
    }
    return false;
  }

  detail::List<Wait> waits_;
};

}  // namespace rondo
