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
    const ScopeExit finish([&] {
      if (source) return;
      BlockPool::destroy(this);
      loop.stop();
    });
    while (!running_.empty() && !running_.back()->is_pending()) running_.pop_back();
    if (running_.empty()) abort_all(loop);  // again, since clean-up may have started more
    if (!running_.empty()) loop.watch(*this, *running_.back());
  }

  void discard() noexcept override {
    take_source();
    BlockPool::destroy(this);
  }

 private:
  // Only the roots are aborted, and pass it down, so that shields hold.
  void abort_all(Realm& realm) {
    std::vector<Ref<StateBase>> roots;
    realm.for_each_waiter([&](Waiter& waiter) {
      StateBase* const product = waiter.product();
      const bool is_coroutine = waiter.suspension_point() != nullptr;
      if (is_coroutine) running_.emplace_back(product);
      if (product && (product->flags.is_task ? !product->flags.consumed : is_coroutine))
        roots.emplace_back(product);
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
