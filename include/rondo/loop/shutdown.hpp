#pragma once

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/dispatch.hpp>
#include <optional>
#include <rondo/loop/executor.hpp>
#include <rondo/loop/loop_local.hpp>
#include <vector>

namespace rondo::detail {

/// Aborts a loop's coroutines and chains of Tasks, waits for the coroutines and all clean-up, and stops the
/// loop. A loop has one.
class Shutdown final : public Waiter {
 public:
  Shutdown() noexcept : Waiter(nullptr) {}

  /// `done` is destroyed when the shutdown has ended, or at teardown if that comes first.
  void start(LoopCore& loop, std::shared_ptr<void> done) {
    done_.push_back(std::move(done));
    if (done_.size() != 1) return;
    loop_ = &loop;
    rounds_left_ = pauses_left_ = most_rounds;
    loop.queue_macrotask(*this);
  }

  /// Ends a Task of the loop's own that waits for the shutdown, which would wait for a shield round it.
  void abort_own_wait(const std::same_as<LoopExecutor> auto& operation) {
    LoopCore& loop = operation.core();
    internal_executor(operation.core())
        .require(boost::asio::execution::blocking.never)
        .execute([this, &loop, operation] {
          if (rounds_left_ == most_rounds) return abort_own_wait(operation);  // its awaiter is aborted first
          const Ref<StateBase> task(loop.operations.task_of(operation.operation_id()));
          const auto is_shielded = [](const StateBase& state) { return state.flags.shielded; };
          if (!task || !(task->flags.is_task || is_shielded(*task) || task->is_awaited_by(is_shielded))) return;
          task->flags.shielded = false;
          loop.abort(*task);
        });
  }

  void run(Scheduler& scheduler) override {
    LoopCore& loop = LoopCore::of(scheduler);
    take_source();
    bool goes_on = false;
    const ScopeExit finish([&] {
      if (goes_on) return;
      std::exchange(done_, {});
      loop.stop();
    });
    while (!running_.empty() && !running_.back()->is_pending()) running_.pop_back();
    // Among microtasks a Task may be on its way from one owner to the next, or clean-up about to start.
    if (running_.empty() && rounds_left_ == 0) return;
    if (running_.empty() && loop.microtasks.empty()) begin_round();
    goes_on = !running_.empty() || !loop.microtasks.empty();
    if (!running_.empty()) {
      const Ref<StateBase> next = std::move(running_.back());  // held no longer, so that it can be abandoned
      running_.pop_back();
      loop.watch(*this, *next);
    } else if (goes_on) {
      loop.queue_macrotask(*this);
    }
  }

  void abandon() noexcept override {
    unlink();
    loop_->queue_microtask(*this);
  }

  void discard() noexcept override {
    take_source();
    running_.clear();
  }

 private:
  // An interval or a listener can go on starting coroutines for ever.
  static constexpr int most_rounds = 16;

  enum class Reach : std::uint8_t {
    all_but_held,  // a Task that has a handle and no consumer may be a step of clean-up, to be awaited later
    tasks,
    shared_chains  // last, since clean-up may need their values
  };

  void begin_round() {
    if (rounds_left_ != most_rounds && pauses_left_ != 0) gather_clean_up();
    if (!running_.empty()) {
      --pauses_left_;
      return abort_roots(Reach::all_but_held);
    }
    --rounds_left_;
    abort_roots(Reach::tasks);
    if (running_.empty() && loop_->microtasks.empty()) abort_roots(Reach::shared_chains);
  }

  // Only the roots are aborted, and pass it down, so that shields hold. A Task is a root unless its consumer
  // would pass an abort on, which a Promise's chain or an Asio handler does not.
  void abort_roots(Reach reach) {
    const auto for_each_abortable = [&](auto visit) {
      loop_->for_each_waiter([&](Waiter& waiter) {
        StateBase* const product = waiter.awaited_as();
        if (!product) return;
        const bool is_task = reach == Reach::shared_chains ? product->began_as_task() : product->flags.is_task;
        if (is_task || product->flags.shielded || waiter.suspension_point()) visit(waiter, *product);
      });
    };
    for_each_abortable([](Waiter& /*waiter*/, StateBase& product) { product.is_marked = true; });
    for_each_abortable([](Waiter& waiter, StateBase& /*product*/) {
      if (waiter.source && waiter.source->flags.is_task) waiter.source->is_marked = false;
    });
    const bool spares_held = reach == Reach::all_but_held;
    std::vector<Ref<StateBase>> roots;
    for_each_abortable([&](Waiter& waiter, StateBase& product) {
      if (waiter.suspension_point() && !spares_held) running_.emplace_back(&product);
      const bool is_held = product.flags.owned && !product.flags.consumed;
      if (product.is_marked && !(spares_held && is_held)) roots.emplace_back(&product);
    });
    for (const auto& root : roots) loop_->abort(*root);
    gather_clean_up();
  }

  void gather_clean_up() {
    loop_->for_each_waiter([&](Waiter& waiter) {
      if (StateBase* const clean_up = waiter.clean_up()) running_.emplace_back(clean_up);
    });
  }

  LoopCore* loop_ = nullptr;
  std::vector<Ref<StateBase>> running_;
  std::vector<std::shared_ptr<void>> done_;
  int rounds_left_ = 0;
  int pauses_left_ = 0;  // rounds that only let clean-up finish
};

RONDO_VISIBLE inline constinit LoopLocal<Shutdown> loop_shutdown;

/// Completes an Asio handler when it is destroyed, and holds work on its executor until then.
template <class Handler>
class CompleteOnExit {
  static auto track(const Handler& handler) {
    return boost::asio::prefer(boost::asio::get_associated_executor(handler),
                               boost::asio::execution::outstanding_work.tracked);
  }

 public:
  explicit CompleteOnExit(Handler handler) : work_(track(handler)), handler_(std::move(handler)) {}
  CompleteOnExit(const CompleteOnExit&) = delete;
  CompleteOnExit& operator=(const CompleteOnExit&) = delete;
  ~CompleteOnExit() {
    if (handler_) boost::asio::dispatch(std::move(*handler_));
  }

  /// A coroutine that awaits its own loop's shutdown is one of those that are aborted and waited for. So there,
  /// a cancellation destroys the handler, which `use_task` takes as the abort.
  static std::shared_ptr<void> make(Handler handler, const LoopExecutor& loop) {
    auto slot = boost::asio::get_associated_cancellation_slot(handler);
    auto self = std::make_shared<CompleteOnExit>(std::move(handler));
    if (!slot.is_connected() || !loop.running_in_this_thread()) return self;
    if constexpr (std::same_as<boost::asio::associated_executor_t<Handler>, LoopExecutor>) {
      if (self->work_.running_in_this_thread()) loop_shutdown->abort_own_wait(self->work_);
    }
    slot.assign([weak = std::weak_ptr(self), home = loop.require(boost::asio::execution::blocking.never)](
                    boost::asio::cancellation_type /*type*/) {
      home.execute([weak] {
        if (const auto cancelled = weak.lock()) cancelled->handler_.reset();
      });
    });
    return self;
  }

 private:
  decltype(track(std::declval<const Handler&>())) work_;
  std::optional<Handler> handler_;
};

inline void start_shutdown(LoopCore& loop, std::shared_ptr<void> done) {
  internal_executor(loop).execute(
      [&loop, done = std::move(done)]() mutable { loop_shutdown->start(loop, std::move(done)); });
}

}  // namespace rondo::detail
