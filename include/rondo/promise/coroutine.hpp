#pragma once

#include <rondo/promise/adoption.hpp>
#include <rondo/promise/awaiters.hpp>

namespace rondo::detail {

/// The promise object of a coroutine that returns a Task or a Promise.
///
/// The state is a block of its own and the coroutine flows off its end, so its locals and parameters are
/// destroyed when it finishes, however long its handles live.
class CoroutineBase : public AwaitingFrame {
 public:
  static std::suspend_never initial_suspend() noexcept { return {}; }

  // Waiters are woken here and not by co_return, so what the locals' destructors schedule comes first,
  // as it does in a JavaScript `finally` block.
  RONDO_HOT End final_suspend() noexcept {
    if (!has_value()) [[unlikely]]
      return finish_without_value();
    home().fulfil(*state_);
    state_->release();
    return {.failed = nullptr};
  }

  RONDO_COLD void unhandled_exception(Where where = Where::current()) noexcept {
    // A destructor may have thrown after co_return.
    set_has_value(false);
    if (state_->producer != this) state_->producer->discard();
    home().reject(*state_, current_failure(where));
  }

 protected:
  using AwaitingFrame::AwaitingFrame;
  RONDO_HOT ~CoroutineBase() = default;

  void discard_frame(std::coroutine_handle<> handle) noexcept {
    const auto state = Ref<StateBase>::adopt(state_);
    state->producer = nullptr;
    take_source();
    handle.destroy();
  }

  void fail_frame(Realm& realm, std::coroutine_handle<> handle, Ref<Failure> failure) noexcept {
    const auto state = Ref<StateBase>::adopt(state_);
    state->flags.shielded = true;  // a parameter's destructor may abort it, when this object has gone
    unwind(realm, handle);
    realm.reject(*state, std::move(failure));
  }

 private:
  BOOST_NOINLINE End finish_without_value() noexcept {
    const auto state = Ref<StateBase>::adopt(state_);
    try {
      if (state->is_pending() && state->producer == this)
        misuse("a coroutine that gives a value reached its end without co_return");
    } catch (...) {
      home().reject_with_caught(*state);
    }
    if (state->is_pending()) home().queue_microtask(*state->producer);  // an adoption
    return {.failed = state->is_rejected() ? this : nullptr};
  }
};

template <class T>
class Returning : public CoroutineBase {
 public:
  /// `co_return` takes a value, or a Task or Promise to adopt.
  template <class V = T>
    requires ThenableOf<V, T> || std::convertible_to<V, T>
  RONDO_HOT void return_value(V&& result) {
    if constexpr (ThenableOf<V, T>) {
      prepare_adoption(static_cast<State<T>&>(*state_), result);
    } else {
      auto& state = static_cast<State<T>&>(*state_);
      state.destroy_value();  // of an earlier co_return that a destructor's exception undid
      state.emplace(std::forward<V>(result));
      set_has_value(true);
    }
  }

 protected:
  using CoroutineBase::CoroutineBase;
  RONDO_HOT ~Returning() = default;
};

template <>
class Returning<void> : public CoroutineBase {
 public:
  RONDO_HOT void return_void() noexcept { set_has_value(true); }

 protected:
  using CoroutineBase::CoroutineBase;
  RONDO_HOT ~Returning() = default;
};

template <bool task, class T>
class Coroutine final : public Returning<T> {
 public:
  RONDO_HOT Coroutine() : Returning<T>(current<Realm>("a rondo coroutine")) {}
  RONDO_HOT ~Coroutine() = default;

  RONDO_HOT HandleOf<task, T> get_return_object() {
    Realm& realm = Frame::home();
    auto state = realm.make<BareState<T>>(realm.pending_key, task);
    state->producer = this;
    this->state_ = Ref(state).leak();
    if (realm.aborted_code.is_running()) [[unlikely]]
      realm.aborted_code.note_call(*state);
    return Access::wrap<task, T>(std::move(state));
  }

  void run(Scheduler& scheduler) override {
    if (this->has_extra_steps()) [[unlikely]]
      return this->take_extra_steps(Realm::of(scheduler));
    handle().resume();
  }
  void discard() noexcept override { this->discard_frame(handle()); }
  void fail(Realm& realm, Ref<Failure> failure) noexcept override {
    this->fail_frame(realm, handle(), std::move(failure));
  }

 private:
  void resume(Realm& /*realm*/) noexcept override { handle().resume(); }

  std::coroutine_handle<> handle() noexcept { return std::coroutine_handle<Coroutine>::from_promise(*this); }
};

}  // namespace rondo::detail
