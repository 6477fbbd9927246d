#pragma once

#include <cstdint>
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
  /// The rank of a job that no coroutine can have borrowed from.
  static constexpr std::uint64_t highest_rank = (std::uint64_t{1} << 48) - 1;

  explicit Job(Context* inherited) noexcept : context(inherited) {}

  virtual void run(Scheduler& scheduler) = 0;

  /// The loop is being torn down.
  virtual void discard() noexcept = 0;

  /// Teardown discards higher ranks first, so that nothing outlives what it may have borrowed.
  virtual std::uint64_t teardown_rank() const noexcept { return highest_rank; }

  /// Whether it is part of a Task that has been let go, and so runs without waiting for its turn.
  virtual bool is_let_go() noexcept { return false; }

  virtual Waiter* as_waiter() noexcept { return nullptr; }

  Ref<Context> context;

 protected:
  RONDO_HOT ~Job() = default;
};

/// Marks a place in a queue.
class Bookmark final : public Job {
 public:
  Bookmark() noexcept : Job(nullptr) {}
  void run(Scheduler& /*scheduler*/) override {}
  void discard() noexcept override {}
};

}  // namespace rondo::detail
