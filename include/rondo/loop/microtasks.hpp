#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <rondo/loop/timers.hpp>

namespace rondo {
namespace detail {

/// A job that calls a function once.
///
/// Nearly every type of callback is queued from one place, so the type keeps that place for an error's report,
/// and its jobs stay small.
template <class F>
class CallbackJob final : public Job {
 public:
  template <class G>
  CallbackJob(Context* inherited, G&& callback) : Job(inherited), callback_(std::forward<G>(callback)) {}

  RONDO_HOT static bool has_place(Where where) noexcept {
    return is_same(place.load(std::memory_order_relaxed), where);
  }

  /// Makes `where` this type's place, unless it has one.
  static bool take_place(Where where) noexcept {
    Where none;
    return where.line() != 0 && place.load().line() == 0 && place.compare_exchange_strong(none, where);
  }

  void run(Scheduler& scheduler) override {
    const ScopeExit free([this] { BlockPool::destroy(this); });
    try {
      static_cast<void>(invoke_kept(Realm::of(scheduler), std::move(callback_)));
    } catch (...) {
      scheduler.rethrow_from(place);
    }
  }
  void discard() noexcept override { BlockPool::destroy(this); }

 private:
  static inline constinit std::atomic<Where> place{Where()};

  static bool is_same(const Where& a, const Where& b) noexcept {
    using Bytes = std::array<std::byte, sizeof(Where)>;
    return std::memcmp(std::bit_cast<Bytes>(a).data(), std::bit_cast<Bytes>(b).data(), sizeof(Where)) == 0;
  }

  [[no_unique_address]] F callback_;
};

/// Stands for a job that comes from another place than its type's.
class JobFromElsewhere final : public Job {
 public:
  JobFromElsewhere(Job& job, Where where) noexcept : Job(job.context.get()), job_(job), where_(where) {}

  BOOST_NOINLINE static Job& wrap(Scheduler& loop, Job& job, Where where, bool (*take_place)(Where)) {
    if (take_place(where)) return job;
    try {
      return *loop.pool.create<JobFromElsewhere>(job, where);
    } catch (...) {
      job.discard();
      throw;
    }
  }

  void run(Scheduler& scheduler) override {
    const ScopeExit free([this] { BlockPool::destroy(this); });
    scheduler.call_from(where_, [&] { job_.run(scheduler); });
  }
  void discard() noexcept override {
    job_.discard();
    BlockPool::destroy(this);
  }

 private:
  Job& job_;
  Where where_;
};

template <class F>
RONDO_HOT Job& make_job(Scheduler& loop, F&& callback, Where where) {
  using Plain = CallbackJob<std::decay_t<F>>;
  Job* job = loop.pool.create<Plain>(loop.context, std::forward<F>(callback));
  if (!Plain::has_place(where)) [[unlikely]]
    job = &JobFromElsewhere::wrap(loop, *job, where, Plain::take_place);
  loop.note_created(*job, where);
  return *job;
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
