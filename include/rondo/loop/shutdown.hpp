#pragma once

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/dispatch.hpp>
#include <rondo/loop/executor.hpp>
#include <vector>

namespace rondo::detail {

/// Aborts a loop's coroutines, waits until none is left, and stops the loop.
/// `Done` is destroyed at that point, or at teardown if that comes first.
template <class Done>
class Shutdown final : public Waiter {
 public:
  explicit Shutdown(Done done) : Waiter(nullptr), done_(std::move(done)) {}

  void run(Scheduler& scheduler) override {
    LoopCore& loop = LoopCore::of(scheduler);
    take_source();
    bool goes_on = false;
    const ScopeExit finish([&] {
      if (goes_on) return;
      BlockPool::destroy(this);
      loop.stop();
    });
    while (!running_.empty() && !running_.back()->is_pending()) running_.pop_back();
    if (running_.empty() && loop.microtasks.empty()) {
      abort_all(loop);  // again, since clean-up may have started more
      if (running_.empty()) return;
    }
    goes_on = true;
    // Among microtasks, a Task may be on its way from one owner to the next.
    running_.empty() ? loop.queue_task(*this) : loop.watch(*this, *running_.back());
  }

  void discard() noexcept override {
    take_source();
    BlockPool::destroy(this);
  }

 private:
  // Only the roots are aborted, and pass it down, so that shields hold. A Task is a root unless its consumer
  // would pass an abort on, which a Promise's chain or an Asio handler does not.
  void abort_all(Realm& realm) {
    const auto for_each_abortable = [&](auto visit) {
      realm.for_each_waiter([&](Waiter& waiter) {
        StateBase* const product = waiter.product();
        if (product && (product->flags.is_task || product->flags.shielded || waiter.suspension_point()))
          visit(waiter, *product);
      });
    };
    for_each_abortable([](Waiter& /*waiter*/, StateBase& product) { product.flags.is_root = true; });
    for_each_abortable([](Waiter& waiter, StateBase& /*product*/) {
      if (waiter.source && waiter.source->flags.is_task) waiter.source->flags.is_root = false;
    });
    std::vector<Ref<StateBase>> roots;
    for_each_abortable([&](Waiter& waiter, StateBase& product) {
      if (waiter.suspension_point()) running_.emplace_back(&product);
      if (product.flags.is_root) roots.emplace_back(&product);
    });
    for (const auto& root : roots) realm.abort(*root);
  }

  std::vector<Ref<StateBase>> running_;
  Done done_;
};

/// Completes an Asio handler when it is destroyed.
template <class Handler>
class CompleteOnExit {
 public:
  explicit CompleteOnExit(Handler handler) : handler_(std::move(handler)) {}
  CompleteOnExit(CompleteOnExit&& other) noexcept : handler_(std::move(other.handler_)) {
    other.handler_.reset();
  }
  ~CompleteOnExit() {
    if (handler_) boost::asio::dispatch(std::move(*handler_));
  }

 private:
  std::optional<Handler> handler_;
};

template <class Done>
void post_shutdown(const LoopExecutor& executor, Done done) {
  executor.require(boost::asio::execution::blocking.never).execute([done = std::move(done)]() mutable {
    Scheduler& loop = *current_scheduler;
    loop.queue_microtask(*loop.pool.create<Shutdown<Done>>(std::move(done)));
  });
}

}  // namespace rondo::detail
