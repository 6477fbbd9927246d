#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <rondo/loop/executor.hpp>
#include <rondo/threads/brief_lock.hpp>
#include <vector>

namespace rondo::detail {

/// One end of a message channel, as the other end sees it.
class PortEnd {
 public:
  /// There are messages, or room for some, or the other end has closed. Called on this end's loop.
  virtual void sync_with_peer() = 0;

 protected:
  ~PortEnd() = default;
};

/// The lock that the two ends of a message channel share, and their means to wake each other.
struct Junction : std::enable_shared_from_this<Junction> {
  struct Side {
    std::optional<LoopExecutor> loop;  // set once, at the port's first use; it never runs inline
    PortEnd* end = nullptr;            // only that loop may follow it
    bool is_closed = false;
    bool is_done_sending = false;
    bool wants_sync = false;  // cleared by the one who wakes it, so that wake-ups come in batches
  };

  BriefLock mutex;
  std::array<Side, 2> sides;

  /// Tells side `index` that something has changed, and unlocks.
  void notify(std::size_t index, std::unique_lock<BriefLock> lock) {
    Side& side = sides[index];
    if (!side.wants_sync || side.is_closed) return;
    if (side.loop->running_in_this_thread()) {
      lock.unlock();
      return side.end->sync_with_peer();
    }
    side.wants_sync = false;
    lock.unlock();
    side.loop->execute([self = shared_from_this(), &side] {
      if (side.end) side.end->sync_with_peer();
      side.loop->core().has_remote_tasks = true;
    });
  }
};

/// One direction of a message channel. The junction's mutex guards it.
template <class T>
struct Lane {
  explicit Lane(std::size_t most_messages) noexcept : capacity(most_messages) {}

  const std::size_t capacity;
  std::vector<T> messages;
  std::size_t unacknowledged = 0;  // sent, and not yet known to have been handled
  bool is_sender_waiting = false;
};

/// Both directions: side 0 sends `A`, and side 1 sends `B`.
template <class A, class B>
struct Duplex : Junction {
  explicit Duplex(std::size_t capacity) noexcept : from_first(capacity), from_second(capacity) {}

  Lane<A> from_first;
  Lane<B> from_second;
};

}  // namespace rondo::detail
