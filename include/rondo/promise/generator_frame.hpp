#pragma once

#include <optional>
#include <rondo/promise/awaiters.hpp>

namespace rondo {
template <std::move_constructible T>
class AsyncGenerator;
}  // namespace rondo

namespace rondo::detail {

/// A call of `next()` or `return_()`, queued until the generator gets to it.
template <class T>
class GeneratorRequest final : public PooledState<GeneratorRequest<T>, std::optional<T>, Remains::nothing>,
                               public Link {
 public:
  GeneratorRequest(Realm& realm, bool ends_generator) noexcept
      : PooledState<GeneratorRequest, std::optional<T>, Remains::nothing>(realm.pending_key, true),
        is_return(ends_generator) {}

  StateBase* on_abort(Realm& realm) noexcept override {
    if (is_return) return nullptr;
    if (this->is_linked()) {  // it has not had its turn
      this->unlink();
      this->release();
    }
    return StateBase::on_abort(realm);
  }

  const bool is_return;
};

template <class T>
class GeneratorFrame;

/// What outlives a generator's frame: its queue of requests. It is also the job for the generator's own ticks.
template <class T>
class GeneratorCore final : public Job {
  using Request = GeneratorRequest<T>;

 public:
  GeneratorCore(Realm& realm, GeneratorFrame<T>& frame) noexcept
      : Job(realm.context), loop_key(realm.pending_key), frame_(&frame) {}
  ~GeneratorCore() { destroy_frame(); }

  const std::uint32_t loop_key;

  void retain() noexcept { ++refs_; }
  void release() noexcept {
    if (--refs_ == 0) BlockPool::destroy(this);
  }

  RONDO_HOT void submit(Realm& realm, Request& request) noexcept {
    request.retain();
    if (active_) return queued_.push_back(request);
    retain();  // for as long as a request is active
    serve(realm, &request, false);
  }

  /// If the tick of a `co_yield` for `request` is all that is left to run, takes it out of the queue.
  /// The request then holds its item, but is still pending and can be submitted again.
  RONDO_HOT bool take_back_yield(Realm& realm, Request& request) noexcept {
    if (active_ != &request || !queued_.empty() || !frame_ || !frame_->withdraw_yield(realm)) return false;
    request.producer = nullptr;
    serve_next(realm, false);
    return true;
  }

  Request& active() const noexcept { return *active_; }

  /// Fulfils the active request, which holds the yielded value, and goes on to the next.
  RONDO_HOT void complete_yield(Realm& realm) noexcept {
    realm.fulfil(*active_);
    serve_next(realm, true);
  }

  /// The frame is about to be destroyed. A null `failure` means that it reached its end.
  void on_finished(Realm& realm, Ref<Failure> failure) noexcept {
    frame_ = nullptr;
    active_->producer = nullptr;
    if (failure) {
      realm.reject(*active_, std::move(failure));
      return serve_next(realm, false);
    }
    if (!realm.rules.wraps_awaited_promises) return run(realm);
    active_->flags.shielded = true;
    realm.queue_microtask(*this);
  }

  /// Ends the generator, and tells the active request so.
  void run(Scheduler& scheduler) noexcept override {
    destroy_frame();
    report_end(Realm::of(scheduler));
    serve_next(Realm::of(scheduler), false);
  }

  void discard() noexcept override {
    active_->producer = nullptr;
    destroy_frame();
    for (; active_; active_ = queued_.pop_front()) active_->release();
    release();
  }

  void forget_frame() noexcept { frame_ = nullptr; }

 private:
  void destroy_frame() noexcept {
    if (frame_) std::exchange(frame_, nullptr)->handle().destroy();
  }

  void report_end(Realm& realm) noexcept {
    active_->emplace();
    realm.fulfil(*active_);
  }

  RONDO_HOT void serve_next(Realm& realm, bool is_in_own_microtask) noexcept {
    active_->release();
    serve(realm, queued_.pop_front(), is_in_own_microtask);
  }

  RONDO_HOT void serve(Realm& realm, Request* request, bool is_in_own_microtask) noexcept {
    for (active_ = request; active_; active_ = queued_.pop_front()) {
      if (active_->is_return) return realm.queue_microtask(*this);
      if (frame_) return frame_->resume_for(realm, *active_, is_in_own_microtask);
      report_end(realm);
      active_->release();
    }
    release();
  }

  GeneratorFrame<T>* frame_;
  Request* active_ = nullptr;
  List<Request> queued_;
  std::size_t refs_ = 0;
};

/// The promise object of a coroutine that returns an `AsyncGenerator<T>`.
template <class T>
class GeneratorFrame final : public AwaitingFrame {
  struct YieldValue : std::suspend_always {
    explicit YieldValue(GeneratorFrame& owner) noexcept : frame(owner) {}
    RONDO_HOT void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) noexcept {
      frame.is_yielding_value_ = true;
      frame.suspend_for_yield(where);
    }
    GeneratorFrame& frame;
  };

  template <bool from_task>
  struct YieldHandle : std::suspend_always {
    YieldHandle(GeneratorFrame& owner, State<T>* yielded) noexcept : frame(owner), operand(yielded) {}
    void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) {
      frame.template suspend_on<from_task>(operand, where);
      frame.take_yielded_ = [](GeneratorFrame& self) {
        if (!self.has_fulfilled_operand()) return false;
        self.core_->active().emplace(static_cast<State<T>&>(*self.finish_await()).template take<from_task>());
        return true;
      };
    }
    void await_resume() { frame.finish_await(); }
    GeneratorFrame& frame;
    State<T>* operand;
  };

 public:
  GeneratorFrame() : AwaitingFrame(current<Realm>("a rondo coroutine")) {}

  AsyncGenerator<T> get_return_object() {
    core_ = home().pool.template create<GeneratorCore<T>>(home(), *this);
    return AsyncGenerator<T>(Ref(core_));
  }
  static std::suspend_always initial_suspend() noexcept { return {}; }
  static void return_void() noexcept {}
  void unhandled_exception() noexcept { failure_ = current_failure(); }

  std::suspend_never final_suspend() noexcept {
    core_->on_finished(home(), std::move(failure_));
    return {};
  }

  /// `co_yield` takes a value, or a Task or Promise to await first.
  template <class V = T>
    requires ThenableOf<V, T> || std::convertible_to<V, T>
  RONDO_HOT auto yield_value(V&& yielded) {
    if constexpr (ThenableOf<V, T>) {
      refuse_marked_operand<V>();
      return YieldHandle<is_task<V>>(*this, Access::state(yielded));
    } else {
      refuse_owning_value<V, T>();
      core_->active().emplace(std::in_place, std::forward<V>(yielded));
      return YieldValue(*this);
    }
  }

  RONDO_HOT void resume_for(Realm& realm, StateBase& request, bool is_in_own_microtask) noexcept {
    state_ = &request;
    request.producer = this;
    set_steady(is_in_own_microtask);
    if (realm.context == context.get()) return handle().resume();
    const Ref<Context> outer(std::exchange(realm.context, context.get()));
    handle().resume();
    realm.context = outer.get();
  }

  RONDO_HOT bool withdraw_yield(Realm& realm) noexcept {
    if (!is_yielding_value_ || realm.microtasks.peek() != this || next) return false;
    realm.microtasks.pop_front();
    is_yielding_value_ = false;
    return true;
  }

  void run(Scheduler& scheduler) noexcept override {
    Realm& realm = Realm::of(scheduler);
    if (!is_due(realm)) return;
    try {
      if (std::exchange(is_yielding_value_, false) ||
          (take_yielded_ && std::exchange(take_yielded_, nullptr)(*this)))
        return core_->complete_yield(realm);
    } catch (...) {
      return fail(realm, current_failure());
    }
    handle().resume();
  }

  void discard() noexcept override {
    take_source();
    core_->discard();
  }

  void fail(Realm& realm, Ref<Failure> failure) noexcept override {
    GeneratorCore<T>& core = *core_;
    core.forget_frame();
    unwind(realm, handle());
    core.on_finished(realm, std::move(failure));
  }

  std::coroutine_handle<> handle() noexcept {
    return std::coroutine_handle<GeneratorFrame>::from_promise(*this);
  }

 private:
  GeneratorCore<T>* core_ = nullptr;
  bool (*take_yielded_)(GeneratorFrame&) = nullptr;  // false if the yielded promise failed
  Ref<Failure> failure_;
  bool is_yielding_value_ = false;
};

}  // namespace rondo::detail
