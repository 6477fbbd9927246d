#pragma once

#include <cstdint>
#include <memory>
#include <rondo/jobs/job.hpp>
#include <rondo/promise/failure.hpp>
#include <type_traits>
#include <variant>

namespace rondo::detail {

class Realm;
class StateBase;

/// A job that runs once a state has settled: a coroutine, a `then` link, an input of a combinator.
///
/// While its source is pending, a waiter is *parked* in one ring that the whole loop shares, next to the
/// other waiters of that source. So teardown finds every waiter, and no second list is needed. A parked
/// waiter does not keep its source alive; a queued one holds a count of it.
class Waiter : public Job {
 public:
  using Job::Job;

  /// The state that this waiter is to settle, if any.
  virtual StateBase* product() noexcept { return nullptr; }

  /// The source was destroyed unsettled. `source` is null by now, and the waiter is still parked.
  virtual void abandon() noexcept {
    unlink();
    discard();
  }

  /// The product has just been aborted.
  virtual void notice_abort() noexcept {}

  /// For a coroutine, the await at which it is suspended.
  virtual const Where* suspension_point() const noexcept { return nullptr; }

  Waiter* as_waiter() noexcept final { return this; }

  StateBase* source = nullptr;

 protected:
  RONDO_HOT ~Waiter() = default;

  /// Leaves the ring, and returns the source that it waited for, which is not counted.
  StateBase* unpark() noexcept;

  /// Takes over the count that a queued waiter holds. Null means that an abort ended the wait.
  Ref<StateBase> take_source() noexcept { return Ref<StateBase>::adopt(std::exchange(source, nullptr)); }

  friend class Realm;
};

enum class Status : std::uint8_t { pending, fulfilled, rejected };

/// All of a promise's state that does not depend on the type of its value. `Realm` changes it.
class StateBase {
 public:
  StateBase(const StateBase&) = delete;
  StateBase& operator=(const StateBase&) = delete;

  static constexpr std::uint32_t status_mask = 3;

  bool is_pending() const noexcept { return (key & status_mask) == 0; }
  bool is_fulfilled() const noexcept { return (key & static_cast<std::uint32_t>(Status::fulfilled)) != 0; }
  bool is_rejected() const noexcept { return (key & static_cast<std::uint32_t>(Status::rejected)) != 0; }

  void retain() noexcept { ++refs; }
  RONDO_HOT void release() noexcept {
    if (--refs == 0) on_unreferenced();
  }

  /// Stops whatever is to settle this state, and returns the next state to abort, if any.
  /// Defined with `Realm`.
  virtual StateBase* on_abort(Realm& realm) noexcept;

  union {
    Waiter* last_waiter = nullptr;  // while pending
    StateBase* next_settled;        // afterwards: a link for the rejection tracker or for burial
  };
  union {
    Waiter* producer = nullptr;  // while pending: the waiter that an abort goes through
    StateBase* next_pending;     // a link for burial
    Failure* failure;            // once rejected
  };
  std::uint32_t refs = 1;
  std::uint32_t key;  // the loop's number and the status, so that one comparison checks both

  struct Flags {
    bool is_task : 1;
    bool owned : 1;      // a Task's handle, or whatever consumed it, answers for its failure
    bool taken : 1;      // a Task's value has been moved out
    bool has_value : 1;  // kept only for values with a destructor
    bool resolved : 1;   // the resolvers have been used
    bool handled : 1;
    bool reported : 1;  // as an unhandled rejection
    bool aborted : 1;
    bool shielded : 1;
    bool seamless : 1;  // its waiter continues with no tick, as if the two were one function
    bool is_root : 1;   // a mark for shutdown
    bool consumed;      // the Task was awaited, chained or joined
  } flags;
  std::uint8_t unwinding = 0;  // exceptions in flight when the Task was made

 protected:
  StateBase(std::uint32_t pending_key, bool is_task) noexcept : key(pending_key), flags() {
    flags.is_task = flags.owned = is_task;
  }
  ~StateBase() = default;

  virtual void on_unreferenced() noexcept = 0;

  /// Destroys the object and frees its memory.
  virtual void dispose() noexcept = 0;

  /// Destroys this state, and in a loop all that die with it, so that long chains use constant stack.
  BOOST_NOINLINE void bury() noexcept {
    static constinit thread_local StateBase* dead = nullptr;
    static constinit thread_local bool burying = false;
    burial_link() = std::exchange(dead, this);
    if (std::exchange(burying, true)) return;
    while (StateBase* state = dead) {
      dead = state->burial_link();
      if (state->is_pending()) state->abandon_waiters();
      if (state->is_rejected()) state->failure->release();
      state->dispose();
    }
    burying = false;
  }

 private:
  StateBase*& burial_link() noexcept { return is_pending() ? next_pending : next_settled; }

  void abandon_waiters() noexcept {
    while (Waiter* waiter = last_waiter) {
      forget(*waiter);
      waiter->abandon();
    }
  }

  void forget(Waiter& waiter) noexcept {
    auto* const previous = static_cast<Waiter*>(waiter.prev);
    if (last_waiter == &waiter) last_waiter = previous->source == this ? previous : nullptr;
    waiter.source = nullptr;
  }

  friend class Waiter;
};

inline StateBase* Waiter::unpark() noexcept {
  StateBase* const state = source;
  if (state) state->forget(*this);
  unlink();
  return state;
}

/// What stands for a value of type `T` where one is needed.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
class State : public StateBase {
 public:
  using value_type = T;
  static constexpr bool has_plain_value = std::is_trivially_destructible_v<Stored<T>>;

  /// Stores the value. The state is fulfilled only when `Realm::fulfil` says so.
  template <class... Args>
  RONDO_HOT void emplace(Args&&... args) {
    std::construct_at(std::addressof(value), std::forward<Args>(args)...);
    if constexpr (!has_plain_value) flags.has_value = true;
  }

  RONDO_HOT void destroy_value() noexcept {
    if constexpr (!has_plain_value) {
      if (!flags.has_value) return;
      flags.has_value = false;
      std::destroy_at(std::addressof(value));
    }
  }

  /// The value itself for a Task, and a copy for a Promise.
  template <bool is_task>
  RONDO_HOT Stored<T> take() {
    if constexpr (is_task) {
      flags.taken = true;
      return std::move(value);
    } else {
      return value;
    }
  }

  union {
    Stored<T> value;
  };

 protected:
  State(std::uint32_t pending_key, bool is_task) noexcept : StateBase(pending_key, is_task) {}
  ~State() { destroy_value(); }
};

/// What a fulfilled state holds besides its value.
enum class Remains : std::uint8_t { nothing, no_other_state, anything };

/// The base of each final state class, which lives in the pool.
template <class Derived, class T, Remains remains = Remains::anything>
class PooledState : public State<T> {
 protected:
  using State<T>::State;
  ~PooledState() = default;

 private:
  void on_unreferenced() noexcept final {
    if (remains == Remains::anything || !State<T>::has_plain_value || !this->is_fulfilled())
      return this->bury();
    if (remains == Remains::no_other_state) return dispose();
    BlockPool::forget(static_cast<Derived*>(this));
  }
  void dispose() noexcept final { BlockPool::destroy(static_cast<Derived*>(this)); }
};

/// A state that something else settles: a coroutine or a resolver.
template <class T>
class BareState final : public PooledState<BareState<T>, T, Remains::nothing> {
 public:
  BareState(std::uint32_t pending_key, bool is_task) noexcept
      : PooledState<BareState, T, Remains::nothing>(pending_key, is_task) {}
};

}  // namespace rondo::detail
