#pragma once

#include <optional>
#include <rondo/promise/adoption.hpp>

namespace rondo::detail {

/// One link of a chain: the waiter on the input and the state of the output, in one block.
/// `Step` settles the output from the settled input, and is destroyed as soon as it has.
template <class In, class Out, class Step>
class ChainLink final : public PooledState<ChainLink<In, Out, Step>, Out, Remains::nothing>, public Waiter {
 public:
  template <class... Args>
  RONDO_HOT ChainLink(Realm& realm, bool is_task, Args&&... args)
      : PooledState<ChainLink, Out, Remains::nothing>(realm.pending_key, is_task),
        Waiter(realm.context),
        step_(std::forward<Args>(args)...) {
    this->producer = this;
    this->retain();
  }
  ~ChainLink() {}  // NOLINT(*-use-equals-default): `finish` has destroyed the step

  void run(Scheduler& scheduler) override {
    Realm& realm = Realm::of(scheduler);
    if (const auto input = take_source()) [[likely]] {
      step_(realm, static_cast<State<In>&>(*input), static_cast<State<Out>&>(*this));
    } else {
      realm.pass_failure(*this, nullptr);
    }
    finish();
  }

  void discard() noexcept override {
    if (this->is_pending()) this->producer = nullptr;
    take_source();
    finish();
  }

  StateBase* product() noexcept override { return this; }

 private:
  RONDO_HOT void finish() noexcept {
    std::destroy_at(std::addressof(step_));
    context.reset();
    this->release();
  }

  union {
    Step step_;
  };
};

/// Attaches a link to `input`, which has passed `check_consumable`.
template <bool task, class Out, class Step, class In, class... Args>
RONDO_HOT HandleOf<task, Out> chain(Realm& realm, State<In>& input, Where where, Args&&... args) {
  auto link = realm.make<ChainLink<In, Out, Step>>(realm, task, std::forward<Args>(args)...);
  realm.note_created(*link, where);
  if constexpr (task) consume(input);
  realm.subscribe(*link, input);
  return make_handle<task>(std::move(link));
}

/// The step that changes nothing.
template <bool from_task>
struct PassOn {
  template <class T>
  void operator()(Realm& realm, State<T>& input, State<T>& output) const noexcept {
    settle_as<from_task>(realm, output, &input);
  }
};

}  // namespace rondo::detail
