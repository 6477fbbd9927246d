#pragma once

#include <optional>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// A Task that stands for another, and holds a `Guard` until that has settled. The guard can cut the inner
/// Task short with a reason, which then takes the place of its `AbortError`.
template <class T, class Guard>
class Relay final : public PooledState<Relay<T, Guard>, T>, public Waiter {
 public:
  /// `make_guard(relay)` is called only if `handle` is pending.
  template <Thenable H, class MakeGuard>
  static Task<T> start(H&& handle, const char* caller, Where where, MakeGuard make_guard) {
    Realm& realm = check_consumable(Access::state(handle), caller);
    auto relay = realm.make<Relay>(realm, where);
    if (Access::state(handle)->is_pending()) relay->guard_.emplace(make_guard(*relay));
    Task<T> task = to_task(std::forward<H>(handle), caller, where);
    relay->inner_ = Access::release(task);
    consume(*relay->inner_);
    relay->producer = Ref(relay).leak();
    realm.note_created(*relay, where);
    realm.subscribe(*relay, *relay->inner_);
    if (relay->reason_) realm.abort(*relay->inner_);
    return make_handle<true>(std::move(relay));
  }

  Relay(Realm& realm, Where where) noexcept
      : PooledState<Relay, T>(realm.pending_key, true), Waiter(realm.context), where_(where) {}

  void cut_short(std::exception_ptr reason) {
    if (this->flags.aborted) return;
    reason_ = std::move(reason);
    if (inner_) Realm::home_of(inner_.get(), "abort()").abort(*inner_);
  }

  void run(Scheduler& scheduler) override {
    Realm& realm = Realm::of(scheduler);
    const bool was_cut_short = reason_ && inner_->is_rejected() && inner_->failure->is_abort();
    if (was_cut_short && !this->flags.let_go) {
      realm.reject(*this, std::move(reason_), where_);
    } else {
      settle_as<true>(realm, *this, inner_.get());
    }
    discard();
  }

  void discard() noexcept override {
    if (this->is_pending()) this->producer = nullptr;
    take_source();
    inner_.reset();
    guard_.reset();
    context.reset();
    this->release();
  }

  StateBase* product() noexcept override { return this; }
  bool notice_unwanted() noexcept override { return true; }

 private:
  Ref<State<T>> inner_;
  std::exception_ptr reason_;
  std::optional<Guard> guard_;
  Where where_;
};

}  // namespace rondo::detail
