#pragma once

#include <boost/asio/thread_pool.hpp>
#include <rondo/interop/completion.hpp>
#include <stop_token>

namespace rondo {
namespace detail {

/// One pool for the process. It is never destroyed, since loops that are themselves static may need it.
template <class Pool = boost::asio::thread_pool>
RONDO_VISIBLE Pool& offload_pool() {
  constexpr unsigned fewest_threads = 4;  // blocking calls share it with computation
  static auto* const pool = new Pool(std::max(fewest_threads, std::thread::hardware_concurrency()));
  return *pool;
}

template <class F>
using OffloadResult = std::remove_cvref_t<ValueResult<F, std::stop_token>>;

template <class F>
class OffloadJob final : public Operation {
  using T = OffloadResult<F>;

 public:
  template <class G>
  static void start(G&& work, Completion<T> completion) {
    auto& loop = LoopCore::of(*current_scheduler);
    auto slot = completion.slot();
    const auto job = std::make_shared<OffloadJob>(std::forward<G>(work), std::move(completion));
    slot.assign([weak = std::weak_ptr(job)](boost::asio::cancellation_type /*type*/) {
      if (const auto aborted = weak.lock()) aborted->abort();
    });
    auto& pool = offload_pool<std::conditional_t<sizeof(F) != 0, boost::asio::thread_pool, void>>();
    boost::asio::require(pool.get_executor(), boost::asio::execution::blocking.never).execute([job] {
      job->run(job);
    });
    job->listed_ = job;
    loop.operations.threads.push_back(*job);
    ++loop.clock_holds;
  }

  template <class G>
  OffloadJob(G&& work, Completion<T> completion)
      : work_(std::in_place, std::forward<G>(work)), completion_(std::move(completion)) {}

  // Teardown: the work may point into a frame, so it is waited for.
  void cancel() noexcept override {
    const auto alive = std::move(listed_);
    stop_.request_stop();
    if (claim()) {
      const Completion<T> unused = std::move(completion_);
    } else {
      is_done_.wait(false);
    }
    work_.reset();
  }

 private:
  bool claim() noexcept { return !is_claimed_.exchange(true); }

  void run(const std::shared_ptr<OffloadJob>& self) noexcept {
    if (!claim()) return;
    const ScopeExit done([this] { mark_done(); });
    try {
      if constexpr (std::is_void_v<T>) {
        call();
        value_.emplace();
      } else {
        value_.emplace(call());
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    try {
      std::move(completion_).finish([self](Realm& realm, State<T>& state) { self->come_home(realm, state); });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the dropped completion fails the Task
    }
  }

  decltype(auto) call() {
    if constexpr (TakesValue<F, std::stop_token>) {
      return (*work_)(stop_.get_token());
    } else {
      return (*work_)();
    }
  }

  void abort() {
    stop_.request_stop();
    if (!claim()) return;
    mark_done();
    error_ = abort_error();
    std::move(completion_).finish([this](Realm& realm, State<T>& state) { come_home(realm, state); });
  }

  void mark_done() noexcept {
    is_done_ = true;
    is_done_.notify_all();
  }

  // The work and its result are destroyed here, so they may own things that belong to the loop.
  void come_home(Realm& realm, State<T>& state) noexcept {
    unlink();
    --LoopCore::of(realm).clock_holds;
    work_.reset();
    if (error_) {
      realm.reject(state, std::exchange(error_, nullptr));
    } else {
      resolve_with_result(realm, state, [this] { return std::move(*value_); });
    }
    value_.reset();
    listed_.reset();
  }

  std::optional<F> work_;
  Completion<T> completion_;
  std::optional<Stored<T>> value_;
  std::exception_ptr error_;
  std::stop_source stop_;
  std::shared_ptr<OffloadJob> listed_;  // the loop's count
  std::atomic<bool> is_claimed_ = false;
  std::atomic<bool> is_done_ = false;
};

}  // namespace detail

/// Calls `work()`, or `work(stop_token)`, on a thread pool, and brings its value or exception home.
///
/// Aborting the Task drops work that has not started. Work that has is asked to stop through the token, and
/// is waited for, by teardown too, so it may borrow from its caller. It must not touch the loop's objects.
template <class F>
  requires detail::ValueHandler<F, std::stop_token> && (!Thenable<detail::OffloadResult<F>>)
auto offload(F&& work) {
  using T = detail::OffloadResult<F>;
  return detail::mark_for<F>(detail::start_operation<T>("offload()", [&](detail::Completion<T> completion) {
    detail::OffloadJob<std::decay_t<F>>::start(std::forward<F>(work), std::move(completion));
  }));
}

}  // namespace rondo
