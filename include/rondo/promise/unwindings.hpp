#pragma once

#include <map>
#include <rondo/promise/state_base.hpp>

namespace rondo::detail {

/// Tells whether a Task's handle is being destroyed by an exception, or by what counts as one. A Task that a
/// destructor starts and discards runs on, so an unwinding that was under way when it was made does not count.
class Unwindings {
 public:
  /// While one that `counts` exists, things are destroyed as if by an exception.
  class Scope {
   public:
    explicit Scope(Unwindings& of, bool counts = true) noexcept : of_(of), outer_(of.scopes_) {
      if (counts) ++of.scopes_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { of_.scopes_ = outer_; }

   private:
    Unwindings& of_;
    int outer_;
  };

  RONDO_HOT bool is_any_under_way() const noexcept { return (exceptions_in_flight() | scopes_) != 0; }

  /// `task` has been made during one, which is over by the next of `microtasks`: null at teardown.
  RONDO_COLD void note_new(StateBase& task, JobQueue* microtasks) noexcept {
    task.was_made_while_unwinding = true;
    if (microtasks && !forget_.is_linked()) microtasks->push_front(forget_);
    try {
      depth_of_new_[&task] = depth();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): dropping it lets it go
    }
  }

  bool has_one_begun_since(const StateBase& task) const noexcept {
    if (!task.was_made_while_unwinding) return is_any_under_way();
    const auto found = depth_of_new_.find(&task);
    return depth() > (found == depth_of_new_.end() ? depth_of_run_ : found->second);
  }

 private:
  struct Forget final : Job {
    explicit Forget(Unwindings& of) noexcept : Job(nullptr), unwindings(of) {}
    void run(Scheduler& /*scheduler*/) override {
      unwindings.depth_of_new_.clear();
      unwindings.depth_of_run_ = unwindings.depth();
    }
    void discard() noexcept override {}

    Unwindings& unwindings;
  };

  int depth() const noexcept { return exceptions_in_flight() + scopes_; }

  int scopes_ = 0;
  int depth_of_run_ = 0;                          // more than 0 if a destructor is running the loop
  std::map<const StateBase*, int> depth_of_new_;  // the keys are only compared
  Forget forget_{*this};
};

}  // namespace rondo::detail
