#pragma once

#include <map>
#include <rondo/promise/state_base.hpp>
#include <vector>

// With GCC, a frame that ends before its first suspension is destroyed only as the call returns.
#ifdef BOOST_GCC
#define RONDO_CALL_KEEPS_FRAME
#endif

namespace rondo::detail {

/// Tells whether a Task's handle is being destroyed by an exception, or by what counts as one. A Task that a
/// destructor starts and discards runs on, so an unwinding that was under way when it was made does not count.
class Unwindings {
 public:
  /// While one that `counts` exists, things are destroyed as if by an exception.
  class Scope {
   public:
    explicit Scope(Unwindings& of, bool counts = true) noexcept : of_(of), counts_(counts) {
      if (counts) ++of.scopes_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (counts_) --of_.scopes_;
    }

   private:
    Unwindings& of_;
    bool counts_;
  };

#ifdef RONDO_CALL_KEEPS_FRAME
  /// The innermost frame that has failed and is yet to be freed. It counts as a `Scope`.
  RONDO_VISIBLE static inline constinit thread_local void* failed_frame = nullptr;

  void note_failed(void* frame) noexcept {
    try {
      outer_failed_frames_.push_back(failed_frame);
      failed_frame = frame;
      ++scopes_;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a later failure still has its `Scope`
    }
  }

  RONDO_COLD void note_failed_frame_freed() noexcept {
    failed_frame = outer_failed_frames_.back();
    outer_failed_frames_.pop_back();
    --scopes_;
  }
#endif

  RONDO_HOT bool is_any_under_way() const noexcept { return (exceptions_in_flight() | scopes_) != 0; }

  /// How many are under way.
  int depth() const noexcept { return exceptions_in_flight() + scopes_; }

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

  int scopes_ = 0;
  int depth_of_run_ = 0;                          // more than 0 if a destructor is running the loop
  std::map<const StateBase*, int> depth_of_new_;  // the keys are only compared
  Forget forget_{*this};
#ifdef RONDO_CALL_KEEPS_FRAME
  std::vector<void*> outer_failed_frames_;
#endif
};

}  // namespace rondo::detail
