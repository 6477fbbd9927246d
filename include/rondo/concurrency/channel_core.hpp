#pragma once

#include <deque>
#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/promise/returned_items.hpp>
#include <rondo/support/counted.hpp>

namespace rondo::detail {

/// A receiver's place in one channel's line. A `select` has one in each of its channels.
template <class T>
class ReceiverSlot : public Link {
 public:
  /// Takes the item and leaves every line. If that throws, nothing has changed.
  virtual void deliver(T&& item, std::uint64_t number) = 0;
  /// The same with a claim on an item that came back.
  virtual void deliver_claim(Realm& realm, std::uint64_t claim) noexcept = 0;
  /// The slot is out of `receivers` by now.
  virtual void on_closed(bool is_destroyed) noexcept = 0;
  virtual StateBase& state() noexcept = 0;

 protected:
  ~ReceiverSlot() = default;
};

/// What a `Channel` shares with the Tasks that have received from it.
/// Receivers wait only while it is open and no item does, and senders only while the buffer is full.
template <class T>
class ChannelCore final : public Counted {
 public:
  explicit ChannelCore(std::size_t most_items) : capacity(most_items) {}

  const std::size_t capacity;
  ReturnedItems<T> returned;  // they precede the buffer
  std::deque<T> buffer;
  WaitList<void, T> senders;
  List<ReceiverSlot<T>> receivers;
  List<ReceiverSlot<T>>
      late_receivers;               // once it is closed: selects that still wait, for an item that comes back
  std::uint64_t last_selected = 0;  // later for the channel that a select chose more recently
  bool is_closed = false;
  HeldCalls held_sends;

  std::size_t size() const noexcept { return returned.unclaimed() + buffer.size(); }
  bool has_item() const noexcept { return !buffer.empty() || !senders.empty() || returned.unclaimed() != 0; }

  List<ReceiverSlot<T>>& line() noexcept { return is_closed ? late_receivers : receivers; }
  std::uint64_t claim() noexcept { return returned.claim(++handed_out_); }

  /// Moves from `item` only if it can be sent without waiting.
  RONDO_HOT bool offer(T& item) {
    if (!receivers.empty()) {
      receivers.front().deliver(std::move(item), ++handed_out_);
      return true;
    }
    return offer_to_buffer(item);
  }

  Task<> send(T&& item, Where where) {
    if (is_closed) return Task<>::reject(ClosedError("the channel is closed"), where);
    Task<> sent = Task<>::resolve();  // made first, so that running out of memory sends nothing
    return offer(item) ? std::move(sent) : senders.wait(std::move(item), where);
  }

  /// Passes the next item and its number to `take`, and removes it unless that throws. If the next is one that
  /// came back, calls `take_returned` instead. There must be one.
  template <class Take, class TakeReturned>
  RONDO_HOT void take_item(Take take, TakeReturned take_returned) {
    if (!senders.empty() && size() <= capacity) admit_sender();
    if (returned.unclaimed() != 0) [[unlikely]]
      return take_returned();
    take(std::move(buffer.front()), ++handed_out_);
    buffer.pop_front();
  }

  /// An item that was received, but that nobody took from the Task, takes its place in line again.
  /// It is null for a claim.
  BOOST_NOINLINE void give_back(T* item, std::uint64_t number) noexcept {
    returned.take_back(number, item);
    // A receiver that was dropped gives the item back from inside its delivery.
    const auto& waiting = line();
    if (waiting.empty() || std::exchange(is_redelivering_, true)) return;
    at_home_of(waiting.front().state(), [&](Realm& realm) {
      while (returned.unclaimed() != 0 && !waiting.empty() && realm.owns(waiting.front().state()))
        waiting.front().deliver_claim(realm, claim());
    });
    is_redelivering_ = false;
  }

  void close(bool is_destroyed) noexcept {
    is_closed = true;
    while (ReceiverSlot<T>* receiver = receivers.pop_front()) receiver->on_closed(is_destroyed);
    if (is_destroyed) fail_all_as_closed(senders, "the channel was destroyed");
  }

 private:
  BOOST_NOINLINE bool offer_to_buffer(T& item) {
    if (is_closed || size() >= capacity || !senders.empty()) return false;
    buffer.push_back(std::move(item));
    return true;
  }

  void admit_sender() {
    senders.check_home("receiving from a Channel");
    buffer.push_back(std::move(senders.front()));
    senders.wake_one();
  }

  std::uint64_t handed_out_ = 0;
  bool is_redelivering_ = false;
};

}  // namespace rondo::detail
