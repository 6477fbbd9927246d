#pragma once

// How a loop goes from one `Stage` to the next.

#include <rondo/loop/alarm.hpp>
#include <rondo/loop/loop_core.hpp>

namespace rondo::detail {

/// Posted to a host that is being destroyed. Its scheduler shuts down last and destroys handlers in order, so
/// this one goes when all of that host's operations have, and while sockets can still be closed.
struct LoopCore::LastHandler {
  explicit LastHandler(Pointer core) noexcept : self(std::move(core)) {}
  LastHandler(LastHandler&&) noexcept = default;
  ~LastHandler() {
    if (!self) return;
    const Scope scope(*self);
    if (self->stage() == Stage::awaiting_poll) self->cancel_operations();
    self->wait_for_operations();
    if (!self->operations.awaited.empty()) self->cancel_sockets();
  }

  void operator()() const {}

  Pointer self;
};

/// Whether `waiter` is a link, by which a destructor that lets go of a Task would find the frames behind it.
inline bool leads_to_frame(Waiter& waiter) noexcept {
  const StateBase* const source = waiter.source;
  return !waiter.suspension_point() && waiter.product() && source && source->flags.is_task &&
         source->is_pending();
}

RONDO_DECL void LoopCore::close() noexcept {
  is_stopping = true;
  if (!gate.is_held_here()) halt();  // or an endless chain of microtasks would keep this thread waiting
  const Scope scope(*this);
  if (stage() == Stage::open) stage_ = Stage::closing;
}

RONDO_DECL void LoopCore::on_host_shutdown() noexcept {
  if (host.is_gone()) return;
  const Scope scope(*this);
  try {
    if (!operations.awaited.empty()) host.post_to_io(LastHandler(shared_from_this()));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they are left to end by themselves
  }
  host.mark_gone();
  close();
}

[[gnu::cold]] RONDO_DECL void LoopCore::advance_teardown() noexcept {
  if (stage() == Stage::closing) {
    join_threads();
    if (host.is_owned()) host.discard_handlers();
    if (host.is_owned() || operations.awaited.empty()) {
      cancel_operations();
      wait_for_operations();
    } else {
      await_poll();
    }
  }
  gate.deliver_mail();  // the handlers of operations that have ended
  if (!operations.awaited.empty()) return;
  if (stage() == Stage::awaiting_poll) cancel_operations();
  while (discard_jobs() || discard_attachments() || cancel_sockets()) {
  }
  if (host.is_owned()) host.discard_handlers();  // those of operations that destructors started
  pool.release_slabs();
  stage_ = Stage::finished;
}

RONDO_DECL void LoopCore::join_threads() noexcept {
  stage_ = Stage::joining;
  mark_closed();
  halt();
  alarm_.reset();
  hold_host(false);
  operations.threads.for_each([](ThreadedWork& work) { work.request_stop(); });
  while (!operations.threads.empty()) operations.threads.front().cancel();
  Operations::cancel_all(operations.resolvers);
}

// Cancelling the operation of a destroyed socket is a use-after-free, and such an operation goes only when its
// completion is run. A timer that is due completes in the host's next poll, and so behind every such
// completion.
RONDO_DECL void LoopCore::await_poll() noexcept {
  stage_ = Stage::awaiting_poll;
  if (host.is_gone()) return;  // the last handler takes its place
  try {
    auto timer = std::make_unique<Alarm::Timer>(host.io(), TimePoint());
    Alarm::Timer& due = *timer;
    due.async_wait([self = shared_from_this(), timer = std::move(timer)](boost::system::error_code /*error*/) {
      const Scope scope(*self);
      if (self->stage() == Stage::awaiting_poll) self->cancel_operations();
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they go with the host instead
  }
}

// In this order, since a handler that waits for a Task may own the socket of an operation.
RONDO_DECL void LoopCore::cancel_operations() noexcept {
  stage_ = Stage::awaiting_operations;
  gate.deliver_mail();
  Operations::cancel_all(operations.awaited);
  Operations::cancel_all(operations.waiting);
}

// Those that are left belong to other contexts. One that nobody is running would never end them.
RONDO_DECL void LoopCore::wait_for_operations() noexcept {
  gate.deliver_until([this] { return operations.worth_waiting_for == 0; },
                     std::chrono::steady_clock::now() + patience);
}

RONDO_DECL bool LoopCore::cancel_sockets() noexcept {
  const bool had_any = !operations.sockets.empty();
  while (Operation* socket = operations.sockets.pop_front()) socket->cancel();
  return had_any;
}

RONDO_DECL bool LoopCore::discard_jobs() noexcept {
  gather_jobs();
  if (microtasks.empty()) return false;
  microtasks.sort_for_teardown();
  bool has_frames = false;
  microtasks.for_each([&](Job& job) { has_frames = has_frames || job.teardown_rank() != Job::highest_rank; });
  microtasks.push_back(end_of_round_);
  while (end_of_round_.is_linked()) {
    Job& job = microtasks.pop_front();
    Waiter* const waiter = has_frames ? job.as_waiter() : nullptr;
    if (waiter && leads_to_frame(*waiter)) {
      microtasks.push_back(job);
      waiter->shed();
    } else {
      job.discard();
    }
  }
  return true;
}

// Hooks and locals can own anything, so their destructors may leave more to discard.
RONDO_DECL bool LoopCore::discard_attachments() noexcept {
  const bool had_any = uncaught_hook || rejections.unhandled_hook || rejections.handled_hook ||
                       rejections.has_reports() || last_thrown || !local_owners.empty();
  for (ErrorHook* hook : {&uncaught_hook, &rejections.unhandled_hook, &rejections.handled_hook}) {
    std::exchange(*hook, nullptr);
  }
  if (!local_owners.empty()) {
    const auto [key, youngest] = std::move(local_owners.back());
    local_owners.pop_back();
    locals.erase(key);
  }
  last_thrown.reset();
  rejections.flush();
  return had_any;
}

}  // namespace rondo::detail
