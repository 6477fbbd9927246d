#pragma once

#include <list>
#include <memory>
#include <rondo/concurrency/channel.hpp>
#include <rondo/promise/conservation.hpp>

// Written on rondo's public names alone, as are watch.hpp and single_flight.hpp.

namespace rondo {

/// A subscriber of a `Broadcast` fell behind, and its oldest items made way for newer ones.
class RONDO_VISIBLE LaggedError : public std::runtime_error {
 public:
  explicit LaggedError(std::uint64_t count)
      : std::runtime_error("the subscriber fell behind, and missed " + std::to_string(count) + " items"),
        count_(count) {}

  /// How many items it missed.
  std::uint64_t count() const noexcept { return count_; }

 private:
  std::uint64_t count_;
};

/// Gives each subscriber a copy of every item that is sent after it subscribed. Sending never waits.
/// Destroying it closes it. Thread safety: one loop only.
template <std::copy_constructible T>
class Broadcast {
  struct Inbox {
    explicit Inbox(std::size_t capacity) : items(capacity) {}

    Channel<T> items;
    std::uint64_t missed = 0;
  };
  using Inboxes = std::list<Inbox>;

 public:
  /// One subscription, which ends when this is destroyed. It may outlive the `Broadcast`. Move-only.
  class Subscriber {
   public:
    Subscriber() = default;
    Subscriber(Subscriber&&) noexcept = default;
    Subscriber& operator=(Subscriber&&) noexcept = default;

    /// Gives the next item, or `nullopt` once the broadcast is closed and none is left. After falling behind,
    /// it fails once with `LaggedError`, and then goes on with the oldest item that was kept.
    [[nodiscard]] Task<std::optional<T>> receive() {
      if (!inbox_) throw UsageError("receive() was used on an empty Subscriber: it was moved from");
      return unless_aborted([inbox = inbox_] { return next_from(inbox); });
    }

   private:
    friend Broadcast;
    explicit Subscriber(std::shared_ptr<Inbox> inbox) noexcept : inbox_(std::move(inbox)) {}

    static Task<std::optional<T>> next_from(const std::shared_ptr<Inbox>& inbox) {
      const std::uint64_t missed = inbox->missed;
      if (missed == 0) return inbox->items.receive();
      auto lagged = reserve_error<std::optional<T>>(LaggedError(missed), [weak = std::weak_ptr(inbox), missed] {
        if (const auto alive = weak.lock()) alive->missed += missed;
      });
      inbox->missed = 0;
      return lagged;
    }

    std::shared_ptr<Inbox> inbox_;
  };

  Broadcast() = default;
  Broadcast(const Broadcast&) = delete;
  Broadcast& operator=(const Broadcast&) = delete;
  ~Broadcast() { close(); }

  /// A subscriber that keeps up to `capacity` items which it has not yet received.
  [[nodiscard]] Subscriber subscribe(std::size_t capacity) {
    if (capacity == 0) throw UsageError("subscribe() needs a capacity of at least 1");
    const auto place = inboxes_->emplace(inboxes_->end(), capacity);
    if (is_closed_) place->items.close();
    const auto unsubscribe = [inboxes = inboxes_, place](Inbox* /*inbox*/) {
      Inboxes leaving;  // the items' destructors may use the list
      leaving.splice(leaving.end(), *inboxes, place);
    };
    return Subscriber(std::shared_ptr<Inbox>(&*place, unsubscribe));
  }

  /// Throws `ClosedError` after `close`.
  void send(const T& item) {
    if (is_closed_) throw ClosedError("the broadcast is closed");
    std::list<std::optional<T>> evicted;  // kept to the end, since an item may own a subscriber
    for (Inbox& inbox : *inboxes_) {
      while (!inbox.items.try_send(item)) {
        evicted.push_back(inbox.items.try_receive());
        ++inbox.missed;
      }
    }
  }

  /// Refuses further sends. Subscribers still receive what they have kept.
  void close() {
    if (std::exchange(is_closed_, true)) return;
    for (Inbox& inbox : *inboxes_) inbox.items.close();
  }

  bool is_closed() const noexcept { return is_closed_; }
  std::size_t subscriber_count() const noexcept { return inboxes_->size(); }

 private:
  std::shared_ptr<Inboxes> inboxes_ = std::make_shared<Inboxes>();
  bool is_closed_ = false;
};

}  // namespace rondo
