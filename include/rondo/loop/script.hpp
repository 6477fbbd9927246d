#pragma once

#include <rondo/loop/loop_core.hpp>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// Stops the loop as soon as the script fails, as a failed top-level await ends Node.
class ScriptWatch final : public Waiter {
 public:
  ScriptWatch() noexcept : Waiter(nullptr) {}

  void run(Scheduler& scheduler) override {
    const bool has_failed = source->is_rejected() && !source->flags.aborted && source->flags.owned;
    discard();
    if (has_failed) LoopCore::of(scheduler).stop();
  }
  void discard() noexcept override {
    take_source();
    BlockPool::destroy(this);
  }
};

/// One run of a script that gives a value, a Task or a Promise.
template <class T>
class ScriptRun {
 public:
  explicit ScriptRun(LoopCore& core) noexcept : core_(core) {}
  ScriptRun(const ScriptRun&) = delete;
  ScriptRun& operator=(const ScriptRun&) = delete;

  // If an error elsewhere ends the run, the script stays as it is for the next one, and is not aborted.
  ~ScriptRun() {
    const LoopCore::Scope scope(core_);
    if (StateBase* state = Access::state(task_); state && !state->flags.consumed) disown(*state);
    Access::release(task_);
  }

  template <class Script>
  void start(Script&& script, Where where) {
    try {
      task_ =
          task_from(core_, "run()", [&] { return invoke_kept(core_, std::forward<Script>(script)); }, where);
    } catch (const std::bad_alloc&) {
      start_error_ = std::current_exception();
      return;
    }
    core_.watch(*core_.pool.template create<ScriptWatch>(), *Access::state(task_));
  }

  T result() {
    constexpr std::size_t most_lines = 50;
    const LoopCore::Scope scope(core_);
    State<T>* const state = Access::state(task_);
    if (!state) std::rethrow_exception(start_error_);
    if (state->is_pending() && !core_.is_stopping) {
      std::string tasks = core_.describe_tasks(most_lines);
      if (tasks.empty())
        tasks = "no coroutine is suspended, but the promise that the script returned is pending";
      throw UsageError("the script can never finish, since nothing is left that could resume it:\n" + tasks);
    }
    if (!state->is_pending()) consume(*state);
    const bool was_shut_down = state->is_rejected() && state->flags.aborted && state->failure->is_abort();
    if (state->is_rejected() && !was_shut_down) {
      const ErrorReport report = state->failure->report();
      if (!report.awaits.empty() && !core_.fatal_report) Scheduler::print(report, "the script failed");
      core_.throw_on(report);
    }
    if constexpr (!std::is_void_v<T>) {
      if (!state->is_fulfilled()) misuse("the loop was stopped before the script could give its value");
      return state->template take<true>();
    }
  }

 private:
  LoopCore& core_;
  Task<T> task_;
  std::exception_ptr start_error_;
};

}  // namespace rondo::detail
