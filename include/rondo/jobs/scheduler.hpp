#pragma once

#include <cstdio>
#include <functional>
#include <rondo/jobs/error_report.hpp>
#include <rondo/jobs/job.hpp>
#include <rondo/jobs/observer.hpp>
#include <rondo/jobs/rules.hpp>
#include <rondo/support/block_pool.hpp>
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
  std::vector<Where>* fatal_awaits = nullptr;  // if set, takes the awaits of an error that ends the run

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
      report_uncaught({std::move(error), {}});
  }

  RONDO_HOT void run_job(Job& job, Queue queue) {
    run_callback(&job, queue, [&] { job.run(*this); });
  }

  /// Runs next_tick callbacks until none is left, then microtasks until none is left, and repeats.
  void drain() {
    do {
      while (!ticks.empty()) run_job(ticks.pop_front(), Queue::next_tick);
      while (!microtasks.empty())
        observer ? run_job(microtasks.pop_front(), Queue::microtask) : run_microtasks();
    } while (!ticks.empty());
  }

  /// Gives an error to the hook. Without one, or if the hook throws, the error is printed or, where
  /// errors are fatal, thrown. Every queue is whole at that point, so the loop can be run again.
  RONDO_COLD void report_uncaught(ErrorReport report) {
    if (uncaught_hook) {
      report = {call_hook(uncaught_hook, report), {}};
      if (!report.error) return;
    }
    if (rules.errors_are_fatal) throw_on(std::move(report), "unhandled error");
    print(report);
  }

  /// The exception carries its type and message on, but not its awaits, so those are printed or handed over.
  [[noreturn]] RONDO_COLD void throw_on(ErrorReport report, const char* headline) const {
    if (fatal_awaits) {
      *fatal_awaits = std::move(report.awaits);
    } else if (!report.awaits.empty()) {
      print(report, headline);
    }
    std::rethrow_exception(report.error);
  }

  /// Returns what the hook threw. It is called through a copy, since a hook may replace itself.
  static std::exception_ptr call_hook(const ErrorHook& hook, const ErrorReport& report) noexcept {
    try {
      ErrorHook{hook}(report);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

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

 private:
  // The hot loop: what run_job does, with its bookkeeping paid once for the whole run.
  void run_microtasks() {
    std::exception_ptr error;
    try {
      do {
        Job& job = microtasks.pop_front();
        context = job.context.get();
        job.run(*this);
      } while (!microtasks.empty());
    } catch (...) {
      error = std::current_exception();
    }
    context = nullptr;
    if (error) [[unlikely]]
      report_uncaught({std::move(error), {}});
  }
};

/// The current loop, seen as its layer `Layer`. `caller` names the public function for the error message.
template <class Layer>
RONDO_HOT Layer& current(const char* caller) {
  if (!current_scheduler) [[unlikely]]
    misuse(caller, " needs a running loop; call it inside rondo::run() or loop.post()");
  return *static_cast<Layer*>(current_scheduler);
}

}  // namespace rondo::detail
