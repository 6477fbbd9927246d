#pragma once

#include <functional>
#include <map>
#include <memory>
#include <rondo/loop/gate.hpp>
#include <rondo/loop/host.hpp>
#include <rondo/loop/operations.hpp>
#include <rondo/loop/phases.hpp>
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
/// handler passes the core's gate, which is what lets any thread tear the loop down while its host runs.
class LoopCore final : public Phases, public std::enable_shared_from_this<LoopCore> {
 public:
  using Pointer = std::shared_ptr<LoopCore>;

  /// The life of a loop. Whichever thread leaves the gate takes it as far on as it can go.
  enum class Stage : std::uint8_t {
    open,
    closing,              // the callback in progress has yet to return
    joining,              // nothing runs any more; workers and offloaded work are waited for
    awaiting_poll,        // Asio's operations cannot be cancelled until the host has polled
    awaiting_operations,  // they have been cancelled, and may still point into frames
    finished,             // every job and frame is gone, as will be any that a destructor makes
  };

  /// Whether `run` is running an owned loop, and whether its `EventLoop` has been destroyed meanwhile.
  enum class Run : std::uint8_t { none, under_way, orphaned };

  /// Gives this thread the loop, and makes it current.
  class Scope {
   public:
    RONDO_HOT explicit Scope(LoopCore& core) noexcept : Scope(enter_gate(core), std::adopt_lock) {}
    /// This thread has passed the gate already.
    RONDO_HOT Scope(LoopCore& core, std::adopt_lock_t /*tag*/) noexcept
        : core_(core), outer_(std::exchange(current_scheduler, &core)) {
      ++core.scope_depth_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    RONDO_HOT ~Scope() {
      if (--core_.scope_depth_ == 0 && (core_.stage() != Stage::open || !core_.gate.leave_at_once()))
        core_.leave_with_duties();
      current_scheduler = outer_;
    }

   private:
    RONDO_HOT static LoopCore& enter_gate(LoopCore& core) noexcept {
      if (!core.gate.try_enter() && !core.gate.is_held_here()) core.gate.wait_to_enter();
      return core;
    }

    LoopCore& core_;
    Scheduler* outer_;
  };

  /// A handler without its type.
  class AnyHandler : public Letter {
   public:
    virtual void call() = 0;

    template <class F>
    static std::unique_ptr<AnyHandler> of(F&& handler) {
      struct Typed final : AnyHandler {
        explicit Typed(F&& given) : function(std::forward<F>(given)) {}
        void call() override { std::move(function)(); }
        std::decay_t<F> function;
      };
      return std::make_unique<Typed>(std::forward<F>(handler));
    }
  };

  /// Without `io`, the loop owns an `io_context`.
  RONDO_DECL static Pointer create(LoopOptions options, boost::asio::io_context* io = nullptr,
                                   std::shared_ptr<const Strand> strand = nullptr);
  RONDO_DECL LoopCore(LoopOptions options, boost::asio::io_context* io, std::shared_ptr<const Strand> strand);
  RONDO_DECL ~LoopCore();

  Host host;
  Gate gate;
  Operations operations;
  std::atomic<EventLoop*> owner = nullptr;
  std::atomic<Run> run_state = Run::none;
  /// Jobs on other threads, for which the simulated clock waits.
  std::size_t clock_holds = 0;
  /// Set by a handler that has queued tasks for another thread. They run right after it, with no wait for a
  /// turn.
  bool has_remote_tasks = false;
  /// The values of each `LoopLocal`, by its key and in the order in which they were made.
  std::map<std::uint64_t, void*> locals;
  std::vector<std::pair<std::uint64_t, std::shared_ptr<void>>> local_owners;

  static LoopCore& of(Scheduler& scheduler) noexcept { return static_cast<LoopCore&>(scheduler); }

  Stage stage() const noexcept { return stage_.load(std::memory_order_relaxed); }

  /// Whether handlers are destroyed in place of being run. Any thread may ask.
  bool is_retired() const noexcept { return stage() > Stage::closing; }

  /// Runs one of Asio's handlers, from the host, as a callback of the loop. `self` may be taken.
  template <class F>
  static void handle(Pointer& self, F& handler, std::uint64_t operation_id) {
    LoopCore& core = *self;
    const Scope scope(core);
    if (core.stage() != Stage::open || core.is_halted()) return static_cast<void>(F(std::move(handler)));
    core.run_callback(nullptr, Queue::io, [&] { F(std::move(handler))(); });
    core.finish_handler(self, operation_id);
  }

  /// Has `letter` delivered and destroyed by whoever has the loop, or here if nobody does. It never waits.
  RONDO_DECL void send(std::unique_ptr<Letter> letter) noexcept;

  /// Has `look` called with the loop held, between two callbacks or while one waits for a thread.
  /// What it throws in another thread's hands is printed.
  RONDO_DECL void tell(std::function<void()> look);

  /// The same, and waits for it. False if the loop has been in one callback for too long; `look` may then be
  /// called later, so it must own what it uses.
  RONDO_DECL bool ask(std::function<void()> look);

  RONDO_DECL bool enter(void (*call)(Realm&, void*), void* data) noexcept override;

  /// Has the loop look at its queues, after they were changed outside its handlers.
  RONDO_DECL void wake();

  /// Runs an owned loop until nothing is left to do, or it is stopped. First come what an earlier run left in
  /// the queues, and `call(script)` if there is one.
  RONDO_DECL void run(void (*call)(void*), void* script);

  RONDO_DECL void stop();

  /// Stops an owned loop for good, without waiting for its microtasks.
  RONDO_DECL void terminate() noexcept;

  /// Begins teardown; inside one of the loop's own handlers, once that returns. Any thread may call it.
  RONDO_DECL void close() noexcept;

  /// The user's `io_context` is shutting down its services, and will destroy every handler.
  RONDO_DECL void on_host_shutdown() noexcept;

  /// The suspended coroutines as a tree. Lines past `most_lines` are only counted.
  RONDO_DECL std::string describe_tasks(std::size_t most_lines) const;

 private:
  /// How long a thread waits for what another may never get round to.
  static constexpr std::chrono::seconds patience{1};

  struct OwnHandler;
  struct LastHandler;

  RONDO_DECL void deliver_mail() noexcept override;
  RONDO_DECL void finish_handler(Pointer& self, std::uint64_t operation_id);
  RONDO_DECL void schedule_next(Pointer& self);
  RONDO_DECL void hold_host(bool holds) noexcept;
  RONDO_DECL void post_turn(Pointer& self);
  RONDO_DECL void run_simulated();
  RONDO_DECL bool jump_to_next_timer(bool is_out_of_work);
  RONDO_DECL void leave_with_duties() noexcept;

  RONDO_DECL void advance_teardown() noexcept;
  RONDO_DECL void join_threads() noexcept;
  RONDO_DECL void await_poll() noexcept;
  RONDO_DECL void cancel_operations() noexcept;
  RONDO_DECL void wait_for_operations() noexcept;
  RONDO_DECL bool cancel_sockets() noexcept;
  RONDO_DECL bool discard_jobs() noexcept;
  RONDO_DECL bool discard_attachments() noexcept;

  std::unique_ptr<Alarm> alarm_;
  Bookmark end_of_round_;  // of `discard_jobs`; as a local, it draws a false -Wdangling-pointer from GCC
  std::atomic<Stage> stage_ = Stage::open;
  int scope_depth_ = 0;
  bool is_turn_posted_ = false;
  bool holds_host_ = false;
};

}  // namespace detail
}  // namespace rondo

#ifndef RONDO_COMPILED
#include <rondo/loop/loop_core.ipp>
#include <rondo/loop/teardown.ipp>
#include <rondo/loop/visitors.ipp>
#endif
