#pragma once

#include <memory>
#include <mutex>
#include <rondo/loop/host.hpp>
#include <rondo/loop/operations.hpp>
#include <rondo/loop/phases.hpp>
#include <typeinfo>
#include <vector>

namespace rondo {

class EventLoop;

/// How a loop behaves.
struct LoopOptions {
  Profile profile = Profile::node;
  /// Only a loop that owns its `io_context` can have a simulated clock.
  ClockMode clock = ClockMode::real;
};

namespace detail {

class Alarm;

/// Joins a loop's phases to Asio. The reactor is the poll phase; the others are one handler, the turn.
///
/// Executors and handlers share ownership of the core, so it can outlive its `EventLoop`, closed. Each
/// handler holds the core's mutex, which is what lets any thread tear the loop down while its host runs.
class LoopCore final : public Phases, public std::enable_shared_from_this<LoopCore> {
 public:
  using Pointer = std::shared_ptr<LoopCore>;

  /// Gives this thread the loop, and makes it current.
  class Scope {
   public:
    explicit Scope(LoopCore& core) noexcept : core_(core), outer_(std::exchange(current_scheduler, &core)) {
      core.mutex_.lock();
      ++core.scope_depth_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    RONDO_HOT ~Scope() {
      if (core_.wants_teardown_ && core_.scope_depth_ == 1) [[unlikely]]
        core_.advance_teardown();
      --core_.scope_depth_;
      core_.mutex_.unlock();
      current_scheduler = outer_;
    }

   private:
    LoopCore& core_;
    Scheduler* outer_;
  };

  /// Without `io`, the loop owns an `io_context`.
  RONDO_DECL static Pointer create(LoopOptions options, boost::asio::io_context* io = nullptr,
                                   std::shared_ptr<const Strand> strand = nullptr);
  RONDO_DECL LoopCore(LoopOptions options, boost::asio::io_context* io, std::shared_ptr<const Strand> strand);
  RONDO_DECL ~LoopCore();

  Host host;
  Operations operations;
  EventLoop* owner = nullptr;
  /// Jobs on other threads, for which the simulated clock waits.
  std::size_t clock_holds = 0;
  /// Set by a handler that has queued tasks for another thread. They run right after it, with no wait for a
  /// turn.
  bool has_remote_tasks = false;

  static LoopCore& of(Scheduler& scheduler) noexcept { return static_cast<LoopCore&>(scheduler); }

  /// Whether teardown has begun. Any thread may ask.
  bool is_retired() const noexcept { return is_retired_.load(std::memory_order_relaxed); }

  /// Runs one of Asio's handlers, from the host, as a callback of the loop. `self` may be taken.
  template <class F>
  static void handle(Pointer& self, F& handler, std::uint64_t operation_id) {
    LoopCore& core = *self;
    const Scope scope(core);
    if (core.is_closed()) return static_cast<void>(F(std::move(handler)));
    core.run_callback(nullptr, Queue::io, [&] { F(std::move(handler))(); });
    core.finish_handler(self, operation_id);
  }

  /// Has the loop look at its queues, after they were changed outside its handlers.
  RONDO_DECL void wake();

  /// Runs an owned loop until nothing is left to do, or it is stopped. First come what an earlier run left in
  /// the queues, and `call(script)` if there is one.
  RONDO_DECL void run(void (*call)(void*), void* script);

  RONDO_DECL void stop();

  /// Begins teardown; inside one of the loop's own handlers, once that returns. Any thread may call it.
  RONDO_DECL void close() noexcept;

  /// The user's `io_context` is shutting down its services, and will destroy every handler.
  RONDO_DECL void on_host_shutdown() noexcept;

  /// Cancels the operations that are left once the host has none: those of other `io_context`s.
  RONDO_DECL void cancel_operations() noexcept;

  /// The suspended coroutines as a tree. Lines past `most_lines` are only counted.
  RONDO_DECL std::string describe_tasks(std::size_t most_lines) const;

  /// The loop's one `T`, made on first use and destroyed at teardown, after every job.
  template <class T>
  T& local() {
    for (const auto& [type, object] : locals_) {
      if (*type == typeid(T)) return *static_cast<T*>(object.get());
    }
    return *static_cast<T*>(locals_.emplace_back(&typeid(T), std::make_shared<T>()).second.get());
  }

 private:
  struct Errand;

  RONDO_DECL void finish_handler(Pointer& self, std::uint64_t operation_id);
  RONDO_DECL void schedule_next(Pointer& self);
  RONDO_DECL void hold_host(bool holds) noexcept;
  RONDO_DECL void post_turn(Pointer& self);
  RONDO_DECL void run_simulated();
  RONDO_DECL bool jump_to_next_timer(bool is_out_of_work);

  RONDO_DECL void advance_teardown() noexcept;
  RONDO_DECL void cancel_everything() noexcept;
  RONDO_DECL void cancel_later() noexcept;
  RONDO_DECL bool discard_jobs() noexcept;
  RONDO_DECL bool discard_attachments() noexcept;

  std::unique_ptr<Alarm> alarm_;
  std::vector<std::pair<const std::type_info*, std::shared_ptr<void>>> locals_;
  std::recursive_mutex mutex_;
  std::atomic<bool> is_retired_ = false;
  int scope_depth_ = 0;
  int cancel_hops_ = 0;
  bool wants_teardown_ = false;
  bool is_turn_posted_ = false;
  bool holds_host_ = false;
};

}  // namespace detail
}  // namespace rondo

#ifndef RONDO_COMPILED
#include <rondo/loop/loop_core.ipp>
#endif
