#pragma once

#include <rondo/promise/handle_traits.hpp>

// A receive reserves its item, and gives it back if nobody takes it from the Task. When rondo itself passes the
// item on, as a combinator does, the reservation goes along.

namespace rondo::detail {

/// Whether a value of this type needs no refund: it is nothing, or goes back as it is destroyed.
template <class T>
inline constexpr bool is_nothing_to_lose = std::is_void_v<T>;

/// The part of a value that is all of it.
struct WholeValue {
  template <class Value>
  Value& operator()(Value& value, std::size_t /*index*/) const noexcept {
    return value;
  }
};

/// `holder` has taken the value of the Task `source`, and is about to be fulfilled. If that value was reserved,
/// it will go back unless somebody takes the holder's. `Part()(value, index)` finds it there.
template <class Part = WholeValue, class Out, class In>
void pass_reservation(Realm& realm, State<Out>& holder, State<In>& source, std::size_t index = 0) noexcept {
  if constexpr (!std::is_void_v<Out>) {
    const bool is_reserved = source.is_rejected() ? source.failure->is_reserved() : source.flags.reserves;
    if (!is_reserved || !holder.flags.is_task) return;
    const auto restore = []([[maybe_unused]] StateBase& from, StateBase& to,
                            [[maybe_unused]] std::size_t position) {
      if constexpr (!std::is_void_v<In>) {
        auto& owner = static_cast<State<In>&>(to);
        if (owner.is_rejected()) return;
        owner.destroy_value();
        owner.emplace(std::move(Part()(static_cast<State<Out>&>(from).value, position)));
      }
    };
    try {
      Refund* const others = holder.flags.reserves ? holder.refunds : nullptr;
      StateBase* const origin = std::same_as<Part, WholeValue> ? source.origin_of_item() : nullptr;
      holder.refunds =
          realm.pool.create<Refund>(Refund{others, Ref<StateBase>(&source), index, origin, restore});
      holder.flags.reserves = true;
      holder.flags.is_provisional = is_sequence_item<In> && origin;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it counts as taken instead
    }
  }
}

/// Stores what `produce` returns in the pending `target`. If that throws, rejects it and returns false.
template <class T, class Produce>
bool store_or_reject(Realm& realm, State<T>& target, Produce&& produce,
                     Where origin = Where::current()) noexcept {
  try {
    if constexpr (std::is_void_v<T>) {
      static_cast<void>(produce());
    } else {
      target.emplace(produce());
    }
    return true;
  } catch (...) {
    realm.reject_with_caught(target, origin);
    return false;
  }
}

}  // namespace rondo::detail
