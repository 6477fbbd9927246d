#pragma once

#include <rondo/promise/state_base.hpp>

namespace rondo::detail {

/// A place in the line of one object's held operations.
struct ObjectLink : Link {};

/// An operation that aborted code has asked for, and that has not been started.
class HeldStart : public ObjectLink {
 public:
  struct LoopLink : Link {
    HeldStart* operation;
  };

  explicit HeldStart(bool borrows_its_object) noexcept : borrows(borrows_its_object) {
    in_loop.operation = this;
  }

  /// Leaves its lines, and starts.
  virtual void start() noexcept = 0;
  virtual const StateBase& state() const noexcept = 0;

  bool is_held() const noexcept { return in_loop.is_linked(); }

  LoopLink in_loop;
  /// It does not keep what it is to work on alive, as an Asio operation does not.
  const bool borrows;

 protected:
  ~HeldStart() = default;

  void leave_lines() noexcept {
    in_loop.unlink();
    if (is_linked()) unlink();
  }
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

  /// The aborted code has called the coroutine of `state`, directly or not.
  RONDO_COLD void note_call(StateBase& state) noexcept {
    if (!is_in_callee()) callee_ = Ref(&state);
  }

  /// The coroutine of `state` was aborted while it ran. The next microtask comes after it has suspended.
  void note_abort_in_mid_run(StateBase& state, JobQueue& microtasks) noexcept {
    (running_ ? lower_on_stack_ : running_) = Ref(&state);
    if (!end_of_run_.is_linked()) microtasks.push_front(end_of_run_);
  }

  void hold(HeldStart& operation) noexcept {
    held_.push_back(operation.in_loop);
    holds_borrowers_ = holds_borrowers_ || operation.borrows;
  }

  /// Starts one operation ahead of the rest.
  BOOST_NOINLINE void start(HeldStart& operation) noexcept {
    Ref<StateBase> paused = std::move(running_);
    operation.start();
    if (paused) running_ = std::move(paused);
  }

  /// The pending Task `state` is not going to be awaited, so what it has borrowed may be about to go.
  void note_discarded(const StateBase& state) noexcept {
    if (!holds_borrowers_) return;
    const auto is_it = [&](const StateBase& other) { return &other == &state; };
    List<HeldStart::LoopLink> passed;
    while (!held_.empty()) {
      HeldStart& operation = *held_.front().operation;
      if (operation.borrows && (is_it(operation.state()) || operation.state().is_awaited_by(is_it))) {
        start(operation);
      } else {
        passed.push_back(*held_.pop_front());
      }
    }
    held_.append(passed);
  }

 private:
  struct EndOfRun final : Job {
    explicit EndOfRun(AbortedCode& of) noexcept : Job(nullptr), code(of) {}
    void run(Scheduler& /*scheduler*/) override { discard(); }
    void discard() noexcept override {
      code.lower_on_stack_.reset();
      code.go_back_to(nullptr, nullptr);
    }

    AbortedCode& code;
  };

  bool is_in_callee() const noexcept { return callee_ && callee_->is_being_produced(); }

  BOOST_NOINLINE void go_back_to(StateBase* outer, StateBase* outer_callee) noexcept {
    const auto ended = std::exchange(running_, Ref<StateBase>::adopt(outer));
    const auto called = std::exchange(callee_, Ref<StateBase>::adopt(outer_callee));
    if (outer) return;
    while (!held_.empty()) start(*held_.front().operation);
    holds_borrowers_ = false;
    if (lower_on_stack_) running_ = std::move(lower_on_stack_);
  }

  Ref<StateBase> running_;
  Ref<StateBase> callee_;          // the outermost that was running when one was last called
  Ref<StateBase> lower_on_stack_;  // aborted by the code that is running, and to go on after it
  List<HeldStart::LoopLink> held_;
  EndOfRun end_of_run_{*this};
  bool holds_borrowers_ = false;
};

}  // namespace rondo::detail
