#pragma once

#include <deque>
#include <map>
#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/support/counted.hpp>

namespace rondo::detail {

/// A receiver's place in one channel's line. A `select` has one in each of its channels.
template <class T>
class ReceiverSlot : public Link {
 public:
  /// Takes the item and leaves every line. If that throws, nothing has changed.
  virtual void deliver(T&& item, std::uint64_t number) = 0;
  /// The slot is out of the line by now.
  virtual void on_closed(bool is_destroyed) noexcept = 0;
  virtual StateBase& state() noexcept = 0;

 protected:
  ~ReceiverSlot() = default;
};

/// What a `Channel` shares with the Tasks that have received from it.
/// Receivers wait only while no item does, and senders only while the buffer is full.
template <class T>
class ChannelCore final : public Counted {
 public:
  explicit ChannelCore(std::size_t most_items) : capacity(most_items) {}

  const std::size_t capacity;
  std::deque<T> buffer;
  WaitList<void, T> senders;
  List<ReceiverSlot<T>> receivers;
  std::uint64_t last_served = 0;  // for a fair select
  bool is_closed = false;

  std::size_t size() const noexcept { return returned_.size() + buffer.size(); }
  bool has_item() const noexcept { return !buffer.empty() || !senders.empty() || !returned_.empty(); }

  /// Moves from `item` only if it can be sent without waiting.
  RONDO_HOT bool offer(T& item) {
    if (!receivers.empty()) {
      receivers.front().deliver(std::move(item), ++handed_out_);
      return true;
    }
    return offer_to_buffer(item);
  }

  /// Passes the next item and its number to `take`, and removes it unless that throws. There must be one.
  template <class Take>
  RONDO_HOT void take_item(Take take) {
    if (!senders.empty() && size() <= capacity) admit_sender();
    if (!returned_.empty()) [[unlikely]] {
      take(std::move(returned_.begin()->second), returned_.begin()->first);
      return static_cast<void>(returned_.erase(returned_.begin()));
    }
    take(std::move(buffer.front()), ++handed_out_);
    buffer.pop_front();
  }

  /// An item that was received, but that nobody took from the Task, takes its place in line again.
  BOOST_NOINLINE void give_back(T&& item, std::uint64_t number) noexcept {
    try {
      returned_.emplace(number, std::move(item));
      // A receiver that was dropped gives the item back from inside its delivery.
      if (std::exchange(is_redelivering_, true)) return;
      const ScopeExit done([this] { is_redelivering_ = false; });
      while (!returned_.empty() && !receivers.empty() && Realm::if_home_of(receivers.front().state())) {
        const auto next = returned_.begin();
        receivers.front().deliver(std::move(next->second), next->first);
        returned_.erase(next);
      }
    } catch (...) {
      Scheduler::print({std::current_exception(), {}});
    }
  }

  void close(bool is_destroyed) noexcept {
    is_closed = true;
    while (ReceiverSlot<T>* receiver = receivers.pop_front()) receiver->on_closed(is_destroyed);
    if (is_destroyed) senders.fail_all("the channel was destroyed");
  }

 private:
  BOOST_NOINLINE bool offer_to_buffer(T& item) {
    if (size() >= capacity || !senders.empty()) return false;
    buffer.push_back(std::move(item));
    return true;
  }

  void admit_sender() {
    Realm& realm = Realm::home_of(&senders.front(), "receiving from a Channel");
    buffer.push_back(std::move(senders.front().payload));
    realm.fulfil(*senders.pop_front());
  }

  std::multimap<std::uint64_t, T> returned_;  // by number; they precede the buffer
  std::uint64_t handed_out_ = 0;
  bool is_redelivering_ = false;
};

template <class Derived, std::size_t index, class T>
class ReceiveArm : public ReceiverSlot<T> {
 public:
  explicit ReceiveArm(ChannelCore<T>& from) noexcept : channel(&from) {}

  void deliver(T&& item, std::uint64_t number) final {
    Realm& realm = Realm::home_of(&self(), "sending on a Channel");
    self().template store<index>(std::move(item), number);
    self().finish(realm);
  }
  void on_closed(bool is_destroyed) noexcept final { self().on_arm_closed(is_destroyed); }
  StateBase& state() noexcept final { return self(); }

  const Ref<ChannelCore<T>> channel;

 protected:
  ~ReceiveArm() = default;

 private:
  Derived& self() noexcept { return static_cast<Derived&>(*this); }
};

template <class Item, class Indices, class... T>
class Receive;

/// A Task for one item from one of several channels. `Item` is `T` itself, or a variant of them.
template <class Item, std::size_t... index, class... T>
class Receive<Item, std::index_sequence<index...>, T...> final
    : public PooledState<Receive<Item, std::index_sequence<index...>, T...>, std::optional<Item>,
                         Remains::no_other_state>,
      public ReceiveArm<Receive<Item, std::index_sequence<index...>, T...>, index, T>... {
  static constexpr bool is_variant = !(sizeof...(T) == 1 && (std::same_as<Item, T> && ...));

 public:
  RONDO_HOT static Task<std::optional<Item>> start(const char* caller, ChannelCore<T>&... channels) {
    auto& realm = current<Realm>(caller);
    auto state = realm.make<Receive>(realm, channels...);
    if ((channels.has_item() || ...)) {
      state->take_ready_item(realm);
    } else if ((channels.is_closed && ...)) {
      state->emplace();
      realm.fulfil(*state);
    } else {
      state->retain();
      ((channels.is_closed ? void() : channels.receivers.push_back(state->template arm<index>())), ...);
    }
    return make_handle<true>(std::move(state));
  }

  Receive(Realm& realm, ChannelCore<T>&... channels) noexcept
      : PooledState<Receive, std::optional<Item>, Remains::no_other_state>(realm.pending_key, true),
        ReceiveArm<Receive, index, T>(channels)... {}

  ~Receive() {
    if (!this->flags.taken && this->is_fulfilled() && this->value) [[unlikely]]
      (give_back<index>(), ...);
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    if (is_in_line()) leave_lines();  // unless a channel was destroyed outside the loop
    return StateBase::on_abort(realm);
  }

  template <std::size_t from, class Value>
  void store(Value&& item, std::uint64_t number) {
    number_ = number;
    if constexpr (is_variant) {
      this->emplace(std::in_place, std::in_place_index<from>, std::forward<Value>(item));
    } else {
      this->emplace(std::in_place, std::forward<Value>(item));
    }
  }

  RONDO_HOT void finish(Realm& realm) noexcept {
    realm.fulfil(*this);
    leave_lines();
  }

  void on_arm_closed(bool is_destroyed) noexcept {
    if (!is_destroyed && is_in_line()) return;
    if (is_destroyed) {
      fail_as_closed(*this, "the channel was destroyed");
    } else if (Realm* realm = Realm::if_home_of(*this)) {
      this->emplace();
      realm->fulfil(*this);
    }
    leave_lines();
  }

 private:
  template <std::size_t which>
  auto& arm() noexcept {
    return static_cast<ReceiveArm<Receive, which, std::tuple_element_t<which, std::tuple<T...>>>&>(*this);
  }

  bool is_in_line() noexcept { return (arm<index>().is_linked() || ...); }

  void leave_lines() noexcept {
    ((arm<index>().is_linked() ? arm<index>().unlink() : void()), ...);
    this->release();
  }

  // Of the channels that have an item, the one that was served longest ago.
  void take_ready_item(Realm& realm) {
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    ((oldest = arm<index>().channel->has_item() ? std::min(oldest, arm<index>().channel->last_served) : oldest),
     ...);
    static_cast<void>((try_take<index>(realm, oldest) || ...));
    realm.fulfil(*this);
  }

  template <std::size_t from>
  RONDO_HOT bool try_take(Realm& realm, std::uint64_t last_served) {
    auto& channel = *arm<from>().channel;
    if (!channel.has_item() || channel.last_served != last_served) return false;
    channel.last_served = ++realm.births;
    channel.take_item([this](auto&& item, std::uint64_t number) {
      this->template store<from>(std::forward<decltype(item)>(item), number);
    });
    return true;
  }

  template <std::size_t from>
  void give_back() noexcept {
    if constexpr (!is_variant) {
      arm<from>().channel->give_back(std::move(*this->value), number_);
    } else if (auto* item = std::get_if<from>(&*this->value)) {
      arm<from>().channel->give_back(std::move(*item), number_);
    }
  }

  std::uint64_t number_ = 0;  // of the item, in its channel
};

}  // namespace rondo::detail
