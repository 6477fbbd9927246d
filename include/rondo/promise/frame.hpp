#pragma once

#include <coroutine>
#include <rondo/promise/handle_traits.hpp>

namespace rondo::detail {

/// What the promise objects of all of rondo's coroutines share: how a frame waits and is resumed.
/// A frame is its own waiter, so an await allocates nothing. Only the microtask queue resumes it.
class Frame : public Waiter {
 public:
  RONDO_HOT static void* operator new(std::size_t size) {  // NOLINT(misc-new-delete-overloads)
    return current<Realm>("a rondo coroutine").pool.allocate(padded(size));
  }
  RONDO_HOT static void operator delete(void* block, std::size_t size) noexcept {
#ifdef RONDO_CALL_KEEPS_FRAME
    if (block == Unwindings::failed_frame) [[unlikely]]
      return free_failed(block, size);
#endif
    BlockPool::deallocate(block, padded(size));
  }

  /// Whether an await of `operand` may go straight on. Nobody could tell: the queue itself resumed this
  /// frame and is now empty, so the continuation would be the next thing to run.
  template <bool from_task>
  RONDO_HOT bool can_go_on(StateBase* operand) const noexcept {
    const Realm& realm = home();
    if (!takes_shortcuts_ || !operand || operand->key != realm.shortcut_key() || !realm.microtasks.empty())
      return false;
    return !from_task || claim(*operand);
  }

  /// Suspends until `operand` has settled.
  template <bool from_task>
  RONDO_HOT void suspend_on(StateBase* operand, Where where) {
    Realm& realm = home();
    if (takes_shortcuts_ && wake_ == Wake::directly && operand) [[likely]] {
      where_ = where;
      const std::uint32_t fulfilled_key = realm.shortcut_key();
      const std::uint32_t pending_key = fulfilled_key - 1;
      if (operand->key == fulfilled_key && (!from_task || claim(*operand))) {
        wake_ = Wake::outcome;
        source = operand;
        operand->retain();
        return realm.microtasks.push_back(*this);
      }
      if (operand->key == pending_key && operand != state_ && (!from_task || claim(*operand))) {
        wake_ = Wake::outcome;
        source = operand;
        operand->flags.handled = true;
        return realm.park(*this, *operand);
      }
    }
    suspend_with_all_checks(operand, where);
  }

  /// The same question for a bare tick.
  RONDO_HOT bool can_skip_tick() const noexcept { return home().microtasks.empty() && is_unwatched(); }

  /// Whether only other microtasks could notice that this frame skips ticks.
  RONDO_HOT bool is_unwatched() const noexcept { return takes_shortcuts_ && home().may_skip_ticks(); }

  RONDO_HOT bool is_aborted() const noexcept { return (extra_steps_ & runs_aborted) != 0; }

  /// Suspends for one tick.
  RONDO_HOT void suspend_for_tick(Where where) noexcept {
    if (!takes_shortcuts_) [[unlikely]] {
      note_suspension();
      if (is_aborted()) wake_ = Wake::abort;
    }
    suspend_for_yield(where);
  }

  /// Suspends for the tick of a `co_yield`, which an abort does not spoil: the value has been made.
  RONDO_HOT void suspend_for_yield(Where where) noexcept {
    where_ = where;
    Realm& realm = home();
    if (realm.observer) [[unlikely]]
      return queue_observed(realm);
    realm.microtasks.push_back(*this);
  }

  /// Ends an await. Throws unless its operand is fulfilled; the result keeps the operand alive.
  RONDO_HOT_THROWING Ref<StateBase> finish_await() {
    if (wake_ == Wake::directly) return {};
    if (wake_ != Wake::outcome || !source || !source->is_fulfilled()) [[unlikely]]
      std::rethrow_exception(end_in_failure());
    wake_ = Wake::directly;
    return take_source();
  }

  /// After `suspend_on`: a failure is to end the coroutine without being thrown in it.
  void propagate_failure() noexcept { extra_steps_ |= propagates; }

  /// Ends the suspended coroutine with `failure`, as if that had been thrown and not caught.
  virtual void fail(Realm& realm, Ref<Failure> failure) noexcept = 0;

  StateBase* product() noexcept final { return state_; }
  const Where* suspension_point() const noexcept final { return &where_; }
  std::uint64_t teardown_rank() const noexcept final { return rank_; }
  void abandon() noexcept final {}  // stays parked until an abort or teardown

  void notice_abort(Realm& realm) noexcept final {
    takes_shortcuts_ = false;
    extra_steps_ |= runs_aborted;
    if (!is_linked()) realm.aborted_code.note_abort_in_mid_run(*state_, realm.microtasks);
  }

  void notice_let_go() noexcept final {
    if (is_linked()) wake_ = Wake::abort;
  }

  /// The exception in flight, with the await that it came out of, if it did.
  static Ref<Failure> current_failure(Where origin) noexcept {
    Realm& realm = home();
    std::exception_ptr error = std::current_exception();
    if (realm.was_last_thrown(error)) return std::move(realm.last_thrown);
    return Failure::of(realm, std::move(error), origin);
  }

  static Realm& home() noexcept { return Realm::of(*current_scheduler); }

 protected:
  RONDO_HOT explicit Frame(Realm& realm) noexcept
      : Waiter(realm.context), rank_(++realm.last_rank & highest_rank) {}
  RONDO_HOT ~Frame() = default;

  /// Carries on from the suspension, now that nothing else is to be waited for.
  virtual void resume(Realm& realm) noexcept = 0;

  /// When the queue runs this frame, whether it must call `take_extra_steps` in place of `resume`.
  RONDO_HOT bool has_extra_steps() const noexcept { return extra_steps_ != 0; }

  BOOST_NOINLINE void take_extra_steps(Realm& realm) noexcept {
    if (extra_steps_ & subscribes) {
      extra_steps_ ^= subscribes;
      return realm.follow(*this, *take_source(), *state_);
    }
    if (extra_steps_ & requeues) {
      extra_steps_ ^= requeues;
      return realm.queue_microtask(*this);
    }
    const AbortedCode::Run run(realm.aborted_code, *state_);
    // Even if it catches the error and returns, the Tasks that it had started must not outlive its locals.
    const Unwindings::Scope unwinding(realm.unwindings, state_->flags.let_go && is_aborted());
    const bool ends_in_failure = (extra_steps_ & propagates) != 0 && !has_fulfilled_operand();
    extra_steps_ &= runs_aborted;
    if (ends_in_failure) return fail(realm, take_failure(/*is_seen=*/false));
    resume(realm);
  }

  bool has_fulfilled_operand() const noexcept {
    return wake_ == Wake::outcome && source && source->is_fulfilled();
  }

  /// Whether `co_return` has stored the coroutine's value.
  bool has_value() const noexcept { return has_value_; }
  void set_has_value(bool has_value) noexcept { has_value_ = has_value; }

  /// A generator is also resumed by `next()`, with its caller still on the stack.
  void set_resumed_by_queue(bool is_by_queue) noexcept {
    if (takes_shortcuts_ != is_by_queue) takes_shortcuts_ = is_by_queue;
  }

  /// Says where a generator that has not started waits.
  void set_suspension_point(Where where) noexcept { where_ = where; }

  // The attribute is for the same reason as `RONDO_HOT_THROWING`.
  [[gnu::no_sanitize_address]] RONDO_COLD void throw_abort() {
    wake_ = Wake::directly;
    std::rethrow_exception(abort_error());
  }

  BOOST_NOINLINE void unwind(Realm& realm, std::coroutine_handle<> handle) const noexcept {
    const Unwindings::Scope unwinding(realm.unwindings);
#ifdef RONDO_CALL_KEEPS_FRAME
    if (!takes_shortcuts_) realm.unwindings.note_failed(handle.address());  // or it has suspended
#endif
    handle.destroy();
  }

  /// The final await. Parameters outlive the body's exception, which has to let go of their Tasks too.
  struct End {
    bool await_ready() const noexcept { return !failed; }
    void await_suspend(std::coroutine_handle<> self) const noexcept { failed->unwind(home(), self); }
    static void await_resume() noexcept {}

    const Frame* failed;  // null if it has not
  };

  StateBase* state_ = nullptr;

 private:
  enum class Wake : std::uint8_t { directly, outcome, abort };  // `directly`: with no count of an operand

  /// Stands in for the handle of an operand whose value is yet to be read.
  struct KeptOperand final : Waiter {
    explicit KeptOperand(StateBase& kept) noexcept : Waiter(nullptr), operand(&kept) {}
    void run(Scheduler& /*scheduler*/) override { discard(); }
    void discard() noexcept override {
      take_source();
      BlockPool::destroy(this);
    }

    Ref<StateBase> operand;
  };

  // What the queue has to do besides resuming the frame. Node 10 wraps the operand in a promise, which takes a
  // tick to subscribe to it and another to settle.
  static constexpr std::uint8_t subscribes = 1;
  static constexpr std::uint8_t requeues = 2;
  static constexpr std::uint8_t propagates = 4;
  static constexpr std::uint8_t runs_aborted = 8;

  // A pooled block is only as aligned as its size. Unlike GCC, Clang does not pad a frame to its alignment.
  static constexpr std::size_t padded(std::size_t size) noexcept {
#ifdef BOOST_GCC
    return size;
#else
    return (size + alignof(std::max_align_t) - 1) / alignof(std::max_align_t) * alignof(std::max_align_t);
#endif
  }

#ifdef RONDO_CALL_KEEPS_FRAME
  RONDO_COLD static void free_failed(void* block, std::size_t size) noexcept {
    home().unwindings.note_failed_frame_freed();
    BlockPool::deallocate(block, padded(size));
  }
#endif

  BOOST_NOINLINE void queue_observed(Realm& realm) noexcept {
    realm.note_created(*this, where_);
    realm.queue_microtask(*this);
  }

  RONDO_HOT static bool claim(StateBase& task) noexcept {
    if (task.flags.consumed) return false;
    return task.flags.consumed = true;
  }

  RONDO_HOT void note_suspension() noexcept {
    if (is_aborted()) return;
    note_unwindings(*state_);
    takes_shortcuts_ = true;
  }

  // In `f(co_await a, co_await b)`, GCC begins the second await before it ends the first.
  void finish_earlier_await() {
    const Ref<StateBase> operand = finish_await();
    if (operand->refs == 1) home().watch(*home().pool.create<KeptOperand>(*operand), *state_);
  }

  BOOST_NOINLINE void suspend_with_all_checks(StateBase* operand, Where where) {
    if (wake_ != Wake::directly) finish_earlier_await();
    where_ = where;
    Realm& realm = check_consumable(operand, "co_await");
    if (operand == state_)
      misuse("a coroutine cannot await its own Task or Promise, as it does at ", to_text(where_).c_str());
    consume(*operand);
    note_suspension();
    realm.note_created(*this, where_);
    const bool is_let_go = state_->flags.let_go && !state_->flags.shielded;
    const bool must_throw = is_aborted() && (!operand->flags.shielded || is_let_go);
    wake_ = must_throw ? Wake::abort : Wake::outcome;
    if (realm.rules.wraps_awaited_promises && !operand->flags.skips_tick && !must_throw) {
      extra_steps_ |= subscribes | requeues;
      source = Ref(operand).leak();
      return realm.queue_microtask(*this);
    }
    realm.follow(*this, *operand, *state_);
  }

  Ref<Failure> take_failure(bool is_seen) noexcept {
    const Ref<StateBase> operand = take_source();
    const Wake wake = wake_;
    wake_ = Wake::directly;
    if (!operand) return Failure::of_abort();
    // The clean-up of what was let go has no other way to make its error known.
    const bool has_failed_to_clean_up = operand->flags.let_go && operand->is_rejected();
    if (wake == Wake::outcome || has_failed_to_clean_up)
      return operand->failure->through(home(), where_, !is_seen && operand->flags.is_task);
    if (operand->flags.is_task) operand->drop_outcome();
    return Failure::of_abort();
  }

  // Only prepares the throw: each frame that an exception crosses makes it dearer.
  BOOST_NOINLINE std::exception_ptr end_in_failure() noexcept {
    return (home().last_thrown = take_failure(/*is_seen=*/true))->error();
  }

  union {
    Where where_;  // set by each suspension, and not before
  };
  // One word, so that a new frame sets it with one store.
  Wake wake_ : 8 = Wake::directly;
  std::uint8_t extra_steps_ : 6 = 0;
  bool has_value_ : 1 = false;
  bool takes_shortcuts_ : 1 = false;  // the queue resumed it, and it has not been aborted
  std::uint64_t rank_ : 48;
};

}  // namespace rondo::detail
