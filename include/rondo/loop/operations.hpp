#pragma once

#include <cstdint>
#include <rondo/support/list.hpp>
#include <unordered_map>

namespace rondo::detail {

class StateBase;

/// Something outside the loop that teardown has to deal with.
class Operation : public Link {
 public:
  virtual void cancel() noexcept = 0;

  /// The Task that it is to complete, if it is the operation with that id.
  virtual StateBase* task_if_it_has(std::uint64_t /*id*/) noexcept { return nullptr; }

 protected:
  ~Operation() = default;
};

/// Work on another thread. Cancelling it blocks until it has ended, and takes it out of its list.
class ThreadedWork : public Operation {
 public:
  virtual void request_stop() noexcept = 0;

 protected:
  ~ThreadedWork() = default;
};

/// A loop's dealings with Asio and other threads.
class Operations {
 public:
  /// Stands for no operation in an executor that rondo itself posts through.
  static constexpr std::uint64_t internal_id = 1;

  List<ThreadedWork> threads;
  /// Tasks that another thread is to settle, but that end as soon as they are cancelled.
  List<Operation> resolvers;
  /// Asio's operations that are to complete a Task. They may point into frames, so teardown cancels them and
  /// destroys no frame until all have gone.
  List<Operation> awaited;
  /// What somebody outside waits for: an Asio handler that is to get a Task's outcome, or a message port.
  /// Cancelling one destroys the handler, or closes the port.
  List<Operation> waiting;
  /// Streams, youngest first, and then descriptors. Cancelling closes them, since their handles, and even
  /// frames, can outlast the `io_context`.
  List<Operation> sockets;

  /// How many of `awaited` should end soon after they are cancelled.
  std::size_t worth_waiting_for = 0;

  std::uint64_t next_id() noexcept { return ++last_id_; }

  /// The Task of an operation that is still awaited, or null.
  StateBase* task_of(std::uint64_t id) const noexcept {
    StateBase* task = nullptr;
    awaited.for_each([&](Operation& operation) { task = task ? task : operation.task_if_it_has(id); });
    return task;
  }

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
  std::uint64_t last_id_ = internal_id;
};

}  // namespace rondo::detail
