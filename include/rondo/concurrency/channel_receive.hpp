#pragma once

#include <algorithm>
#include <limits>
#include <rondo/concurrency/channel_core.hpp>
#include <rondo/promise/conservation.hpp>

namespace rondo::detail {

template <class Derived, std::size_t index, class T>
class ReceiveArm : public ReceiverSlot<T> {
 public:
  explicit ReceiveArm(ChannelCore<T>& from) noexcept : channel(&from) {}

  void deliver(T&& item, std::uint64_t number) final {
    Realm& realm = Realm::home_of(&self(), "sending on a Channel");
    self().template store<index>(std::move(item), number);
    self().finish(realm);
  }
  void deliver_claim(Realm& realm, std::uint64_t claim) noexcept final {
    self().store_no_item(index, claim);
    self().finish(realm);
  }
  void on_closed(bool is_destroyed) noexcept final {
    if (!is_destroyed && self().has_open_channel()) return channel->late_receivers.push_back(*this);
    self().end_wait(is_destroyed);
  }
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
                         Members::no_other_state>,
      public ReceiveArm<Receive<Item, std::index_sequence<index...>, T...>, index, T>... {
  static constexpr bool is_variant = !(sizeof...(T) == 1 && (std::same_as<Item, T> && ...));
  static constexpr std::uint64_t end = ReturnedItems<Item>::end;

 public:
  RONDO_HOT static Task<std::optional<Item>> start(const char* caller, ChannelCore<T>&... channels) {
    auto& realm = current<Realm>(caller);
    if (must_hold(realm)) [[unlikely]]
      return start_later(realm, caller, channels...);
    if ((channels.has_item() || ...) || (channels.is_closed && ...)) return start_ready(realm, channels...);
    auto state = realm.make<Receive>(realm, channels...);
    state->retain();
    (state->template join_line<index>(), ...);
    return make_handle<true>(std::move(state));
  }

  Receive(Realm& realm, ChannelCore<T>&... channels) noexcept
      : PooledState<Receive, std::optional<Item>, Members::no_other_state>(realm.pending_key, true),
        ReceiveArm<Receive, index, T>(channels)... {}

  ~Receive() {
    if (this->flags.is_provisional && ReturnedItems<Item>::is_claim(number_)) [[unlikely]]
      give_back();  // it was shared, and never read
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    if (is_in_line()) leave_lines();  // unless a channel was destroyed outside the loop
    return StateBase::on_abort(realm);
  }

  template <std::size_t from, class Value>
  RONDO_HOT void store(Value&& item, std::uint64_t number) {
    if constexpr (is_variant) {
      this->emplace(std::in_place, std::in_place_index<from>, std::forward<Value>(item));
    } else {
      this->emplace(std::in_place, std::forward<Value>(item));
    }
    // While the channel's owner and this are all that count it, no earlier item could come back.
    reserve(from, number, arm<from>().channel->use_count() > 2);
  }

  void store_no_item(std::size_t from, std::uint64_t claim_or_end) noexcept {
    this->emplace();
    reserve(from, claim_or_end, true);
  }

  RONDO_HOT void finish(Realm& realm) noexcept {
    const auto count = leave_lines();
    realm.fulfil(*this);
  }

  bool has_open_channel() noexcept { return (!arm<index>().channel->is_closed || ...); }

  void end_wait(bool is_destroyed) noexcept {
    const auto count = leave_lines();
    if (is_destroyed) return fail_as_closed(*this, "the channel was destroyed");
    at_home_of(*this, [this](Realm& realm) {
      store_no_item(0, end);
      realm.fulfil(*this);
    });
  }

 private:
  RONDO_COLD static Task<std::optional<Item>> start_later(Realm& realm, const char* caller,
                                                          ChannelCore<T>&... channels) {
    return hold(realm, [caller, ... kept = Ref(&channels)] { return start(caller, *kept...); });
  }

  BOOST_NOINLINE static Task<std::optional<Item>> start_ready(Realm& realm, ChannelCore<T>&... channels) {
    auto state = realm.make<Receive>(realm, channels...);
    if (!(channels.has_item() || ...)) {
      state->store_no_item(0, end);
    } else if constexpr (is_variant) {
      state->choose_item();
    } else {
      state->template take_item<0>();
    }
    realm.fulfil(*state);
    return make_handle<true>(std::move(state));
  }

  template <std::size_t which>
  using ItemOf = std::tuple_element_t<which, std::tuple<T...>>;

  template <std::size_t which>
  auto& arm() noexcept {
    return static_cast<ReceiveArm<Receive, which, ItemOf<which>>&>(*this);
  }

  template <std::size_t which>
  void join_line() noexcept {
    auto& channel = *arm<which>().channel;
    (sizeof...(T) == 1 ? channel.receivers : channel.line()).push_back(arm<which>());
  }

  bool is_in_line() noexcept { return (arm<index>().is_linked() || ...); }

  // Gives the count that the lines held.
  RONDO_HOT Ref<StateBase> leave_lines() noexcept {
    const auto leave = [](Link& place) {
      if (place.is_linked()) place.unlink();
    };
    (leave(arm<index>()), ...);
    return Ref<StateBase>::adopt(this);
  }

  RONDO_HOT void reserve(std::size_t from, std::uint64_t number, bool may_be_swapped) noexcept {
    if constexpr (is_variant) from_ = from;
    number_ = number;
    this->flags.reserves = true;
    if (may_be_swapped) this->flags.is_provisional = true;
  }

  // Of the channels that have an item, the one that was chosen longest ago.
  void choose_item() {
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t newest = 0;
    const auto consider = [&](const auto& channel) {
      if (channel.has_item()) oldest = std::min(oldest, channel.last_selected);
      newest = std::max(newest, channel.last_selected);
    };
    (consider(*arm<index>().channel), ...);
    static_cast<void>((try_take<index>(oldest, newest + 1) || ...));
  }

  template <std::size_t from>
  RONDO_HOT bool try_take(std::uint64_t last_selected, std::uint64_t now) {
    auto& channel = *arm<from>().channel;
    if (!channel.has_item() || channel.last_selected != last_selected) return false;
    channel.last_selected = now;
    take_item<from>();
    return true;
  }

  template <std::size_t from>
  RONDO_HOT void take_item() {
    auto& channel = *arm<from>().channel;
    channel.take_item(
        [this](ItemOf<from>&& item, std::uint64_t number) { store<from>(std::move(item), number); },
        [&] { store_no_item(from, channel.claim()); });
  }

  // Null for a claim, or at the end.
  template <std::size_t from>
  ItemOf<from>* held_item() noexcept {
    if (!this->value) return nullptr;
    if constexpr (is_variant) {
      return std::get_if<from>(&*this->value);
    } else {
      return std::addressof(*this->value);
    }
  }

  void give_back() noexcept override {
    this->flags.is_provisional = false;
    if (number_ != end) (give_back_to<index>(), ...);
  }

  template <std::size_t from>
  void give_back_to() noexcept {
    if (from == from_) arm<from>().channel->give_back(held_item<from>(), number_);
  }

  void confirm_value() override {
    (confirm_with<index>(), ...);
    this->flags.is_provisional = false;
  }

  template <std::size_t from>
  RONDO_HOT void confirm_with() {
    if (!arm<from>().channel->returned.empty()) [[unlikely]]
      swap_for_returned<from>();
  }

  template <std::size_t from>
  RONDO_COLD void swap_for_returned() {
    if (from != from_ && number_ != end) return;
    arm<from>().channel->returned.confirm(
        number_, held_item<from>(), [this](auto&& item, std::uint64_t number) {
          this->destroy_value();
          this->template store<from>(std::forward<decltype(item)>(item), number);
        });
  }

  // These two are set with the value.
  [[no_unique_address]] std::conditional_t<is_variant, std::size_t, std::integral_constant<std::size_t, 0>>
      from_;
  std::uint64_t number_;  // of the item, in its channel
};

}  // namespace rondo::detail
