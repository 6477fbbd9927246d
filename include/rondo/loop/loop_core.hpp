#pragma once

#include <memory>
#include <mutex>
#include <rondo/loop/alarm.hpp>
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
    ~Scope() {
      if (core_.scope_depth_ == 1 && core_.wants_teardown_) [[unlikely]]
        core_.advance_teardown();
      --core_.scope_depth_;
      core_.mutex_.unlock();
      current_scheduler = outer_;
    }

   private:
    LoopCore& core_;
    Scheduler* outer_;
  };

  explicit LoopCore(LoopOptions options) : Phases(rules_of(options.profile), options.clock) {}

  LoopCore(boost::asio::io_context& io, std::optional<boost::asio::any_io_executor> strand, LoopOptions options)
      : Phases(attached_rules(options), ClockMode::real), host(io, std::move(strand)) {}

  Host host;
  Operations operations;
  EventLoop* owner = nullptr;
  /// Jobs on other threads, for which the simulated clock waits.
  std::size_t clock_holds = 0;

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
    core.operations.after_step_of(operation_id);
    core.checkpoint();
    core.schedule_next(self);
  }

  /// Has the loop look at its queues, after they were changed outside its handlers.
  void wake() {
    host.post([self = shared_from_this()]() mutable {
      LoopCore& core = *self;
      const Scope scope(core);
      if (core.is_closed()) return;
      core.checkpoint();
      core.schedule_next(self);
    });
  }

  /// Runs what an earlier run left in the queues, and then the script. Only inside a `Scope`.
  template <class Script>
  void start(Script&& script) {
    checkpoint();
    run_script(std::forward<Script>(script));
  }

  /// Runs an owned loop until nothing is left to do, or it is stopped.
  void drive() {
    wake();
    if (clock.is_simulated()) return drive_simulated();
    host.io().restart();
    if (!is_stopping) host.io().run();
  }

  void stop() {
    is_stopping = true;
    if (host.is_owned()) return host.io().stop();
    if (!is_retired()) host.post([self = shared_from_this()] { self->close(); });
  }

  /// Begins teardown; inside one of the loop's own handlers, once that returns. Any thread may call it.
  void close() noexcept {
    const Scope scope(*this);
    is_stopping = true;
    wants_teardown_ = true;
  }

  /// The user's `io_context` is shutting down its services, and will destroy every handler.
  void on_host_shutdown() noexcept {
    const Scope scope(*this);
    host.mark_gone();
    wants_teardown_ = true;
    if (is_closed()) Operations::cancel_all(operations.waiting);
  }

  /// Cancels the operations that are left once the host has none: those of other `io_context`s.
  void cancel_operations() noexcept {
    const Scope scope(*this);
    Operations::cancel_all(operations.awaited);
  }

  /// The loop's one `T`, made on first use and destroyed at teardown, after every job.
  template <class T>
  T& local() {
    for (const auto& [type, object] : locals_) {
      if (*type == typeid(T)) return *static_cast<T*>(object.get());
    }
    return *static_cast<T*>(locals_.emplace_back(&typeid(T), std::make_shared<T>()).second.get());
  }

 private:
  static Rules attached_rules(LoopOptions options) {
    if (options.clock == ClockMode::simulated) {
      misuse(
          "an attached loop cannot tell when its host is idle, so it cannot have a simulated clock; use "
          "EventLoop{options}");
    }
    Rules result = rules_of(options.profile);
    result.errors_are_fatal = false;
    return result;
  }

  void schedule_next(Pointer& self) {
    if (wants_teardown_) return;
    const bool is_busy = is_alive();
    hold_host(is_busy && !clock.is_simulated());
    if (has_queued_callbacks()) return post_turn(self);
    const std::optional<TimePoint> deadline = next_deadline();
    if (!deadline) return;
    if (clock.is_simulated()) {
      if (is_busy && *deadline <= clock.now()) post_turn(self);
    } else if (!alarm_.is_set_by(*deadline)) {
      // The alarm can ring in the middle of a batch of I/O, so it only posts the turn.
      alarm_.set(*deadline, [self] { self->host.post(Turn{self, true}); });
    }
  }

  void hold_host(bool holds) noexcept {
    if (std::exchange(holds_host_, holds) != holds) holds ? host.add_work() : host.remove_work();
  }

  struct Turn {
    Pointer self;
    bool is_for_alarm;

    void operator()() {
      LoopCore& core = *self;
      const Scope scope(core);
      if (core.is_closed()) return;
      is_for_alarm ? core.alarm_.on_rung() : void(core.is_turn_posted_ = false);
      core.run_turn();
      core.schedule_next(self);
    }
  };

  // Taking the handler's pointer saves two atomic operations. The `EventLoop` has another, since it is open.
  void post_turn(Pointer& self) {
    if (is_turn_posted_) return;
    host.post(Turn{std::move(self), false});
    is_turn_posted_ = true;
  }

  void drive_simulated() {
    boost::asio::io_context& io = host.io();
    for (io.restart(); !is_stopping; io.restart()) {
      const bool ran_handlers = io.poll() != 0;
      const bool is_out_of_work = io.stopped();
      if (is_stopping || (ran_handlers && !is_out_of_work) || jump_to_next_timer(is_out_of_work)) continue;
      if (is_out_of_work) return;
      io.run_one();
    }
  }

  bool jump_to_next_timer(bool is_out_of_work) {
    const Scope scope(*this);
    const std::optional<TimePoint> deadline = next_deadline();
    if (!deadline || clock_holds != 0 || (is_out_of_work && !is_alive())) return false;
    clock.pass_until(*deadline);
    Pointer self = shared_from_this();
    post_turn(self);
    return true;
  }

  // Runs whenever the outermost scope of a closing loop ends.
  RONDO_COLD void advance_teardown() noexcept {
    if (!is_closed()) cancel_everything();
    if (!operations.awaited.empty()) return;
    while (discard_jobs() || discard_attachments()) {
    }
    if (host.is_owned()) host.discard_handlers();  // those of operations that destructors started
    pool.let_go();
  }

  void cancel_everything() noexcept {
    mark_closed();
    is_retired_ = true;
    alarm_.close();
    hold_host(false);
    while (Operation* thread = operations.threads.pop_front()) {
      mutex_.unlock();  // this scope still counts, so no other goes on with the teardown
      thread->cancel();
      mutex_.lock();
    }
    if (host.is_owned()) {
      host.discard_handlers();
      Operations::cancel_all(operations.waiting);
      Operations::cancel_all(operations.awaited);
    } else if (host.is_gone()) {
      Operations::cancel_all(operations.waiting);
    } else if (!operations.awaited.empty()) {
      cancel_later(0);
    }
  }

  // Cancelling the operation of a destroyed socket is a use-after-free, and such an operation goes only
  // when its completion is run. Two hops put the cancellation behind any completion that is queued now or
  // before the host next runs. Two more let the cancelled operations go before what they may point into.
  void cancel_later(int hops) noexcept {
    try {
      host.post_to_io([self = shared_from_this(), hops] {
        const Scope scope(*self);
        if (hops == 1) Operations::cancel_all(self->operations.awaited);
        hops < 3 ? self->cancel_later(hops + 1) : Operations::cancel_all(self->operations.waiting);
      });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they go with the host instead
    }
  }

  bool discard_jobs() noexcept {
    JobQueue doomed;
    surrender_jobs(doomed);
    if (doomed.empty()) return false;
    doomed.sort_for_teardown();
    while (!doomed.empty()) doomed.pop_front().discard();
    return true;
  }

  // Hooks and locals can own anything, so their destructors may leave more to discard.
  bool discard_attachments() noexcept {
    const bool had_any = uncaught_hook || rejections.unhandled_hook || rejections.handled_hook ||
                         rejections.has_news() || last_thrown || !locals_.empty();
    for (ErrorHook* hook : {&uncaught_hook, &rejections.unhandled_hook, &rejections.handled_hook}) {
      std::exchange(*hook, nullptr);
    }
    std::exchange(locals_, {});
    last_thrown.reset();
    rejections.flush();
    return had_any;
  }

  Alarm alarm_{host};
  std::vector<std::pair<const std::type_info*, std::shared_ptr<void>>> locals_;
  std::recursive_mutex mutex_;
  std::atomic<bool> is_retired_ = false;
  int scope_depth_ = 0;
  bool wants_teardown_ = false;
  bool is_turn_posted_ = false;
  bool holds_host_ = false;
};

}  // namespace detail
}  // namespace rondo
