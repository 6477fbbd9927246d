#pragma once

#include <rondo/promise/state.hpp>

namespace rondo::detail {

/// An operation that aborted code has asked for, and that has not been started.
class HeldStart : public Link {
 public:
  /// It is out of the line by now.
  virtual void start() noexcept = 0;

 protected:
  ~HeldStart() = default;
};

/// Knows when an aborted coroutine or handler is running, and holds back the operations that it asks for.
///
/// Whether such an operation is to happen shows only afterwards: an await aborts it, unless a shield came
/// between. So they wait, in the order of the calls, until that code has suspended or ended.
class AbortedCode {
 public:
  /// Covers one run of the code that settles `state`. It does nothing unless that is aborted.
  class Run {
   public:
    RONDO_HOT Run(AbortedCode& code, StateBase& state) noexcept {
      if (state.flags.aborted) [[unlikely]]
        begin(code, state);
    }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    RONDO_HOT ~Run() {
      if (code_) [[unlikely]]
        code_->go_back_to(outer_, outer_callee_);
    }

   private:
    BOOST_NOINLINE void begin(AbortedCode& code, StateBase& state) noexcept {
      code_ = &code;
      outer_ = std::exchange(code.running_, Ref(&state)).leak();
      outer_callee_ = code.callee_.leak();
    }

    AbortedCode* code_ = nullptr;
    StateBase* outer_;  // these two are counted, and set only with `code_`
    StateBase* outer_callee_;
  };

  /// Whether operations are being held back.
  RONDO_HOT bool is_running() const noexcept { return static_cast<bool>(running_); }

  /// Whether the aborted code itself is at the top of the stack, and not a coroutine that it has called.
  bool is_innermost() const noexcept { return running_ && running_->is_being_produced() && !is_in_callee(); }

  /// Whether that code has been let go, so that it must wait for nothing.
  bool is_let_go() const noexcept { return is_innermost() && running_->flags.let_go; }

  /// The aborted code has called the coroutine of `state`, directly or not.
  RONDO_COLD void note_call(StateBase& state) noexcept {
    if (!is_in_callee()) callee_ = Ref(&state);
  }

  /// The coroutine of `state` was aborted while it ran. The next microtask comes after it has suspended.
  void note_abort_in_mid_run(StateBase& state, JobQueue& microtasks) noexcept {
    if (running_ || end_of_run_.is_linked()) return;
    running_ = Ref(&state);
    microtasks.push_front(end_of_run_);
  }

  void hold(HeldStart& operation) noexcept { held_.push_back(operation); }

  /// Starts what is held. Whatever must come after those operations, such as a close, calls this first.
  RONDO_HOT void start_held() noexcept {
    if (!held_.empty()) [[unlikely]]
      start_all();
  }

 private:
  struct EndOfRun final : Job {
    explicit EndOfRun(AbortedCode& of) noexcept : Job(nullptr), code(of) {}
    void run(Scheduler& /*scheduler*/) override { discard(); }
    void discard() noexcept override { code.go_back_to(nullptr, nullptr); }

    AbortedCode& code;
  };

  bool is_in_callee() const noexcept { return callee_ && callee_->is_being_produced(); }

  BOOST_NOINLINE void go_back_to(StateBase* outer, StateBase* outer_callee) noexcept {
    const auto ended = std::exchange(running_, Ref<StateBase>::adopt(outer));
    const auto called = std::exchange(callee_, Ref<StateBase>::adopt(outer_callee));
    if (!outer) start_held();
  }

  BOOST_NOINLINE void start_all() noexcept {
    Ref<StateBase> paused = std::move(running_);
    List<HeldStart> due;  // apart, since a start may itself ask for what came before it to be started
    due.append(held_);
    while (HeldStart* operation = due.pop_front()) operation->start();
    if (paused) running_ = std::move(paused);
  }

  Ref<StateBase> running_;
  Ref<StateBase> callee_;  // the outermost that was running when one was last called
  List<HeldStart> held_;
  EndOfRun end_of_run_{*this};
};

}  // namespace rondo::detail
