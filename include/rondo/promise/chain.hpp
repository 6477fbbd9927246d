#pragma once

#include <optional>
#include <rondo/promise/adoption.hpp>

namespace rondo::detail {

/// One link of a chain: the waiter on the input and the state of the output, in one block.
/// `Step` settles the output from the settled input, and is destroyed as soon as it has.
template <bool task, class In, class Out, class Step>
class ChainLink final : public PooledState<ChainLink<task, In, Out, Step>, Out, Members::none>, public Waiter {
 public:
  template <class... Args>
  RONDO_HOT ChainLink(Realm& realm, Where where, Args&&... args)
      : PooledState<ChainLink, Out, Members::none>(realm.pending_key, task),
        Waiter(realm.context),
        where_(where),
        step_(std::forward<Args>(args)...) {
    this->producer = this;
    this->retain();
  }
  ~ChainLink() {}  // NOLINT(*-use-equals-default): the step has been destroyed

  void run(Scheduler& scheduler) override {
    Realm& realm = Realm::of(scheduler);
    if constexpr (task) {
      const AbortedCode::Run run(realm.aborted_code, *this);
      take_step(realm);
    } else {
      take_step(realm);
    }
    if constexpr (!std::is_trivially_destructible_v<Step>) {
      // For the Tasks that it has captured.
      const Unwindings::Scope unwinding(realm.unwindings, this->is_rejected() || (task && this->is_let_go()));
      std::destroy_at(std::addressof(step_));
    }
    finish();
  }

  void discard() noexcept override {
    if (this->is_pending()) this->producer = nullptr;
    take_source();
    shed();
    finish();
  }

  StateBase* product() noexcept override { return this; }

  StateBase* clean_up() noexcept override {
    return requires { Step::cleans_up; } && this->flags.aborted ? this : Waiter::clean_up();
  }

  bool notice_unwanted() noexcept override {
    if constexpr (requires { step_.notice_unwanted(); }) {
      return is_linked() && !this->flags.resolved && step_.notice_unwanted();
    }
    return false;
  }

  void shed() noexcept override {
    if (!this->flags.resolved) destroy_step();
  }

 private:
  RONDO_HOT void take_step(Realm& realm) noexcept {
    if (const auto input = take_source()) [[likely]] {
      step_(realm, static_cast<State<In>&>(*input), static_cast<State<Out>&>(*this), where_);
    } else {
      realm.pass_failure(*this, nullptr);
    }
  }

  // A link has no resolvers, which leaves their flag free to say that the step has gone.
  void destroy_step() noexcept {
    this->flags.resolved = true;
    std::destroy_at(std::addressof(step_));
  }

  RONDO_HOT void finish() noexcept {
    context.reset();
    this->release();
  }

  Where where_;
  union {
    Step step_;
  };
};

/// Attaches a link to `input`, which has passed `check_consumable`.
template <bool task, class Out, class Step, class In, class... Args>
RONDO_HOT HandleOf<task, Out> chain(Realm& realm, State<In>& input, Where where, Args&&... args) {
  auto link = realm.make<ChainLink<task, In, Out, Step>>(realm, where, std::forward<Args>(args)...);
  realm.note_created(*link, where);
  if constexpr (task) consume(input);
  realm.subscribe(*link, input);
  return make_handle<task>(std::move(link));
}

/// The base of a step that shows the value of its input to nobody.
struct OnlyPassesValueOn {
  static bool notice_unwanted() noexcept { return true; }
};

/// The step that changes nothing but, if the output is `void`, drops the value.
template <bool from_task>
struct PassOn : OnlyPassesValueOn {
  template <class In, class Out>
  void operator()(Realm& realm, State<In>& input, State<Out>& output, const Where& /*where*/) const noexcept {
    if constexpr (std::same_as<In, Out>) {
      settle_as<from_task>(realm, output, &input);
    } else if (input.is_rejected()) {
      realm.pass_failure(output, &input);
    } else {
      resolve_with_result(realm, output, [&] { return input.template take<from_task>(); });
    }
  }
};

}  // namespace rondo::detail
