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
    BlockPool::deallocate(block, padded(size));
  }

  /// Whether an await of `operand` may go straight on. Nobody could tell: the queue itself resumed this
  /// frame and is now empty, so the continuation would be the next thing to run.
  template <bool from_task>
  RONDO_HOT bool can_go_on(StateBase* operand) const noexcept {
    const Realm& realm = home();
    if (!is_steady_ || !operand || operand->key != realm.shortcut_key || !realm.microtasks.empty())
      return false;
    return !from_task || claim(*operand);
  }

  /// Suspends until `operand` has settled.
  template <bool from_task>
  RONDO_HOT void suspend_on(StateBase* operand, Where where) {
    where_ = where;
    Realm& realm = home();
    if (is_steady_ && operand) [[likely]] {
      if (operand->key == realm.shortcut_key && (!from_task || claim(*operand))) {
        wake_ = Wake::outcome;
        source = operand;
        operand->retain();
        return realm.microtasks.push_back(*this);
      }
      if (operand->key + 1 == realm.shortcut_key && operand != state_ && (!from_task || claim(*operand))) {
        wake_ = Wake::outcome;
        source = operand;
        operand->flags.handled = true;
        return realm.park(*this, *operand);
      }
    }
    suspend_with_all_checks(operand);
  }

  /// The same question for a bare tick.
  RONDO_HOT bool can_skip_tick() const noexcept { return is_unwatched() && home().microtasks.empty(); }

  /// Whether only other microtasks could notice that this frame skips ticks.
  RONDO_HOT bool is_unwatched() const noexcept { return is_steady_ && !home().observer; }

  RONDO_HOT bool is_aborted() const noexcept { return !is_steady_ && state_->flags.aborted; }

  /// Suspends for one tick.
  RONDO_HOT void suspend_for_tick(Where where) noexcept {
    if (!is_steady_) [[unlikely]] {
      note_suspension();
      if (!is_steady_) wake_ = Wake::abort;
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
  RONDO_HOT Ref<StateBase> finish_await() {
    if (wake_ == Wake::directly) return {};
    if (wake_ != Wake::outcome || !source || !source->is_fulfilled()) [[unlikely]]
      std::rethrow_exception(end_in_failure());
    wake_ = Wake::directly;
    return take_source();
  }

  /// After `suspend_on`: a failure is to end the coroutine without being thrown in it.
  void propagate_failure() noexcept { detour_ |= propagates; }

  /// Ends the suspended coroutine with `failure`, as if that had been thrown and not caught.
  virtual void fail(Realm& realm, Ref<Failure> failure) noexcept = 0;

  StateBase* product() noexcept final { return state_; }
  void notice_abort() noexcept final { is_steady_ = false; }
  const Where* suspension_point() const noexcept final { return &where_; }
  std::uint64_t teardown_rank() const noexcept final { return birth_; }
  void abandon() noexcept final {}  // stays parked until an abort or teardown

  static Realm& home() noexcept { return Realm::of(*current_scheduler); }

 protected:
  RONDO_HOT explicit Frame(Realm& realm) noexcept
      : Waiter(realm.context), birth_(++realm.births & birth_mask) {}
  RONDO_HOT ~Frame() = default;

  /// Called when the queue runs this frame. False if it has further to wait, or is gone.
  RONDO_HOT bool is_due(Realm& realm) noexcept { return detour_ == 0 || take_detour(realm); }

  bool has_fulfilled_operand() const noexcept {
    return wake_ == Wake::outcome && source && source->is_fulfilled();
  }

  /// Whether `co_return` has stored the coroutine's value.
  bool has_value() const noexcept { return has_value_; }
  void set_has_value(bool has_value) noexcept { has_value_ = has_value; }

  /// A generator is also resumed by `next()`, with its caller still on the stack.
  void set_steady(bool is_steady) noexcept { is_steady_ = is_steady; }

  /// The exception in flight, with the await that it came out of, if it did.
  Ref<Failure> current_failure() const noexcept {
    Realm& realm = home();
    std::exception_ptr error = std::current_exception();
    if (realm.last_thrown && realm.last_thrown->error() == error) return std::move(realm.last_thrown);
    return Failure::of(realm.pool, std::move(error));
  }

  static void unwind(Realm& realm, std::coroutine_handle<> handle) noexcept {
    const bool outer = std::exchange(realm.is_unwinding_frame, true);
    handle.destroy();
    realm.is_unwinding_frame = outer;
  }

  StateBase* state_ = nullptr;

 private:
  enum class Wake : std::uint8_t { directly, outcome, abort };  // `directly`: with no count of an operand

  // What the queue has to do before it resumes the frame. Node 10 wraps the operand in a promise, which takes a
  // tick to subscribe to it and another to settle.
  static constexpr std::uint8_t subscribes = 1;
  static constexpr std::uint8_t requeues = 2;
  static constexpr std::uint8_t propagates = 4;

  static constexpr std::uint64_t birth_mask = (std::uint64_t{1} << 48) - 1;

  // A pooled block is only as aligned as its size. Unlike GCC, Clang does not pad a frame to its alignment.
  static constexpr std::size_t padded(std::size_t size) noexcept {
#ifdef BOOST_GCC
    return size;
#else
    return (size + alignof(std::max_align_t) - 1) / alignof(std::max_align_t) * alignof(std::max_align_t);
#endif
  }

  BOOST_NOINLINE void queue_observed(Realm& realm) noexcept {
    realm.note_created(*this, where_);
    realm.queue_microtask(*this);
  }

  RONDO_HOT static bool claim(StateBase& task) noexcept {
    if (task.flags.consumed) return false;
    return task.flags.consumed = true;
  }

  RONDO_HOT void note_suspension() noexcept {
    note_exceptions_in_flight(*state_);
    is_steady_ = !state_->flags.aborted;
  }

  BOOST_NOINLINE void suspend_with_all_checks(StateBase* operand) {
    Realm& realm = check_consumable(operand, "co_await");
    if (operand == state_) misuse("a coroutine cannot await its own Task or Promise");
    consume(*operand);
    note_suspension();
    realm.note_created(*this, where_);
    const bool must_throw = state_->flags.aborted && !operand->flags.shielded;
    wake_ = must_throw ? Wake::abort : Wake::outcome;
    if (realm.rules.wraps_awaited_promises && !operand->flags.seamless && !must_throw) {
      detour_ = subscribes | requeues;
      source = Ref(operand).leak();
      return realm.queue_microtask(*this);
    }
    realm.follow(*this, *operand, *state_);
  }

  BOOST_NOINLINE bool take_detour(Realm& realm) noexcept {
    if (detour_ & subscribes) {
      detour_ ^= subscribes;
      realm.follow(*this, *take_source(), *state_);
      return false;
    }
    if (detour_ & requeues) {
      detour_ ^= requeues;
      realm.queue_microtask(*this);
      return false;
    }
    detour_ = 0;
    if (has_fulfilled_operand()) return true;
    fail(realm, take_failure());
    return false;
  }

  Ref<Failure> take_failure() noexcept {
    const Ref<StateBase> operand = take_source();
    const bool is_aborted = wake_ == Wake::abort || !operand;
    wake_ = Wake::directly;
    return is_aborted ? Failure::of_abort() : operand->failure->through(home().pool, where_);
  }

  // Only prepares the throw: each frame that an exception crosses makes it dearer.
  BOOST_NOINLINE std::exception_ptr end_in_failure() noexcept {
    return (home().last_thrown = take_failure())->error();
  }

  union {
    Where where_;  // set by each suspension, and not before
  };
  // One word, so that a new frame sets it with one store.
  Wake wake_ : 8 = Wake::directly;
  std::uint8_t detour_ : 6 = 0;
  bool has_value_ : 1 = false;
  bool is_steady_ : 1 = false;  // the queue resumed it, and it has not been aborted
  std::uint64_t birth_ : 48;
};

}  // namespace rondo::detail
