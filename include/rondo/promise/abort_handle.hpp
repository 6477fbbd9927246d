#pragma once

#include <rondo/promise/task.hpp>

namespace rondo {

/// The means to abort a Task whose handle goes elsewhere, as into a group or `with_timeout`. It is copyable,
/// owns nothing, and never lets go. An empty one does nothing. Thread safety: as for the Task.
class AbortHandle {
 public:
  AbortHandle() = default;

  template <class T>
  explicit AbortHandle(const Task<T>& task) noexcept : state_(detail::Access::state(task)) {}

  /// As `Task::abort`. Once the Task has been shared, nobody can abort it.
  void abort() const {
    if (state_ && state_->flags.is_task) detail::abort_at_home(state_.get(), "abort()");
  }

  /// Whether an abort, from anybody, reached the Task before it finished.
  bool is_aborted() const noexcept { return state_ && state_->flags.aborted; }

  /// Whether the Task has yet to finish.
  bool is_pending() const noexcept { return state_ && state_->is_pending(); }

 private:
  detail::Ref<detail::StateBase> state_;
};

}  // namespace rondo
