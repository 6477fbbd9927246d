#pragma once

#include <cstdint>
#include <rondo/jobs/job_queue.hpp>
#include <rondo/promise/failure.hpp>
#include <utility>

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

  bool is_queued() const noexcept { return JobQueue::is_queued(*this); }
  bool is_parked() const noexcept { return is_linked() && !is_queued(); }

  /// The state that this waiter is to settle, if any.
  virtual StateBase* product() noexcept { return nullptr; }

  /// The state through which others wait for it. For a generator, that is the request that it works on.
  virtual StateBase* awaited_as() noexcept { return product(); }

  /// The source was destroyed unsettled. `source` is null by now, and the waiter is still parked.
  virtual void abandon() noexcept {
    unlink();
    discard();
  }

  /// The product has just been aborted, or let go.
  virtual void notice_abort(Realm& /*realm*/) noexcept {}
  virtual void notice_let_go() noexcept {}
  /// Nobody will get the product's value. True if so nobody will get the source's.
  virtual bool notice_unwanted() noexcept { return false; }

  /// The clean-up that it stands for, if any, for a shutdown to wait for.
  inline virtual StateBase* clean_up() noexcept;

  /// Whether it only keeps the closure of its source's coroutine alive, and so goes before any other microtask.
  virtual bool is_keeper() const noexcept { return false; }

  /// Teardown is about to destroy the frames: a waiter that is none destroys what it has of the user's.
  virtual void shed() noexcept {}

  /// For a coroutine, the await at which it is suspended.
  virtual const Where* suspension_point() const noexcept { return nullptr; }

  inline bool is_let_go() noexcept override;
  Waiter* as_waiter() noexcept final { return this; }

  StateBase* source = nullptr;

 protected:
  RONDO_HOT ~Waiter() = default;

  /// Leaves the ring, and returns the source that it waited for, which is not counted.
  inline StateBase* unpark() noexcept;

  /// Takes over the count that a queued waiter holds. Null means that an abort ended the wait.
  Ref<StateBase> take_source() noexcept { return Ref<StateBase>::adopt(std::exchange(source, nullptr)); }

  friend class Realm;
};

/// Says that part of a state's value was reserved by `source`, and how to move it back there.
struct Refund {
  Refund* next;
  Ref<StateBase> source;
  std::size_t index;
  StateBase* origin;  // if the value is one reserved item and no more, the state that reserved it
  void (*restore)(StateBase& holder, StateBase& source, std::size_t index);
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

  /// Whether this pending state is a Task, or was one until `share()`.
  bool began_as_task() const noexcept { return flags.is_task || flags.taken; }

  /// Whether the coroutine or handler that is to settle it is on the stack.
  bool is_being_produced() const noexcept {
    return is_pending() && !flags.counts_resolvers && producer && !producer->is_linked();
  }

  /// If its value is one reserved item and no more, the state that reserved it.
  StateBase* origin_of_item() noexcept {
    if (!is_fulfilled() || !flags.reserves) return nullptr;
    return refunds ? refunds->origin : this;
  }

  /// Whether `matches` holds for a state that waits for this Task, directly or not.
  template <class Matches>
  bool is_awaited_by(Matches matches) const {
    const StateBase* lagging = this;  // which the walk meets again if Tasks await each other in a ring
    bool moves = false;
    for (const StateBase* state = consumer(); state && state != lagging; state = state->consumer()) {
      if (matches(*state)) return true;
      if (std::exchange(moves, !moves)) lagging = lagging->consumer();
    }
    return false;
  }

  void set_skips_tick() noexcept { flags.skips_tick = flags.wakes_unusually = true; }

  void retain() noexcept { ++refs; }
  RONDO_HOT void release() noexcept {
    if (--refs == 0) on_unreferenced();
  }

  /// Stops whatever is to settle this state, and returns the next state to abort, if any.
  /// Defined with `Realm`.
  virtual StateBase* on_abort(Realm& realm) noexcept;

  /// Follows `on_abort` if the state is let go and still pending. Queues what has to run for it to end, and
  /// returns the next state to let go, if any. Defined with `Realm`.
  virtual StateBase* on_let_go(Realm& realm) noexcept;

  /// The pending state will still be waited for, but its value dropped. Gives back what has been reserved for
  /// that, and returns the next state of which the same is true, if any.
  virtual StateBase* on_unwanted(Realm& /*realm*/) noexcept {
    return producer && !flags.counts_resolvers && producer->notice_unwanted() ? producer->source : nullptr;
  }

  /// A reserved item is about to be taken. If an earlier one has gone back meanwhile, this swaps the two.
  virtual void confirm_value() {}

  /// The states that have died inside another's destructor, and are yet to be destroyed.
  struct Burial {
    StateBase* dead;
    bool is_under_way;
  };
  static inline constinit thread_local Burial burial{};

  /// Nobody will take this settled Task's outcome: what it reserved goes back, and its value is destroyed.
  /// In a loop, since a reserved item may have passed through any number of states.
  BOOST_NOINLINE void drop_outcome() noexcept {
    if (flags.taken) return;
    StateBase* refunded = nullptr;
    drop_own_outcome(refunded);
    while (refunded) {
      Ref<StateBase>::adopt(std::exchange(refunded, refunded->next_settled))->drop_own_outcome(refunded);
    }
  }

  union {
    Waiter* last_waiter = nullptr;  // while pending
    StateBase* next_settled;        // afterwards: a link for the rejection tracker, refunds or burial
  };
  union {
    Waiter* producer = nullptr;  // while pending: the waiter that an abort goes through
    std::size_t resolvers;       // or, with `counts_resolvers`, how many could still settle it
    StateBase* next_pending;     // a link for burial
    Failure* failure;            // once rejected
    Refund* refunds;             // once fulfilled, with `reserves`
  };
  std::uint32_t refs = 1;
  std::uint32_t key;  // the loop's number and the status, so that one comparison checks both

  struct Flags {
    bool is_task : 1;
    bool owned : 1;           // a Task's handle, or whatever consumed it, answers for its failure
    bool taken : 1;           // a Task's value has been moved out, or dropped
    bool has_value : 1;       // kept only for values with a destructor
    bool reserves : 1;        // its value goes back to where it came from, unless it is taken
    bool is_provisional : 1;  // `confirm_value` has yet to be called
    bool resolved : 1;        // the resolvers have been used
    bool counts_resolvers : 1;
    bool handled : 1;
    bool reported : 1;  // as an unhandled rejection
    bool aborted : 1;
    bool aborted_by_handle : 1;
    bool let_go : 1;  // nobody gets its value; unless it is shielded, it ends at once
    bool shielded : 1;
    bool skips_tick : 1;       // its waiter continues with no tick, as if the two were one function
    bool wakes_unusually : 1;  // with `let_go`, `skips_tick` or a keeper, so that the others take one test
    bool consumed;             // the Task was awaited, chained or joined
  } flags;

  bool is_marked : 1 = false;    // for the length of one walk over states
  bool is_unwanted : 1 = false;  // it is waited for, but its value will be dropped
  bool was_made_while_unwinding : 1 = false;
  bool yields_to_abort : 1 = false;  // it was fulfilled at its call, so an abort takes that back
  std::uint8_t spare_bits : 4 = 0;   // so that all of the byte is set with one store

 protected:
  StateBase(std::uint32_t pending_key, bool is_task) noexcept : key(pending_key), flags() {
    flags.is_task = flags.owned = is_task;
  }
  ~StateBase() = default;

  virtual void on_unreferenced() noexcept = 0;

  /// Destroys the object and frees its memory.
  virtual void dispose() noexcept = 0;

  virtual void drop_value() noexcept = 0;

  /// Returns the value to the channel, stream or generator from which this state reserved it.
  virtual void give_back() noexcept {}

  /// Whether a fulfilled state has something to give back or to free.
  bool has_reservation() const noexcept { return flags.reserves && (!flags.taken || refunds); }

  /// Destroys this state, and in a loop all that die with it, so that long chains use constant stack.
  BOOST_NOINLINE void bury() noexcept {
    burial_link() = std::exchange(burial.dead, this);
    if (std::exchange(burial.is_under_way, true)) return;
    while (StateBase* state = burial.dead) {
      burial.dead = state->burial_link();
      if (state->is_pending()) {
        state->abandon_waiters();
      } else if (state->is_rejected()) {
        state->failure->release();
      } else if (state->has_reservation()) {
        state->drop_outcome();
        state->free_refunds();
      }
      state->dispose();
    }
    burial.is_under_way = false;
  }

 private:
  const StateBase* consumer() const noexcept {
    for (Waiter* waiter = is_pending() ? last_waiter : nullptr; waiter && waiter->source == this;
         waiter = static_cast<Waiter*>(waiter->prev)) {
      if (const StateBase* state = waiter->awaited_as()) return state;
    }
    return nullptr;
  }

  StateBase*& burial_link() noexcept { return is_pending() ? next_pending : next_settled; }

  // Pushes the sources that have their values again on `refunded`, each with a count.
  void drop_own_outcome(StateBase*& refunded) noexcept {
    flags.taken = true;
    if (is_rejected()) return failure->give_back();
    if (flags.reserves) give_back();
    for (Refund* refund = flags.reserves ? refunds : nullptr; refund; refund = refund->next) {
      try {
        refund->restore(*this, *refund->source, refund->index);
        refund->source->next_settled = refunded;
        refunded = refund->source.leak();
      } catch (...) {
        Scheduler::print({std::current_exception(), {}}, "an item could not be given back");
      }
    }
    free_refunds();
    drop_value();
  }

  void free_refunds() noexcept {
    while (flags.reserves && refunds) BlockPool::destroy(std::exchange(refunds, refunds->next));
    flags.reserves = false;
  }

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

inline StateBase* Waiter::clean_up() noexcept {
  const StateBase* const state = product();
  return source && source->flags.shielded && state && state->began_as_task() ? source : nullptr;
}

inline bool Waiter::is_let_go() noexcept {
  const StateBase* const state = product();
  return state && state->flags.let_go && !state->flags.shielded;
}

}  // namespace rondo::detail
