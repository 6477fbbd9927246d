#pragma once

#include <cstdint>
#include <rondo/support/counted.hpp>
#include <rondo/support/list.hpp>

namespace rondo {
namespace detail {

/// An entry in an emitter's list. While an emit is at it, it stays in place and keeps its callback, so that
/// listeners can remove themselves, each other or the emitter.
class ListenerEntry : public Counted, public Link {
 public:
  ListenerEntry() noexcept { retain(); }  // the list's count, until it is removed

  bool is_active() const noexcept { return is_active_; }

  void remove() noexcept {
    is_active_ = false;
    tidy();
  }

  void pin() noexcept { ++pins_; }
  void unpin() noexcept {
    --pins_;
    tidy();
  }

 protected:
  virtual void drop_callback() noexcept = 0;

 private:
  void tidy() noexcept {
    if (is_active_ || pins_ != 0 || std::exchange(is_tidied_, true)) return;
    if (is_linked()) unlink();
    drop_callback();
    release();
  }

  std::uint32_t pins_ = 0;
  bool is_active_ = true;
  bool is_tidied_ = false;
};

}  // namespace detail

/// Removes a listener when it is destroyed. It may outlive the emitter.
class [[nodiscard]] Subscription {
 public:
  Subscription() = default;
  explicit Subscription(detail::ListenerEntry& listener) noexcept : listener_(&listener) {}
  Subscription(Subscription&&) noexcept = default;
  Subscription& operator=(Subscription other) noexcept {
    std::swap(listener_, other.listener_);
    return *this;
  }
  ~Subscription() { unsubscribe(); }

  /// Removes the listener now. It is not called again, even by an emit that is under way.
  void unsubscribe() noexcept {
    if (const auto listener = std::move(listener_)) listener->remove();
  }

  /// Leaves the listener in place for as long as the emitter lives.
  void detach() noexcept { listener_.reset(); }

  /// Whether the listener can still be called.
  bool is_active() const noexcept { return listener_ && listener_->is_active(); }

 private:
  detail::Ref<detail::ListenerEntry> listener_;
};

}  // namespace rondo
