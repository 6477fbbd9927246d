#pragma once

#include <rondo/loop/executor.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/threads/process_pool.hpp>
#include <stop_token>

namespace rondo {

struct OffloadOptions {
  /// Whether the work uses anything that it does not own. If not, letting go does not wait for it.
  /// A callable that captures nothing never borrows.
  bool borrows = true;
  /// The threads to run it on, in place of the process's own pool. It must outlive the work.
  boost::asio::thread_pool* pool = nullptr;
};

namespace detail {

template <class Pool = boost::asio::thread_pool>
RONDO_VISIBLE Pool& offload_pool() {
  constexpr unsigned fewest_threads = 4;  // blocking calls share it with computation
  static const unsigned threads = std::max(fewest_threads, std::thread::hardware_concurrency());
  static constinit ProcessPool<Pool> pool;
  return pool.get(threads);
}

template <class F>
using OffloadResult = std::remove_cvref_t<ValueResult<F, std::stop_token>>;

/// What the pool's thread has of offloaded work. The loop reads the outcome once the helper is done.
template <class F>
class OffloadedWork final : public HelperThread {
 public:
  template <class G>
  OffloadedWork(LoopCore& owner, G&& given, Where where)
      : HelperThread(owner, Posts::are_waits, where),
        work(std::in_place, std::forward<G>(given)),
        locals(owner.local_values()) {}

  /// True for whoever comes first: the pool, to run the work, or the loop, to drop it.
  bool claim() noexcept { return !is_claimed_.exchange(true); }

  void run() noexcept {
    const Working working(*this);
    offloaded_values = &locals;
    try {
      if constexpr (std::is_void_v<OffloadResult<F>>) {
        call();
        value.emplace();
      } else {
        value.emplace(call());
      }
    } catch (...) {
      error = std::current_exception();
      has_failed_to_stop = stop.stop_requested();
    }
    offloaded_values = nullptr;
  }

  std::optional<F> work;
  LocalValues locals;
  std::optional<Stored<OffloadResult<F>>> value;
  std::exception_ptr error;
  bool has_failed_to_stop = false;  // it threw after the request
  std::stop_source stop;
  ThreadedWork* task = nullptr;  // only the loop follows it

 private:
  decltype(auto) call() {
    if constexpr (TakesValue<F, std::stop_token>) {
      return (*work)(stop.get_token());
    } else {
      return (*work)();
    }
  }

  std::atomic<bool> is_claimed_ = false;
};

/// The Task of offloaded work. It is also the job that waits for the work when that Task is let go.
template <class F, class T = OffloadResult<F>>
class OffloadState final : public PooledState<OffloadState<F, T>, T>, public ThreadedWork, public Job {
 public:
  template <class G>
  static Task<T> start(LoopCore& loop, G&& work, OffloadOptions options, Where where) {
    using Pool = std::conditional_t<sizeof(F) != 0, boost::asio::thread_pool, void>;  // compiled only if used
    auto state = loop.make<OffloadState>(loop, std::forward<G>(work), options.borrows, where);
    if (loop.is_closed()) return make_handle<true>(std::move(state));
    Pool& pool = options.pool ? *options.pool : offload_pool<Pool>();
    boost::asio::require(pool.get_executor(), boost::asio::execution::blocking.never)
        .execute([shared = state->shared_] { run_on_pool(shared); });
    state->hold_ = hold_current_loop("offload()");
    state->shared_->task = Ref(state).leak();
    loop.operations.threads.push_back(*state);
    ++loop.clock_holds;
    return make_handle<true>(std::move(state));
  }

  template <class G>
  OffloadState(LoopCore& loop, G&& work, bool borrows, Where where)
      : PooledState<OffloadState, T>(loop.pending_key, true),
        Job(loop.context),
        shared_(std::make_shared<OffloadedWork<F>>(loop, std::forward<G>(work), where)),
        borrows_(borrows) {}

  StateBase* on_abort(Realm& /*realm*/) noexcept override {
    request_stop();
    if (was_dropped_) finish();
    return nullptr;
  }

  StateBase* on_let_go(Realm& realm) noexcept override {
    if (realm.is_closed()) {
      this->is_marked = ThreadedWork::is_linked();
    } else if (borrows_) {
      realm.queue_microtask(*Ref(this).leak());
    } else {
      realm.pass_failure(*this, nullptr);
    }
    return nullptr;
  }

  void request_stop() noexcept override {
    shared_->stop.request_stop();
    if (!shared_->claim()) return;
    was_dropped_ = true;
    shared_->mark_done();
  }

  void cancel() noexcept override {
    const Ref<StateBase> alive(this);
    if (!ThreadedWork::is_linked()) return;
    was_dropped_ = was_dropped_ || shared_->is_left_behind();
    if (was_dropped_ || shared_->wait_until_done()) return finish();
    ThreadedWork::unlink();  // the work is on this thread's stack, and comes home when it returns
  }

  bool is_let_go() noexcept override { return true; }
  void run(Scheduler& /*scheduler*/) override {
    const auto count = Ref<StateBase>::adopt(this);
    cancel();
  }
  void discard() noexcept override { this->release(); }

 private:
  static void run_on_pool(const std::shared_ptr<OffloadedWork<F>>& shared) noexcept {
    if (!shared->claim()) return;
    shared->run();
    try {
      internal_executor(*shared->loop).execute(ComeHome(shared));
    } catch (const std::bad_alloc&) {
      const LoopCore::Scope scope(*shared->loop);
      const ComeHome now(shared);
    }
  }

  /// Finishes the Task when the loop destroys it, whether or not it was still open to run it.
  struct ComeHome {
    explicit ComeHome(std::shared_ptr<OffloadedWork<F>> of) noexcept : shared(std::move(of)) {}
    ComeHome(ComeHome&&) noexcept = default;
    ~ComeHome() {
      if (shared && current_scheduler == shared->loop.get()) (*this)();
    }

    void operator()() const noexcept {
      if (shared->task) static_cast<OffloadState*>(shared->task)->finish();
    }

    std::shared_ptr<OffloadedWork<F>> shared;
  };

  // The work and its result are destroyed here, so they may own things that belong to the loop.
  void finish() noexcept {
    if (!std::exchange(shared_->task, nullptr)) return;
    const auto count = Ref<StateBase>::adopt(this);
    const auto shared = shared_;
    LoopCore& loop = *shared->loop;
    if (ThreadedWork::is_linked()) ThreadedWork::unlink();
    --loop.clock_holds;
    shared->work.reset();
    shared->locals.reset();
    if (!loop.is_closed()) settle(loop);
    shared->value.reset();
    shared->error = nullptr;
    hold_.reset();
  }

  void settle(Realm& realm) noexcept {
    const ContextScope scope(realm, context);
    if (was_dropped_ || this->flags.let_go) {
      if (this->is_pending()) realm.pass_failure(*this, nullptr);
      return report_failed_clean_up(realm);
    }
    if (shared_->error) return realm.reject(*this, shared_->error, shared_->origin);
    resolve_with_result(realm, *this, [this] { return std::move(*shared_->value); }, shared_->origin);
  }

  // Not as the Task's error, which would end the loop: to throw is also a common way to stop.
  void report_failed_clean_up(Realm& realm) noexcept {
    if (was_dropped_ || !shared_->has_failed_to_stop || shared_->has_lost_a_wait()) return;
    if (!is_quiet(shared_->error)) realm.report_and_go_on(*Failure::of(realm, shared_->error, shared_->origin));
  }

  std::shared_ptr<OffloadedWork<F>> shared_;
  std::optional<LoopExecutor> hold_;
  const bool borrows_;
  bool was_dropped_ = false;
};

}  // namespace detail

/// Calls `work()`, or `work(stop_token)`, on a thread pool, and brings its value or exception home. It sees the
/// caller's `AsyncLocal` values, and must not touch the loop's objects.
///
/// Aborting the Task drops work that has not started, and asks work that has to stop through the token. Letting
/// go and teardown block until that has ended, so it may borrow from its caller.
template <class F>
  requires detail::ValueHandler<F, std::stop_token> && (!Thenable<detail::OffloadResult<F>>)
auto offload(F&& work, OffloadOptions options = {}, detail::Where where = detail::Where::current()) {
  using Work = std::decay_t<F>;
  using State = detail::OffloadState<Work>;
  auto& loop = detail::current<detail::LoopCore>("offload()");
  options.borrows = options.borrows && !std::is_empty_v<Work> && !std::is_pointer_v<Work>;
  if (!detail::must_hold(loop)) return State::start(loop, std::forward<F>(work), options, where);
  return detail::hold(loop, [&loop, work = std::forward<F>(work), options, where]() mutable {
    return State::start(loop, std::move(work), options, where);
  });
}

}  // namespace rondo
