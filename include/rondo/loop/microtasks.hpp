#pragma once

#include <rondo/loop/timers.hpp>

namespace rondo {
namespace detail {

/// A job that calls a function once.
template <class F>
class CallbackJob final : public Job {
 public:
  template <class G>
  CallbackJob(Context* inherited, G&& callback, Where where) : Job(inherited), where_(where), callback_(std::forward<G>(callback)) {}

  void run(Scheduler& scheduler) override {
    const ScopeExit free([this] { BlockPool::destroy(this); });
    scheduler.call_from(where_, [&] { static_cast<void>(invoke_kept(Realm::of(scheduler), std::move(callback_))); });
  }
  void discard() noexcept override { BlockPool::destroy(this); }

 private:
  Where where_;
  [[no_unique_address]] F callback_;
};

template <class F>
RONDO_HOT Job& make_job(Scheduler& loop, F&& callback, Where where) {
  Job& job = *loop.pool.create<CallbackJob<std::decay_t<F>>>(loop.context, std::forward<F>(callback), where);
  loop.note_created(job, where);
  return job;
}

}  // namespace detail

/// Calls `callback` as a microtask, in line with promise handlers and resumed coroutines.
template <Callback F>
void queue_microtask(F&& callback, detail::Where where = detail::Where::current()) {
  auto& loop = detail::current<detail::Scheduler>("queue_microtask()");
  loop.queue_microtask(detail::make_job(loop, std::forward<F>(callback), where));
}

/// Calls `callback` when the current callback has returned, before microtasks; if called from a microtask,
/// once they have all run. Throws `UsageError` in the browser profile.
template <Callback F>
void next_tick(F&& callback, detail::Where where = detail::Where::current()) {
  auto& loop = detail::current<detail::Scheduler>("next_tick()");
  detail::require_node_queues(loop, "next_tick()");
  loop.queue_tick(detail::make_job(loop, std::forward<F>(callback), where));
}

}  // namespace rondo
