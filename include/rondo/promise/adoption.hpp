#pragma once

#include <rondo/promise/refunds.hpp>

namespace rondo::detail {

/// Settles `target` as `settled` was. Null means that an abort ended the wait for it.
template <bool from_task, class T>
void settle_as(Realm& realm, State<T>& target, StateBase* settled) noexcept {
  if (!settled || settled->is_rejected()) return realm.pass_failure(target, settled);
  auto& source = static_cast<State<T>&>(*settled);
  if constexpr (from_task && is_sequence_item<T>) {
    // Which item it gets stays open until the target's value is taken.
    if (source.flags.is_provisional && target.flags.is_task) {
      if (!store_or_reject(realm, target, [&] { return std::move(source.value); })) return;
      pass_reservation(realm, target, source);
      if (target.flags.reserves) {
        source.flags.taken = true;
        return realm.fulfil(target);
      }
      source.destroy_value();
      source.emplace(std::move(target.value));
      target.destroy_value();
    }
  }
  if (!store_or_reject(realm, target, [&] { return source.template take<from_task>(); })) return;
  if constexpr (from_task) pass_reservation(realm, target, source);
  realm.fulfil(target);
}

/// JavaScript's "resolve with a promise": one tick to call `then` on it, and one for that handler.
template <bool from_task, class T>
class Adoption final : public Waiter {
 public:
  Adoption(Realm& realm, State<T>& target, State<T>& operand) noexcept
      : Waiter(realm.context), target_(&target) {
    source = Ref(&operand).leak();
  }

  void run(Scheduler& scheduler) override {
    Realm& realm = Realm::of(scheduler);
    if (!std::exchange(has_subscribed_, true)) return realm.follow(*this, *take_source(), *target_);
    settle_as<from_task>(realm, *target_, take_source().get());
    BlockPool::destroy(this);
  }

  void discard() noexcept override {
    if (target_->is_pending()) target_->producer = nullptr;
    take_source();
    BlockPool::destroy(this);
  }

  StateBase* product() noexcept override { return target_.get(); }
  bool notice_unwanted() noexcept override { return true; }

 private:
  Ref<State<T>> target_;
  bool has_subscribed_ = false;
};

/// Makes an adoption of `handle` the producer of `target`. The caller queues it.
template <class T, ThenableOf<T> H>
Waiter& prepare_adoption(State<T>& target, const H& handle) {
  State<T>* const operand = Access::state(handle);
  Realm& realm = check_consumable(operand, "resolving with a promise");
  if (operand == &target) misuse("a promise cannot be resolved with itself");
  Waiter* const adoption = realm.pool.create<Adoption<is_task<H>, T>>(realm, target, *operand);
  consume(*operand);
  target.producer = adoption;
  realm.pass_earlier_abort(*adoption, target);
  return *adoption;
}

/// Resolves the pending `target` with what `produce` returns: nothing, a value, or a Task or Promise.
/// What it throws becomes the rejection.
template <class T, class Produce>
RONDO_HOT void resolve_with_result(Realm& realm, State<T>& target, Produce&& produce,
                                   const Where& origin = Where::current()) noexcept {
  using Result = std::invoke_result_t<Produce>;
  try {
    if constexpr (Thenable<Result>) {
      if constexpr (ThenableOf<Result, T>) {
        return realm.queue_microtask(prepare_adoption(target, produce()));
      } else {
        static_assert(std::is_void_v<T>);  // the value is not wanted, but the wait for it is
        return realm.queue_microtask(prepare_adoption(target, produce().then([] {})));
      }
    } else if constexpr (std::is_void_v<T>) {
      static_cast<void>(produce());
    } else {
      target.emplace(produce());
    }
  } catch (...) {
    return realm.reject_with_caught(target, origin);
  }
  realm.fulfil(target);
}

}  // namespace rondo::detail
