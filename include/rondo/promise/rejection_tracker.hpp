#pragma once

#include <rondo/jobs/scheduler.hpp>
#include <rondo/promise/state.hpp>

namespace rondo::detail {

/// Finds the rejections that nobody handles, and reports them at the moment that the profile's engine would.
class RejectionTracker {
 public:
  explicit RejectionTracker(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

  ErrorHook unhandled_hook;
  ErrorHook handled_hook;

  /// If set, gains each Task that fails while a handle still answers for it.
  std::vector<Ref<StateBase>>* held_failures = nullptr;

  bool has_reports() const noexcept { return unhandled_.newest || handled_late_.newest || batch_; }

  /// `state` is rejected, and nobody answers for it.
  void on_unhandled(StateBase& state) noexcept {
    if (!state.failure->is_quiet()) unhandled_.push(state);
  }

  /// The Task `state` is rejected, and has no consumer yet.
  void on_held(StateBase& state) noexcept {
    if (!held_failures || state.failure->is_quiet()) return;
    try {
      held_failures->emplace_back(&state);
    } catch (const std::bad_alloc&) {
      print_if_unhandled(state);
    }
  }

  /// The rejected `state` is getting a handler.
  BOOST_NOINLINE void on_handler(StateBase& state) noexcept {
    if (state.flags.handled) return;
    if (state.flags.reported) return handled_late_.push(state);
    // A loop that never leaves the microtask queue must not pile up the rejections that it handles.
    if (unhandled_.newest == &state) pop(unhandled_.newest);
  }

  /// Node: reports late handlers, then one batch of unhandled rejections, with no drain in between.
  void report_now() {
    if (!batch_) {
      batch_ = handled_late_.take_oldest_first();
      batch_is_late_ = true;
    }
    if (batch_is_late_) {
      while (batch_) report_handled(*pop(batch_));
      batch_ = without_handled(unhandled_.take_oldest_first());
      batch_is_late_ = false;
    }
    while (batch_) {
      const Ref<StateBase> state = pop(batch_);
      if (state->flags.handled && !scheduler_.rules.reports_whole_batch) continue;
      state->flags.reported = true;
      report_unhandled(*state);
    }
  }

  /// Browser: hands a job for each report to `queue`.
  template <class QueueJob>
  void report_in_tasks(QueueJob queue) {
    for (Stack* stack : {&handled_late_, &unhandled_}) {
      if (!batch_) batch_ = stack->take_oldest_first();
      while (batch_) {
        if (batch_->flags.reported || !batch_->flags.handled) {
          queue(*scheduler_.pool.create<ReportTask>(*this, *batch_));
        }
        pop(batch_);
      }
    }
  }

  /// Teardown: prints what there was no chance to report.
  void flush() noexcept {
    while (handled_late_.newest) pop(handled_late_.newest);
    while (batch_) print_if_unhandled(*pop(batch_));
    for (StateBase* rest = unhandled_.take_oldest_first(); rest;) print_if_unhandled(*pop(rest));
  }

  static void print_if_unhandled(const StateBase& state) noexcept {
    if (state.flags.handled || state.failure->is_quiet()) return;
    try {
      Scheduler::print(state.failure->report());
    } catch (const std::bad_alloc&) {
      Scheduler::print({state.failure->error(), {}});
    }
  }

 private:
  struct Stack {
    StateBase* newest = nullptr;

    void push(StateBase& state) noexcept {
      state.retain();
      state.next_settled = std::exchange(newest, &state);
    }

    StateBase* take_oldest_first() noexcept {
      StateBase* oldest = nullptr;
      while (StateBase* state = newest)
        newest = std::exchange(state->next_settled, std::exchange(oldest, state));
      return oldest;
    }
  };

  class ReportTask final : public Job {
   public:
    ReportTask(RejectionTracker& tracker, StateBase& state) noexcept
        : Job(nullptr), tracker_(tracker), state_(&state) {}

    void run(Scheduler& scheduler) override {
      const ScopeExit free([this] { BlockPool::destroy(this); });
      if (state_->flags.reported) return tracker_.report_handled(*state_);
      if (state_->flags.handled) return;
      tracker_.report_unhandled(*state_);
      scheduler.drain();  // a handler that the event's own microtasks attach is not a late one
      state_->flags.reported = true;
    }

    void discard() noexcept override {
      print_if_unhandled(*state_);
      BlockPool::destroy(this);
    }

   private:
    RejectionTracker& tracker_;
    Ref<StateBase> state_;
  };

  static Ref<StateBase> pop(StateBase*& first) noexcept {
    return Ref<StateBase>::adopt(std::exchange(first, first->next_settled));
  }

  static StateBase* without_handled(StateBase* first) noexcept {
    for (StateBase** link = &first; *link;) {
      if ((*link)->flags.handled) {
        pop(*link);
      } else {
        link = &(*link)->next_settled;
      }
    }
    return first;
  }

  void report_unhandled(const StateBase& state) {
    if (!unhandled_hook) return scheduler_.report_uncaught(state.failure->report());
    call(unhandled_hook, state);
  }

  void report_handled(const StateBase& state) {
    if (handled_hook) call(handled_hook, state);
  }

  void call(const ErrorHook& hook, const StateBase& state) {
    ErrorReport thrown = scheduler_.call_hook(hook, state.failure->report());
    if (thrown.error) scheduler_.report_uncaught(std::move(thrown));
  }

  Scheduler& scheduler_;
  Stack unhandled_;
  Stack handled_late_;
  StateBase* batch_ = nullptr;  // a member, so that a fatal report leaves the rest for the next run
  bool batch_is_late_ = false;
};

}  // namespace rondo::detail
