#pragma once

#include <rondo/loop/executor.hpp>
#include <rondo/promise/errors.hpp>
#include <rondo/stream/transport.hpp>
#include <rondo/support/counted.hpp>

namespace rondo::detail {

/// What the two directions of a stream share: the transport, the loop, and whether it is still open.
class StreamState : public Counted {
 public:
  const LoopExecutor executor;
  const Transport::Traits traits;
  /// Kept until the close event, since it may be on the stack when the stream closes.
  std::shared_ptr<Transport> transport;
  /// Why the stream closed, if that was a fault.
  std::exception_ptr error;
  bool is_open = true;

  LoopCore& loop() const noexcept { return executor.core(); }

  std::string peer() const { return transport ? transport->name() : last_name; }

  /// A step that fails halfway leaves a gap in the stream, so it closes the stream.
  template <class Step>
  void guard(Step step) noexcept {
    try {
      step();
    } catch (...) {
      close(Transport::Closing::broken, std::current_exception());
    }
  }

  /// Calls `step` in the poll phase.
  template <class Step>
  void post(Step step) noexcept {
    guard([&] {
      executor.require(boost::asio::execution::blocking.never).execute([alive = Ref(this), step] { step(); });
    });
  }

  /// Rejects a wait that the closed stream cannot serve.
  void refuse(StateBase& wait) const noexcept {
    try {
      if (error) return loop().reject(wait, error);
      loop().reject(wait,
                    std::make_exception_ptr(ClosedError(std::string("the ") + traits.noun + " is closed")));
    } catch (const std::bad_alloc&) {
      loop().reject_with_caught(wait);
    }
  }

  virtual void close(Transport::Closing how, std::exception_ptr reason) noexcept = 0;

  /// A direction has nothing left to do.
  virtual void on_idle() noexcept = 0;

  /// `write` was refused. Nobody may be waiting to hear of it.
  virtual void on_lost(StateBase& write) noexcept = 0;

 protected:
  StreamState(LoopCore& home, std::shared_ptr<Transport> carrier) noexcept
      : executor(internal_executor(home)), traits(carrier->traits), transport(std::move(carrier)) {}

  std::string last_name = "the peer";
};

/// A member of one direction that calls its `step` as a microtask or a tick. Queueing it again does nothing.
template <class Direction>
class StreamJob final : public Job {
 public:
  using Step = void (Direction::*)() noexcept;

  StreamJob(StreamState& stream, Direction& direction, Step step) noexcept
      : Job(nullptr), stream_(stream), direction_(direction), step_(step) {}

  void queue_as_microtask() noexcept {
    if (enlist()) stream_.loop().queue_microtask(*this);
  }
  void queue_as_tick() noexcept {
    if (enlist()) stream_.loop().queue_tick(*this);
  }

  void run(Scheduler& /*scheduler*/) override {
    const auto alive = Ref<StreamState>::adopt(&stream_);
    (direction_.*step_)();
  }
  void discard() noexcept override { stream_.release(); }

 private:
  bool enlist() noexcept {
    if (is_linked()) return false;
    stream_.retain();
    return true;
  }

  StreamState& stream_;
  Direction& direction_;
  Step step_;
};

}  // namespace rondo::detail
