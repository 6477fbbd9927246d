#pragma once

#include <cstdint>
#include <limits>
#include <rondo/jobs/context.hpp>
#include <rondo/support/list.hpp>
#include <rondo/support/ref.hpp>
#include <source_location>

namespace rondo::detail {

class Scheduler;
class Waiter;

using Where = std::source_location;

/// Anything that waits in a queue. A job is its own queue node, so queueing never allocates or fails.
/// Each time it is queued, it gets exactly one call of `run` or `discard`, and frees itself as it sees fit.
class Job : public Link {
 public:
  explicit Job(Context* inherited) noexcept : context(inherited) {}

  virtual void run(Scheduler& scheduler) = 0;

  /// The loop is being torn down.
  virtual void discard() noexcept = 0;

  /// Teardown discards higher ranks first, so that nothing outlives what it may have borrowed.
  virtual std::uint64_t teardown_rank() const noexcept { return std::numeric_limits<std::uint64_t>::max(); }

  virtual Waiter* as_waiter() noexcept { return nullptr; }

  Ref<Context> context;

 protected:
  RONDO_HOT ~Job() = default;
};

/// A first-in, first-out queue of jobs that cannot be withdrawn.
class JobQueue {
 public:
  JobQueue() = default;
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;

  bool empty() const noexcept { return head_ == nullptr; }

  void push_back(Job& job) noexcept {
    job.next = nullptr;
    *tail_ = &job;
    tail_ = &job.next;
  }

  void push_front(Job& job) noexcept {
    if (empty()) tail_ = &job.next;
    job.next = std::exchange(head_, &job);
  }

  /// The queue must not be empty.
  Job& pop_front() noexcept {
    Link* const first = head_;
    head_ = first->next;
    if (!head_) tail_ = &head_;
    return *static_cast<Job*>(first);
  }

  /// Null if the queue is empty. The rest follow through `next`.
  const Link* peek() const noexcept { return head_; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Link* link = head_; link; link = link->next) visit(*static_cast<Job*>(link));
  }

  /// Puts the highest teardown rank first. A merge sort, because teardown must not allocate.
  void sort_for_teardown() noexcept {
    if (empty() || !head_->next) return;
    JobQueue left;
    JobQueue right;
    for (bool to_left = true; !empty(); to_left = !to_left) (to_left ? left : right).push_back(pop_front());
    left.sort_for_teardown();
    right.sort_for_teardown();
    while (!left.empty() || !right.empty()) {
      const bool from_left = right.empty() || (!left.empty() && left.first_rank() >= right.first_rank());
      push_back((from_left ? left : right).pop_front());
    }
  }

 private:
  std::uint64_t first_rank() const noexcept { return static_cast<Job*>(head_)->teardown_rank(); }

  Link* head_ = nullptr;
  Link** tail_ = &head_;
};

}  // namespace rondo::detail
