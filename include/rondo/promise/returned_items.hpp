#pragma once

#include <cstdint>
#include <map>
#include <rondo/jobs/scheduler.hpp>
#include <set>

namespace rondo::detail {

/// The items of a sequence that were handed out and came back, by their numbers in the sequence.
///
/// A Task only *claims* one of them. At the moment when its value is taken, it picks the oldest that is not due
/// to an earlier claim; a Task that holds an item swaps it then for that one, if it is older. So items go to
/// Tasks in the order of the calls, whichever Tasks give theirs back.
template <class T>
class ReturnedItems {
 public:
  /// In place of an item's number: the Task holds the end of the sequence.
  static constexpr std::uint64_t end = ~std::uint64_t{0} >> 1;

  static bool is_claim(std::uint64_t number) noexcept { return number > end; }

  bool empty() const noexcept { return items_.empty(); }
  std::size_t unclaimed() const noexcept { return unclaimed_; }

  void put(std::uint64_t number, T&& item) {
    items_.emplace(number, std::move(item));
    ++unclaimed_;
  }

  /// A Task gives back `item`, or its claim if that is null.
  void take_back(std::uint64_t number, T* item) noexcept {
    if (!item) return drop_claim(number);
    try {
      put(number, std::move(*item));
    } catch (...) {
      Scheduler::print({std::current_exception(), {}}, "an item could not be given back");
    }
  }

  /// Returns what stands for the claim. `turn` is the number that a new item would have had.
  std::uint64_t claim(std::uint64_t turn) noexcept {
    --unclaimed_;
    try {
      turns_.insert(turn);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a later Task may get its item first
    }
    return turn | ~end;
  }

  void drop_claim(std::uint64_t claim) noexcept {
    turns_.erase(claim & end);
    ++unclaimed_;
  }

  void clear_unclaimed() noexcept {
    for (; unclaimed_ != 0; --unclaimed_) items_.erase(std::prev(items_.end()));
  }

  /// Passes the oldest unclaimed item and its number to `take`, and removes it unless that throws.
  template <class Take>
  void take_unclaimed(Take take) {
    hand_over(due_at(end), take);
  }

  /// A Task with `number` is being read. Calls `take` as above if it is due an item from here; `held` is then
  /// the item that it gives in exchange, if it has one.
  template <class Take>
  void confirm(std::uint64_t number, T* held, Take take) {
    const auto due = due_at(number & end);
    if (due == items_.end() || due->first > number || (number == end && unclaimed_ == 0)) return;
    if (held) put(number, std::move(*held));
    hand_over(due, take);
    if (is_claim(number)) drop_claim(number);
  }

 private:
  using Items = std::map<std::uint64_t, T>;

  typename Items::iterator due_at(std::uint64_t turn) noexcept {
    const auto later = turns_.lower_bound(turn);
    if (later == turns_.end() && unclaimed_ == 0 && turns_.size() == items_.size()) return items_.end();
    return std::next(items_.begin(), std::distance(turns_.begin(), later));
  }

  template <class Take>
  void hand_over(typename Items::iterator item, Take& take) {
    take(std::move(item->second), item->first);
    items_.erase(item);
    --unclaimed_;
  }

  Items items_;
  std::set<std::uint64_t> turns_;  // of the claims
  std::size_t unclaimed_ = 0;
};

}  // namespace rondo::detail
