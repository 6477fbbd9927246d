#pragma once

#include <cstdio>
#include <functional>
#include <rondo/jobs/error_report.hpp>
#include <rondo/jobs/job_queue.hpp>
#include <rondo/jobs/observer.hpp>
#include <rondo/jobs/rules.hpp>
#include <rondo/support/block_pool.hpp>
#include <rondo/support/polled.hpp>
#include <rondo/support/scope_exit.hpp>
#include <rondo/support/usage_error.hpp>

namespace rondo::detail {

/// The loop whose handler this thread is in. It is set for the length of a handler, not of a thread.
RONDO_VISIBLE inline constinit thread_local Scheduler* current_scheduler = nullptr;

using ErrorHook = std::function<void(const ErrorReport&)>;

/// The part of a loop that runs jobs: the next_tick and microtask queues, and what a job needs around it.
/// Only the thread that is in one of the loop's handlers may touch it.
class Scheduler {
 public:
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  JobQueue microtasks;
  JobQueue ticks;
  Context* context = nullptr;  // borrowed from the running job
  Observer* observer = nullptr;
  const Rules rules;
  BlockPool pool;
  ErrorHook uncaught_hook;
  bool is_in_hook = false;
  ErrorReport* fatal_report = nullptr;  // if set, takes the report of an error that ends the run

  /// Whether the queues have stopped for good, even in the middle of a drain. Any thread may ask.
  bool is_halted() const noexcept { return is_halted_.poll(); }

  LocalValues local_values() const noexcept { return context ? context->values : nullptr; }

  /// The values that code on this thread passes on to this loop: its own, or those of work that it offloaded.
  LocalValues callers_values() const noexcept {
    if (current_scheduler) return current_scheduler == this ? local_values() : nullptr;
    return offloaded_values ? *offloaded_values : nullptr;
  }

  /// Calls a callback that user code at `where` set up. If it throws, the report will say so.
  template <class F>
  RONDO_HOT void call_from(const Where& where, F&& callback) {
    try {
      std::forward<F>(callback)();
    } catch (...) {
      rethrow_from(where);
    }
  }

  /// The same, from a `catch` block. The job and its context are gone by when the loop catches the exception.
  [[noreturn]] RONDO_COLD void rethrow_from(Where where) {
    thrown_ = {std::current_exception(), {}, where, local_values()};
    throw;
  }

  RONDO_HOT void queue_microtask(Job& job) noexcept {
    microtasks.push_back(job);
    note_queued(job, Queue::microtask);
  }

  void queue_tick(Job& job) noexcept {
    ticks.push_back(job);
    note_queued(job, Queue::next_tick);
  }

  RONDO_HOT void note_created(const Job& job, Where where) const noexcept {
    if (observer) [[unlikely]]
      observer->on_created(job, where);
  }

  RONDO_HOT void note_queued(const Job& job, Queue queue) const noexcept {
    if (observer) [[unlikely]]
      observer->on_queued(job, queue);
  }

  /// Runs a callback of the loop's. What it throws is reported, outside the catch block.
  template <class F>
  RONDO_HOT void run_callback(const Job* job, Queue queue, F&& callback) {
    std::exception_ptr error;
    context = job ? job->context.get() : nullptr;
    Observer* const watching = observer;
    if (watching) [[unlikely]]
      watching->on_begin(job, queue);
    try {
      std::forward<F>(callback)();
    } catch (...) {
      error = std::current_exception();
    }
    context = nullptr;
    if (watching) [[unlikely]]
      watching->on_end();
    if (error) [[unlikely]]
      report_thrown(std::move(error));
  }

  RONDO_HOT void run_job(Job& job, Queue queue) {
    run_callback(&job, queue, [&] { job.run(*this); });
  }

  /// Runs next_tick callbacks until none is left, then microtasks until none is left, and repeats.
  void drain() {
    do {
      while (is_due(ticks)) run_job(ticks.pop_front(), Queue::next_tick);
      while (is_due(microtasks)) {
        if (observer) {
          run_job(microtasks.pop_front(), Queue::microtask);
        } else {
          run_microtasks();
        }
      }
    } while (is_due(ticks));
  }

  /// Gives an error to the hook. Without one, or if the hook throws, the error is printed or, where
  /// errors are fatal, thrown. Every queue is whole at that point, so the loop can be run again.
  RONDO_COLD void report_uncaught(ErrorReport report) {
    if (uncaught_hook) {
      report = call_hook(uncaught_hook, report);
      if (!report.error) return;
    }
    if (!fatal_report || !rules.errors_are_fatal) print(report);
    if (rules.errors_are_fatal) throw_on(report);
  }

  /// Ends the run with an error. The exception carries its type and message on, but not its place.
  [[noreturn]] RONDO_COLD void throw_on(const ErrorReport& report) const {
    if (fatal_report) *fatal_report = report;
    std::rethrow_exception(report.error);
  }

  /// Reports what the hook threw, if anything. It is called through a copy, since a hook may replace itself.
  inline ErrorReport call_hook(const ErrorHook& hook, const ErrorReport& report) noexcept;

  static void print(const ErrorReport& report, const char* headline = "unhandled error") noexcept {
    try {
      std::fputs((std::string("rondo: ") + headline + ": " + report.describe() + '\n').c_str(), stderr);
    } catch (const std::bad_alloc&) {
      std::fputs("rondo: unhandled error, and no memory to describe it\n", stderr);
    }
  }

 protected:
  explicit Scheduler(Rules profile_rules) noexcept : rules(profile_rules) {}
  ~Scheduler() = default;

  Polled<bool> is_halted_;

 private:
  RONDO_HOT bool is_due(const JobQueue& queue) const noexcept { return !queue.empty() && !is_halted(); }

  RONDO_COLD void report_thrown(std::exception_ptr error, Where where = Where::current()) {
    ErrorReport report = std::exchange(thrown_, {});
    if (report.error != error) report = {std::move(error), {}, where};
    report_uncaught(std::move(report));
  }

  // False if it was the last.
  RONDO_HOT bool run_microtask() {
    Job& job = microtasks.pop_front();
    context = job.context.get();
    job.run(*this);
    return !microtasks.empty();
  }

  // The hot loop: what run_job does, with its bookkeeping paid once for the whole run.
  void run_microtasks() {
    std::exception_ptr error;
    try {
      // A halt is rare, and looking for it after each would cost a tenth of a short microtask.
      while (run_microtask() && run_microtask() && run_microtask() && run_microtask() && !is_halted()) {
      }
    } catch (...) {
      error = std::current_exception();
    }
    context = nullptr;
    if (error) [[unlikely]]
      report_thrown(std::move(error));
  }

  ErrorReport thrown_;
};

/// Makes a context current for a scope.
class ContextScope {
 public:
  ContextScope(Scheduler& loop, Ref<Context> inner) noexcept
      : loop_(loop), inner_(std::move(inner)), outer_(std::exchange(loop.context, inner_.get())) {}
  ContextScope(Scheduler& loop, LocalValues values)
      : ContextScope(loop, Ref<Context>(values ? new NewContext(std::move(values)) : nullptr)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { loop_.context = outer_.get(); }

 private:
  struct NewContext final : Context {
    using Context::Context;

    // The loop only borrows the context from a job, which may be gone before its callback has quite returned.
    ~NewContext() override {
      if (current_scheduler && current_scheduler->context == this) current_scheduler->context = nullptr;
    }
  };

  Scheduler& loop_;
  Ref<Context> inner_;
  Ref<Context> outer_;
};

inline ErrorReport Scheduler::call_hook(const ErrorHook& hook, const ErrorReport& report) noexcept {
  try {
    const ScopeExit leave([this, was = std::exchange(is_in_hook, true)] { is_in_hook = was; });
    const ContextScope scope(*this, report.locals);
    ErrorHook{hook}(report);
    return {};
  } catch (...) {
    return {std::current_exception(), {}, report.origin, report.locals};
  }
}

/// The current loop, seen as its layer `Layer`. `caller` names the public function for the error message.
template <class Layer>
RONDO_HOT Layer& current(const char* caller) {
  if (!current_scheduler) [[unlikely]]
    misuse(caller, " needs a running loop; call it inside rondo::run() or loop.post()");
  return *static_cast<Layer*>(current_scheduler);
}

}  // namespace rondo::detail
