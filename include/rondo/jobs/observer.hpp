#pragma once

#include <cstdint>
#include <rondo/jobs/job.hpp>

namespace rondo::detail {

/// Where a callback comes from. `script` and `io` callbacks wait in no queue of rondo's.
enum class Queue : std::uint8_t { script, io, next_tick, microtask, task, immediate, close, timer, frame };

/// Watches one loop, from inside it. An observer must not schedule anything, so it cannot change the order.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// User code at `where` made `job`, or suspended it. It may join a queue only much later.
  virtual void on_created(const Job& job, Where where) noexcept = 0;
  virtual void on_queued(const Job& job, Queue queue) noexcept = 0;
  /// `job` is null for the script and for Asio's handlers. It may be gone by `on_end`.
  virtual void on_begin(const Job* job, Queue queue) noexcept = 0;
  virtual void on_end() noexcept = 0;
};

}  // namespace rondo::detail
