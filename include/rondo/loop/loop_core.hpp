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
      if (core_.wants_teardown_ && core_.scope_depth_ == 1) [[unlikely]] {
        core_.advance_teardown_and_leave();
      } else {
        core_.leave();
      }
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

  /// Has a handler that came too late destroyed by whoever has the loop, since it may own the loop's handles.
  /// It never waits for the mutex, whose holder may be waiting for this thread.
  template <class F>
  void drop(F handler) {
    if (current_scheduler == this) return;
    hand_in(Dropped(new F(std::move(handler)), [](void* erased) { delete static_cast<F*>(erased); }));
  }

  /// Gives what `look()` returns, with no other thread at work in the loop meanwhile.
  template <class Look>
  auto inspect(Look look) {
    if (!current_scheduler || current_scheduler == this) {
      const Scope scope(*this);
      return look();
    }
    const Visit visit(*this);
    return look();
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
  using Dropped = std::unique_ptr<void, void (*)(void*)>;

  /// Holds a loop still for a thread that is in another one. Two loops may visit each other at once, so a
  /// visitor never blocks on the mutex, and a loop whose thread waits to visit counts as held.
  class Visit {
   public:
    RONDO_DECL explicit Visit(LoopCore& core);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    RONDO_VISIBLE static inline constinit std::mutex visits;

    std::unique_lock<std::mutex> only_visit_{visits};
    std::optional<Scope> scope_;
  };

  RONDO_HOT void leave() noexcept {
    --scope_depth_;
    mutex_.unlock();
  }

  RONDO_DECL void finish_handler(Pointer& self, std::uint64_t operation_id);
  RONDO_DECL void schedule_next(Pointer& self);
  RONDO_DECL void hold_host(bool holds) noexcept;
  RONDO_DECL void post_turn(Pointer& self);
  RONDO_DECL void run_simulated();
  RONDO_DECL bool jump_to_next_timer(bool is_out_of_work);

  RONDO_DECL void hand_in(Dropped handler);
  RONDO_DECL void advance_teardown_and_leave() noexcept;
  RONDO_DECL void advance_teardown() noexcept;
  RONDO_DECL void discard_dropped() noexcept;
  RONDO_DECL void cancel_everything() noexcept;
  RONDO_DECL void cancel_later() noexcept;
  RONDO_DECL bool discard_jobs() noexcept;
  RONDO_DECL bool discard_attachments() noexcept;

  std::unique_ptr<Alarm> alarm_;
  std::vector<std::pair<const std::type_info*, std::shared_ptr<void>>> locals_;
  std::recursive_mutex mutex_;
  std::mutex dropped_mutex_;
  std::vector<Dropped> dropped_;
  std::atomic<bool> is_retired_ = false;
  int scope_depth_ = 0;
  int cancel_hops_ = 0;
  bool wants_teardown_ = false;
  bool is_turn_posted_ = false;
  bool holds_host_ = false;
  bool is_waiting_to_visit_ = false;  // guarded by the visits' mutex
};

}  // namespace detail
}  // namespace rondo

#ifndef RONDO_COMPILED
#include <rondo/loop/loop_core.ipp>
#endif
