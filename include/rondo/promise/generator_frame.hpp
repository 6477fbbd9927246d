#pragma once

#include <rondo/promise/awaiters.hpp>
#include <rondo/promise/generator_core.hpp>

namespace rondo {
template <std::move_constructible T>
class AsyncGenerator;
}  // namespace rondo

namespace rondo::detail {

/// The promise object of a coroutine that returns an `AsyncGenerator<T>`.
template <class T>
class GeneratorFrame final : public AwaitingFrame, private Resumable {
  struct Start : std::suspend_always {
    explicit Start(GeneratorFrame& owner) noexcept : frame(owner) {}
    void await_resume() const noexcept { frame.has_started_ = true; }
    GeneratorFrame& frame;
  };

  struct YieldValue : std::suspend_always {
    explicit YieldValue(GeneratorFrame& owner) noexcept : frame(owner) {}
    RONDO_HOT void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) noexcept {
      frame.is_yielding_value_ = true;
      frame.suspend_for_yield(where);
    }
    RONDO_HOT_THROWING void await_resume() const { frame.finish_yield(); }
    GeneratorFrame& frame;
  };

  template <bool from_task>
  struct YieldHandle : std::suspend_always {
    YieldHandle(GeneratorFrame& owner, State<T>* yielded) noexcept : frame(owner), operand(yielded) {}
    void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) {
      frame.template suspend_on<from_task>(operand, where);
      frame.take_yielded_ = [](GeneratorFrame& self) {
        if (!self.has_fulfilled_operand()) return false;
        self.core().store(static_cast<State<T>&>(*self.finish_await()).template take<from_task>());
        return true;
      };
    }
    void await_resume() {
      frame.was_told_to_end_ = frame.is_aborted();
      frame.finish_await();
      frame.finish_yield();
    }
    GeneratorFrame& frame;
    State<T>* operand;
  };

 public:
  GeneratorFrame() : AwaitingFrame(current<Realm>("a rondo coroutine")) { home().generators.push_back(*this); }
  ~GeneratorFrame() { Resumable::unlink(); }

  AsyncGenerator<T> get_return_object(Where where = Where::current()) {
    auto core = home().template make<GeneratorCore<T>>(home(), *this);
    state_ = Ref(core).leak();
    set_suspension_point(where);
    return AsyncGenerator<T>(std::move(core));
  }
  Start initial_suspend() noexcept { return Start(*this); }
  static void return_void() noexcept {}
  void unhandled_exception(Where where = Where::current()) noexcept { failure_ = current_failure(where); }

  End final_suspend() noexcept {
    const End end{.failed = failure_ ? this : nullptr};
    core().on_finished(home(), std::move(failure_));
    return end;
  }

  /// `co_yield` takes a value, or a Task or Promise to await first.
  template <class V = T>
    requires ThenableOf<V, T> || std::convertible_to<V, T>
  RONDO_HOT auto yield_value(V&& yielded) {
    if constexpr (ThenableOf<V, T>) {
      return YieldHandle<is_task<V>>(*this, Access::state(yielded));
    } else {
      core().store(std::forward<V>(yielded));
      return YieldValue(*this);
    }
  }

  RONDO_HOT void resume_for_request(Realm& realm, bool is_in_own_microtask) noexcept {
    set_resumed_by_queue(is_in_own_microtask);
    if (realm.context == context.get()) [[likely]]
      return handle().resume();
    const ContextScope scope(realm, context);
    handle().resume();
  }

  RONDO_HOT bool withdraw_yield(Realm& realm) noexcept {
    if (!is_yielding_value_ || !realm.microtasks.holds_only(*this)) return false;
    realm.microtasks.pop_front();
    is_yielding_value_ = false;
    return true;
  }

  void run(Scheduler& scheduler) noexcept override {
    if (has_extra_steps()) [[unlikely]]
      return take_extra_steps(Realm::of(scheduler));
    resume(Realm::of(scheduler));
  }

  void discard() noexcept override {
    take_source();
    core().discard();
  }

  void fail(Realm& realm, Ref<Failure> failure) noexcept override {
    GeneratorCore<T>& generator = core();
    generator.forget_frame();
    unwind(realm, handle());
    generator.on_finished(realm, std::move(failure));
  }

  StateBase* awaited_as() noexcept override { return core().active_or_self(); }

  std::coroutine_handle<> handle() noexcept {
    return std::coroutine_handle<GeneratorFrame>::from_promise(*this);
  }

 private:
  GeneratorCore<T>& core() const noexcept { return static_cast<GeneratorCore<T>&>(*state_); }

  void queue_if_idle(Realm& realm) noexcept override { core().queue_if_idle(realm); }

  RONDO_HOT_THROWING void finish_yield() {
    if (!is_aborted()) [[likely]]
      return;
    was_told_to_end_ = true;
    throw_abort();
  }

  void resume(Realm& realm) noexcept override {
    const bool is_at_yield = is_yielding_value_ || take_yielded_;
    bool has_yielded = std::exchange(is_yielding_value_, false);
    try {
      if (take_yielded_) has_yielded = std::exchange(take_yielded_, nullptr)(*this);
    } catch (...) {
      return fail(realm, current_failure(*suspension_point()));
    }
    if (!is_aborted()) [[likely]]
      return has_yielded ? core().complete_yield(realm) : handle().resume();
    if (!has_started_ || (is_at_yield && was_told_to_end_)) {
      take_source();
      return fail(realm, Failure::of_abort());
    }
    // The await that an abort found in progress had a real outcome, and this item was made of it.
    const bool still_delivers = has_yielded && core().has_item_for_request() && !state_->flags.let_go;
    if (still_delivers) return core().complete_yield(realm);
    handle().resume();
  }

  bool (*take_yielded_)(GeneratorFrame&) = nullptr;  // false if the yielded promise failed
  Ref<Failure> failure_;
  bool is_yielding_value_ = false;
  bool has_started_ = false;
  bool was_told_to_end_ = false;  // a `co_yield` has thrown `AbortError`
};

}  // namespace rondo::detail
