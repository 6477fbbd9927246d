#pragma once

#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// Fails a pending Task because what it waits for is gone. Outside the Task's loop nothing can be resumed,
/// so there it is left pending.
inline void fail_as_closed(StateBase& state, const char* message) noexcept {
  Realm* const realm = Realm::if_home_of(state);
  if (!realm || !state.is_pending()) return;
  try {
    realm->reject(state, std::make_exception_ptr(ClosedError(message)));
  } catch (const std::bad_alloc&) {
    realm->reject_with_caught(state);
  }
}

/// Tasks of `T` that wait their turn, first come first served, each with a `Payload`.
/// Aborting one takes it out of the line.
template <class T, class Payload = std::monostate>
class WaitList {
 public:
  class Wait final : public PooledState<Wait, T>, public Link {
   public:
    template <class... Args>
    explicit Wait(Realm& realm, Args&&... args)
        : PooledState<Wait, T>(realm.pending_key, true), payload(std::forward<Args>(args)...) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      if (this->is_linked()) {  // unless the list was destroyed outside the loop
        this->unlink();
        this->release();
      }
      return StateBase::on_abort(realm);
    }

    [[no_unique_address]] Payload payload;
  };

  bool empty() const noexcept { return waits_.empty(); }
  Wait& front() const noexcept { return waits_.front(); }
  Ref<Wait> pop_front() noexcept { return Ref<Wait>::adopt(waits_.pop_front()); }

  template <class... Args>
  Task<T> push_back(Realm& realm, Args&&... payload) {
    auto wait = realm.make<Wait>(realm, std::forward<Args>(payload)...);
    waits_.push_back(*Ref(wait).leak());
    return make_handle<true>(std::move(wait));
  }

  void fail_all(const char* message) noexcept {
    while (const Ref<Wait> wait = pop_front()) fail_as_closed(*wait, message);
  }

 private:
  List<Wait> waits_;
};

}  // namespace rondo::detail
