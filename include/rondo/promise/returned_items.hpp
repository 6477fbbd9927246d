#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <rondo/jobs/scheduler.hpp>

namespace rondo::detail {

/// The items of a sequence that were handed out and came back, by their numbers in the sequence.
///
/// A Task only *claims* one of them, and picks the oldest at the moment when its value is taken. One that holds
/// an item swaps it then for an older one. So items come out in order, whichever Tasks give theirs back.
template <class T>
class ReturnedItems {
 public:
  /// In place of an item's number: the Task has a claim, or holds the end of the sequence.
  static constexpr std::uint64_t claimed = 0;
  static constexpr std::uint64_t end = ~std::uint64_t{0};

  bool empty() const noexcept { return items_.empty(); }
  std::size_t unclaimed() const noexcept { return unclaimed_; }

  void put(std::uint64_t number, T&& item) {
    items_.emplace(number, std::move(item));
    ++unclaimed_;
  }

  /// A Task gives back `item`, or its claim if that is null.
  void take_back(std::uint64_t number, T* item) noexcept {
    if (!item) return drop_claim();
    try {
      put(number, std::move(*item));
    } catch (...) {
      Scheduler::print({std::current_exception(), {}}, "an item could not be given back");
    }
  }

  void claim() noexcept { --unclaimed_; }
  void drop_claim() noexcept { ++unclaimed_; }

  void clear_unclaimed() noexcept {
    for (; unclaimed_ != 0; --unclaimed_) items_.erase(std::prev(items_.end()));
  }

  /// Passes the oldest item and its number to `take`, and removes it unless that throws.
  template <class Take>
  void take_oldest(Take take) {
    take(std::move(items_.begin()->second), items_.begin()->first);
    items_.erase(items_.begin());
    --unclaimed_;
  }

  /// A Task with `number` is being read. Calls `take` as above if it is due an item from here; `held` is then
  /// the item that it gives in exchange, if it has one.
  template <class Take>
  void confirm(std::uint64_t number, T* held, Take take) {
    if (number == end ? unclaimed() == 0 : number != claimed && items_.begin()->first > number) return;
    if (held) put(number, std::move(*held));
    take_oldest(take);
    if (number == claimed) drop_claim();
  }

 private:
  std::map<std::uint64_t, T> items_;
  std::size_t unclaimed_ = 0;
};

}  // namespace rondo::detail
