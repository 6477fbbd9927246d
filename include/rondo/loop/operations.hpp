#pragma once

#include <cstdint>
#include <rondo/support/list.hpp>
#include <unordered_map>

namespace rondo::detail {

/// Something outside the loop that teardown has to deal with.
class Operation : public Link {
 public:
  virtual void cancel() noexcept = 0;

 protected:
  ~Operation() = default;
};

/// A loop's dealings with Asio and other threads.
class Operations {
 public:
  /// Operations that are to complete a Task. They may point into frames, so teardown cancels them and
  /// destroys no frame until all have gone.
  List<Operation> awaited;
  /// What somebody outside waits for: an Asio handler that is to get a Task's outcome, or a message port.
  /// Cancelling one destroys the handler, or closes the port.
  List<Operation> waiting;
  /// Work on other threads. Cancelling it blocks until the thread has let go of it, and is done without
  /// the loop's mutex, which that thread may need first.
  List<Operation> threads;

  std::uint64_t next_id() noexcept { return ++last_id_; }

  /// A composed operation can miss a cancellation that comes between its steps, so an aborted one is
  /// cancelled again after each step until it ends.
  void keep_cancelling(std::uint64_t id, Operation& operation) noexcept {
    try {
      aborted_.emplace(id, &operation);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it has been cancelled once
    }
  }
  void stop_cancelling(std::uint64_t id) noexcept { aborted_.erase(id); }

  void after_step_of(std::uint64_t id) noexcept {
    if (aborted_.empty()) return;
    if (const auto found = aborted_.find(id); found != aborted_.end()) found->second->cancel();
  }

  /// Cancelling one operation may end any of them.
  static void cancel_all(List<Operation>& operations) noexcept {
    List<Operation> cancelled;
    while (Operation* operation = operations.pop_front()) {
      cancelled.push_back(*operation);
      operation->cancel();
    }
    operations.append(cancelled);
  }

 private:
  std::unordered_map<std::uint64_t, Operation*> aborted_;
  std::uint64_t last_id_ = 0;
};

}  // namespace rondo::detail
