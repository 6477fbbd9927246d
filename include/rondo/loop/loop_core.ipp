#pragma once

// How a loop runs on Asio.

#include <rondo/loop/alarm.hpp>
#include <rondo/loop/loop_core.hpp>
#include <rondo/promise/home.hpp>
#include <rondo/promise/task_tree.hpp>

namespace rondo::detail {

/// Every handler that the loop posts for itself. One type, so that Asio's templates are built once.
struct LoopCore::OwnHandler {
  enum class Kind : std::uint8_t { turn, turn_for_alarm, wake, close };

  Pointer self;
  Kind kind;

  void operator()() {
    LoopCore& core = *self;
    const Scope scope(core);
    if (core.stage() != Stage::open) return;
    if (kind == Kind::close) return core.close();
    if (kind == Kind::wake) return core.finish_handler(self, 0);
    if (kind == Kind::turn) {
      core.is_turn_posted_ = false;
    } else {
      core.alarm_->on_rung();
    }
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
  auto core = std::make_shared<LoopCore>(options, io, std::move(strand));
  RealmDirectory::add(core);
  return core;
}

RONDO_DECL LoopCore::LoopCore(LoopOptions options, boost::asio::io_context* io,
                              std::shared_ptr<const Strand> strand)
    : Phases(rules_of(options.profile, io != nullptr), options.clock), host(io, std::move(strand)) {}

RONDO_DECL LoopCore::~LoopCore() { RealmDirectory::remove(*this); }

RONDO_DECL void LoopCore::wake() { host.post(OwnHandler{shared_from_this(), OwnHandler::Kind::wake}); }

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
  if (!is_retired()) host.post(OwnHandler{shared_from_this(), OwnHandler::Kind::close});
}

RONDO_DECL void LoopCore::terminate() noexcept {
  halt();
  is_stopping = true;
  host.io().stop();
}

RONDO_DECL std::string LoopCore::describe_tasks(std::size_t most_lines) const {
  return TaskTree(*this).describe(most_lines);
}

RONDO_DECL void LoopCore::finish_handler(Pointer& self, std::uint64_t operation_id) {
  operations.after_step_of(operation_id);
  look_for_mail();
  checkpoint();
  if (std::exchange(has_remote_tasks, false) && !is_turn_posted_) run_tasks();
  schedule_next(self);
}

RONDO_DECL void LoopCore::schedule_next(Pointer& self) {
  if (stage() != Stage::open) return;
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
    alarm_->set(*deadline, [self] { self->host.post(OwnHandler{self, OwnHandler::Kind::turn_for_alarm}); });
  }
}

RONDO_DECL void LoopCore::hold_host(bool holds) noexcept {
  if (std::exchange(holds_host_, holds) == holds) return;
  if (holds) {
    host.add_work();
  } else {
    host.remove_work();
  }
}

// Taking the handler's pointer saves two atomic operations. The `EventLoop` has another, since it is open.
RONDO_DECL void LoopCore::post_turn(Pointer& self) {
  if (is_turn_posted_) return;
  host.post(OwnHandler{std::move(self), OwnHandler::Kind::turn});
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

}  // namespace rondo::detail
