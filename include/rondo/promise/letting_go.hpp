#pragma once

#include <rondo/promise/home.hpp>

namespace rondo::detail {

/// Ends a Task now, since nobody will wait for it and what it borrowed is about to die.
///
/// This is an abort whose microtasks do not wait for their turn. Whatever the Task queues comes behind a
/// bookmark, from where its own jobs are run at once; those of others keep their places. Each coroutine wakes
/// its awaiter as it ends, so they unwind innermost first and in constant stack.
class LettingGo {
 public:
  BOOST_NOINLINE static void run(Realm& realm, StateBase& root) noexcept {
    if (!root.is_pending() || (root.flags.shielded && !realm.is_closed())) return;
    const Realm::Spreading outer = std::exchange(realm.spreading, {});
    const StateBase::Burial outer_burial = StateBase::burial;
    if (depth() == deepest) {
      realm.mark_let_go(root);  // behind the bookmark of the destructor that called this one
    } else {
      ++depth();
      StateBase::burial = {};
      if (realm.is_closed()) {
        destroy(realm, root);
      } else {
        unwind(realm, root);
      }
      StateBase::burial = outer_burial;
      --depth();
    }
    realm.spreading = outer;
  }

 private:
  static constexpr int deepest = 128;

  static int& depth() noexcept {
    static constinit thread_local int nested_destructors = 0;
    return nested_destructors;
  }

  static void unwind(Realm& realm, StateBase& root) noexcept {
    const ContextScope keep_context(realm, Ref(realm.context));
    Ref<Failure> being_thrown = std::move(realm.last_thrown);
    Bookmark bookmark;
    realm.microtasks.push_back(bookmark);
    realm.mark_let_go(root);
    while (Job* job = realm.microtasks.after(bookmark)) {
      const bool is_let_go = job->is_let_go();
      if (is_let_go && withhold_outcome(*job)) continue;
      realm.microtasks.withdraw(*job);
      if (is_let_go) {
        realm.context = job->context.get();
        job->run(realm);
      } else {
        realm.microtasks.insert_before(bookmark, *job);
      }
    }
    realm.microtasks.withdraw(bookmark);
    realm.last_thrown = std::move(being_thrown);
  }

  // An outcome that had arrived gives way to the abort. True if there was one: destructors have run.
  static bool withhold_outcome(Job& job) noexcept {
    StateBase* const source = job.as_waiter() ? job.as_waiter()->source : nullptr;
    if (!source || !source->flags.is_task || source->is_pending() || source->flags.let_go) return false;
    source->flags.let_go = true;
    Realm::revoke(*source);
    return true;
  }

  // At teardown. A marked state is still being worked on, so its awaiters stay until teardown gets to them.
  static void destroy(Realm& realm, StateBase& root) noexcept {
    Bookmark bookmark;
    realm.microtasks.push_front(bookmark);
    realm.mark_let_go(root);
    const Unwindings::Scope unwinding(
        realm.unwindings);  // so that a frame lets go of the Tasks among its locals
    for (Job* job = nullptr; (job = &realm.microtasks.pop_front()) != &bookmark;) {
      Waiter& waiter = *job->as_waiter();
      if (waiter.source && waiter.source->flags.let_go && waiter.source->is_marked) {
        waiter.product()->is_marked = true;
        realm.microtasks.push_back(waiter);
      } else {
        waiter.discard();
      }
    }
  }
};

/// Lets go of `state`, also between runs.
inline void let_go(StateBase& state) noexcept {
  at_home_of(state, [&](Realm& realm) { LettingGo::run(realm, state); });
}

}  // namespace rondo::detail
