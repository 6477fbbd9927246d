#pragma once

#include <rondo/concurrency/channel_receive.hpp>

namespace rondo {

/// A bounded first-in, first-out queue between the tasks of one loop, with any number at either end.
///
/// No abort loses an item: one that a `receive` got but that nobody took from its Task takes its place again.
/// Destroying the channel fails its waiters with `ClosedError`. Thread safety: one loop only.
template <std::move_constructible T>
class Channel {
 public:
  using value_type = T;

  /// With a capacity of zero, each sender waits for a receiver.
  explicit Channel(std::size_t capacity) : core_(new detail::ChannelCore<T>(capacity)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() {
    core_->held_sends.flush();
    core_->close(true);
  }

  /// Fulfilled once the channel has taken the item. Items keep the order of the calls, awaited or not.
  /// Fails with `ClosedError` after `close`. If it is aborted first, the item is not sent.
  Task<> send(T item, detail::Where where = detail::Where::current()) {
    auto& realm = detail::current<detail::Realm>("send()");
    if (!detail::must_hold(realm)) [[likely]]
      return core_->send(std::move(item), where);
    return core_->held_sends.unless_aborted(
        [core = core_, item = std::move(item), where]() mutable { return core->send(std::move(item), where); });
  }

  /// Sends `item` if that needs no waiting. Otherwise, or if the channel is closed, leaves it untouched.
  [[nodiscard]] RONDO_HOT bool try_send(T&& item) {
    core_->held_sends.flush();
    return core_->offer(item);
  }
  [[nodiscard]] bool try_send(const T& item) { return try_send(T(item)); }

  /// Gives the next item, or `nullopt` once the channel is closed and empty.
  [[nodiscard]] RONDO_HOT Task<std::optional<T>> receive() {
    return detail::Receive<T, std::index_sequence<0>, T>::start("receive()", *core_);
  }

  /// Gives the next item if one is there.
  [[nodiscard]] std::optional<T> try_receive() {
    std::optional<T> result;
    const auto take = [&](T&& item, std::uint64_t /*number*/) { result.emplace(std::move(item)); };
    core_->held_sends.flush();
    if (core_->has_item()) core_->take_item(take, [&] { core_->returned.take_unclaimed(take); });
    return result;
  }

  /// Refuses further sends. Items sent before, and those whose senders still wait, can be received.
  void close() {
    core_->held_sends.flush();
    if (!core_->receivers.empty())
      detail::Realm::home_of(&core_->receivers.front().state(), "closing a Channel");
    core_->close(false);
  }

  bool is_closed() const noexcept { return core_->is_closed; }
  std::size_t size() const noexcept { return core_->size(); }
  std::size_t capacity() const noexcept { return core_->capacity; }

 private:
  friend detail::ChannelCore<T>& core_of(Channel& channel) noexcept { return *channel.core_; }

  detail::Ref<detail::ChannelCore<T>> core_;
};

}  // namespace rondo
