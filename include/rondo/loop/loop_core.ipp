#pragma once

// How a loop runs on Asio, and how it is torn down.

#include <rondo/loop/alarm.hpp>
#include <rondo/loop/loop_core.hpp>
#include <rondo/promise/task_tree.hpp>

namespace rondo::detail {

/// Every handler that the loop posts for itself. One type, so that Asio's templates are built once.
struct LoopCore::Errand {
  enum class Kind : std::uint8_t { turn, turn_for_alarm, wake, close, cancel };

  Pointer self;
  Kind kind;

  void operator()() {
    LoopCore& core = *self;
    const Scope scope(core);
    if (kind == Kind::cancel) return core.cancel_later();
    if (kind == Kind::close || core.is_closed()) return core.close();
    if (kind == Kind::wake) return core.finish_handler(self, 0);
    kind == Kind::turn ? void(core.is_turn_posted_ = false) : core.alarm_->on_rung();
    core.run_turn();
    core.schedule_next(self);
  }
};

RONDO_DECL LoopCore::Pointer LoopCore::create(LoopOptions options, boost::asio::io_context* io,
                                              std::shared_ptr<const Strand> strand) {
  if (io && options.clock == ClockMode::simulated) {
    misuse(
        "an attached loop cannot tell when its host is idle, so it cannot have a simulated clock; use "
        "EventLoop{options}");
  }
  return std::make_shared<LoopCore>(options, io, std::move(strand));
}

RONDO_DECL LoopCore::LoopCore(LoopOptions options, boost::asio::io_context* io,
                              std::shared_ptr<const Strand> strand)
    : Phases(rules_of(options.profile, io != nullptr), options.clock), host(io, std::move(strand)) {}

RONDO_DECL LoopCore::~LoopCore() = default;

RONDO_DECL LoopCore::Visit::Visit(LoopCore& core) {
  LoopCore& own = of(*current_scheduler);
  own.is_waiting_to_visit_ = true;
  while (!core.is_waiting_to_visit_ && !scope_) {
    if (const std::unique_lock lock(core.mutex_, std::try_to_lock); lock) {
      scope_.emplace(core);
    } else {
      only_visit_.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      only_visit_.lock();
    }
  }
  own.is_waiting_to_visit_ = false;
}

RONDO_DECL void LoopCore::wake() { host.post(Errand{shared_from_this(), Errand::Kind::wake}); }

RONDO_DECL void LoopCore::run(void (*call)(void*), void* script) {
  if (call) {
    const Scope scope(*this);
    checkpoint();
    run_script([&] { call(script); });
  }
  wake();
  if (clock.is_simulated()) return run_simulated();
  host.io().restart();
  if (!is_stopping) host.io().run();
}

RONDO_DECL void LoopCore::stop() {
  is_stopping = true;
  if (host.is_owned()) return host.io().stop();
  if (!is_retired()) host.post(Errand{shared_from_this(), Errand::Kind::close});
}

RONDO_DECL std::string LoopCore::describe_tasks(std::size_t most_lines) const {
  return TaskTree(*this).describe(most_lines);
}

RONDO_DECL void LoopCore::finish_handler(Pointer& self, std::uint64_t operation_id) {
  operations.after_step_of(operation_id);
  checkpoint();
  if (std::exchange(has_remote_tasks, false) && !is_turn_posted_) run_tasks();
  schedule_next(self);
}

RONDO_DECL void LoopCore::schedule_next(Pointer& self) {
  if (wants_teardown_) return;
  const bool is_busy = is_alive();
  hold_host(is_busy && !clock.is_simulated());
  if (has_queued_callbacks()) return post_turn(self);
  const std::optional<TimePoint> deadline = next_deadline();
  if (!deadline) return;
  if (clock.is_simulated()) {
    if (is_busy && *deadline <= clock.now()) post_turn(self);
  } else if (!alarm_ || !alarm_->is_set_by(*deadline)) {
    // Until a timer or socket needs it, Asio has no reactor, and other threads wake the loop at less cost.
    if (!alarm_) alarm_ = std::make_unique<Alarm>(host);
    // The alarm can ring in the middle of a batch of I/O, so it only posts the turn.
    alarm_->set(*deadline, [self] { self->host.post(Errand{self, Errand::Kind::turn_for_alarm}); });
  }
}

RONDO_DECL void LoopCore::hold_host(bool holds) noexcept {
  if (std::exchange(holds_host_, holds) != holds) holds ? host.add_work() : host.remove_work();
}

// Taking the handler's pointer saves two atomic operations. The `EventLoop` has another, since it is open.
RONDO_DECL void LoopCore::post_turn(Pointer& self) {
  if (is_turn_posted_) return;
  host.post(Errand{std::move(self), Errand::Kind::turn});
  is_turn_posted_ = true;
}

RONDO_DECL void LoopCore::run_simulated() {
  boost::asio::io_context& io = host.io();
  for (io.restart(); !is_stopping; io.restart()) {
    const bool ran_handlers = io.poll() != 0;
    const bool is_out_of_work = io.stopped();
    if (is_stopping || (ran_handlers && !is_out_of_work) || jump_to_next_timer(is_out_of_work)) continue;
    if (is_out_of_work) return;
    io.run_one();
  }
}

RONDO_DECL bool LoopCore::jump_to_next_timer(bool is_out_of_work) {
  const Scope scope(*this);
  const std::optional<TimePoint> deadline = next_deadline();
  if (!deadline || clock_holds != 0 || (is_out_of_work && !is_alive())) return false;
  clock.pass_until(*deadline);
  Pointer self = shared_from_this();
  post_turn(self);
  return true;
}

RONDO_DECL void LoopCore::close() noexcept {
  const Scope scope(*this);
  is_stopping = true;
  wants_teardown_ = true;
}

RONDO_DECL void LoopCore::on_host_shutdown() noexcept {
  const Scope scope(*this);
  host.mark_gone();
  wants_teardown_ = true;
  if (is_closed()) Operations::cancel_all(operations.waiting);
}

RONDO_DECL void LoopCore::cancel_operations() noexcept {
  const Scope scope(*this);
  Operations::cancel_all(operations.awaited);
}

RONDO_DECL void LoopCore::hand_in(Dropped handler) {
  {
    const std::lock_guard lock(dropped_mutex_);
    dropped_.push_back(std::move(handler));
  }
  if (!mutex_.try_lock()) return;
  const Scope scope(*this);
  mutex_.unlock();
}

// Runs whenever the outermost scope of a closing loop ends.
[[gnu::cold]] RONDO_DECL void LoopCore::advance_teardown_and_leave() noexcept {
  for (;;) {
    advance_teardown();
    const std::lock_guard lock(dropped_mutex_);  // so that a later `drop` finds the loop free
    if (dropped_.empty()) return leave();
  }
}

RONDO_DECL void LoopCore::advance_teardown() noexcept {
  if (!is_closed()) cancel_everything();
  discard_dropped();
  if (!operations.awaited.empty()) return;
  while (discard_jobs() || discard_attachments()) {
  }
  if (host.is_owned()) host.discard_handlers();  // those of operations that destructors started
  pool.let_go();
}

RONDO_DECL void LoopCore::cancel_everything() noexcept {
  mark_closed();
  is_retired_ = true;
  alarm_.reset();
  hold_host(false);
  while (Operation* thread = operations.threads.pop_front()) {
    mutex_.unlock();  // this scope still counts, so no other goes on with the teardown
    thread->cancel();
    mutex_.lock();
  }
  if (host.is_owned()) host.discard_handlers();
  if (host.is_owned() || host.is_gone()) Operations::cancel_all(operations.waiting);
  if (host.is_owned()) return Operations::cancel_all(operations.awaited);
  if (!host.is_gone()) cancel_later();
}

// Cancelling the operation of a destroyed socket is a use-after-free, and such an operation goes only when its
// completion is run. Two hops through the host put the cancellation behind any completion that is queued now or
// before the host next runs. Two more let the cancelled operations go before what they may point into.
RONDO_DECL void LoopCore::cancel_later() noexcept {
  const int hops = cancel_hops_++;
  if (hops == 2) Operations::cancel_all(operations.awaited);
  if (hops == 4 || operations.awaited.empty()) return Operations::cancel_all(operations.waiting);
  try {
    host.post_to_io(Errand{shared_from_this(), Errand::Kind::cancel});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they go with the host instead
  }
}

RONDO_DECL void LoopCore::discard_dropped() noexcept {
  std::vector<Dropped> doomed;
  const std::lock_guard lock(dropped_mutex_);
  doomed.swap(dropped_);
}

RONDO_DECL bool LoopCore::discard_jobs() noexcept {
  JobQueue doomed;
  surrender_jobs(doomed);
  if (doomed.empty()) return false;
  doomed.sort_for_teardown();
  while (!doomed.empty()) doomed.pop_front().discard();
  return true;
}

// Hooks and locals can own anything, so their destructors may leave more to discard.
RONDO_DECL bool LoopCore::discard_attachments() noexcept {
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

}  // namespace rondo::detail
