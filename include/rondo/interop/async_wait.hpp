#pragma once

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>
#include <optional>
#include <rondo/loop/event_loop.hpp>

namespace rondo {
namespace detail {

/// Asio passes a value even with an error, so one that has no default comes in an optional.
template <class T>
using PassedValue = std::conditional_t<std::is_default_constructible_v<T>, T, std::optional<Stored<T>>>;

template <class T>
struct WaitSignature {
  using type = void(std::exception_ptr, PassedValue<T>);
};
template <>
struct WaitSignature<void> {
  using type = void(std::exception_ptr);
};

/// What a cancellation, which may come on any thread, finds when it reaches the loop.
struct CancelTarget {
  StateBase* task = nullptr;
  bool is_cancelled = false;
};

/// Holds an Asio handler until a Task has settled, and then completes it on the handler's own executor.
template <class T, class Handler, class HandlerExecutor>
class HandlerWaiter final : public Waiter, public Operation {
 public:
  HandlerWaiter(LoopCore& loop, Handler handler, HandlerExecutor executor, std::shared_ptr<CancelTarget> target)
      : Waiter(loop.context),
        pending_(Pending{std::move(handler), std::move(executor)}),
        target_(std::move(target)) {
    loop.operations.waiting.push_back(*this);
  }

  ~HandlerWaiter() {
    Operation::unlink();
    if (target_) target_->task = nullptr;
  }

  void start(Realm& realm, Task<T> task) noexcept {
    task_ = Access::release(task);
    consume(*task_);
    realm.subscribe(*this, *task_);
    if (!target_) return;
    target_->task = task_.get();
    if (target_->is_cancelled) realm.abort(*task_);
  }

  void run(Scheduler& /*scheduler*/) override {
    const ScopeExit free([this] { discard(); });
    std::exception_ptr error = task_->is_rejected() ? error_for_asio(*task_->failure) : nullptr;
    if constexpr (std::is_void_v<T>) {
      complete(std::move(error));
    } else if (error) {
      complete(std::move(error), PassedValue<T>());
    } else {
      complete(std::move(error), PassedValue<T>(task_->template take<true>()));
    }
  }

  void discard() noexcept override {
    take_source();
    BlockPool::destroy(this);
  }

  void cancel() noexcept override { std::exchange(pending_, std::nullopt); }

 private:
  struct Pending {
    Handler handler;
    HandlerExecutor executor;
  };

  static std::exception_ptr error_for_asio(const Failure& failure) {
    if (!failure.is_abort()) return failure.error();
    return std::make_exception_ptr(boost::system::system_error(boost::asio::error::operation_aborted));
  }

  template <class... Results>
  void complete(Results... results) {
    pending_->executor.execute(
        [handler = std::move(pending_->handler), ... results = std::move(results)]() mutable {
          boost::asio::get_associated_cancellation_slot(handler).clear();
          std::move(handler)(std::move(results)...);
        });
  }

  std::optional<Pending> pending_;
  std::shared_ptr<CancelTarget> target_;
  Ref<State<T>> task_;
};

/// Asio's initiation: on the loop, calls `start` for a Task and hands its outcome to the handler.
template <class T>
struct InitiateWait {
  template <class Handler, class Start>
  void operator()(Handler handler, const LoopExecutor& home, Start start, bool is_posted) const {
    namespace asio = boost::asio;
    auto executor =
        asio::prefer(asio::get_associated_executor(handler, home), asio::execution::outstanding_work.tracked);
    auto target = listen_for_cancellation(handler, home);
    auto begin = [target = std::move(target), handler = std::move(handler), executor = std::move(executor),
                  start = std::move(start)]() mutable {
      auto& loop = LoopCore::of(*current_scheduler);
      Task<T> task = task_of(std::move(start), loop);
      using Waiter = HandlerWaiter<T, Handler, decltype(executor)>;
      loop.pool.template create<Waiter>(loop, std::move(handler), std::move(executor), std::move(target))
          ->start(loop, std::move(task));
    };
    (is_posted ? home.require(asio::execution::blocking.never) : home).execute(std::move(begin));
  }

  template <class Start>
  static Task<T> task_of(Start start, Realm& realm) {
    if constexpr (Thenable<Start>) {
      return start;
    } else {
      return task_from(realm, "async_wait()", [&] { return invoke_kept(realm, std::move(start)); });
    }
  }

  template <class Handler>
  static std::shared_ptr<CancelTarget> listen_for_cancellation(const Handler& handler,
                                                               const LoopExecutor& home) {
    auto slot = boost::asio::get_associated_cancellation_slot(handler);
    if (!slot.is_connected()) return nullptr;
    auto target = std::make_shared<CancelTarget>();
    slot.assign([target, home](boost::asio::cancellation_type type) {
      if (!(type & boost::asio::cancellation_type::terminal)) return;
      home.execute([target] {
        target->is_cancelled = true;
        if (target->task) Realm::of(*current_scheduler).abort(*target->task);
      });
    });
    return target;
  }
};

}  // namespace detail

/// Hands a Task or Promise of the current loop to an Asio completion token, with the signature
/// `void(std::exception_ptr, T)`. A terminal cancellation aborts the Task, or stops waiting for the Promise;
/// an abort arrives as `operation_aborted`. The handler runs on its own executor, or else on the loop.
template <Thenable H,
          boost::asio::completion_token_for<typename detail::WaitSignature<detail::ValueOf<H>>::type> Token>
auto async_wait(H&& handle, Token&& token) {
  using T = detail::ValueOf<H>;
  Task<T> task = detail::to_task(std::forward<H>(handle), "async_wait()");
  LoopExecutor home(detail::LoopCore::of(*detail::current_scheduler).shared_from_this());
  return boost::asio::async_initiate<Token, typename detail::WaitSignature<T>::type>(
      detail::InitiateWait<T>(), token, std::move(home), std::move(task), false);
}

/// The same from any thread: posts `start` to `loop`, and waits for the Task or Promise that it returns.
template <Callback Start, class Token, class T = detail::ValueOf<detail::ResultOf<Start>>>
  requires boost::asio::completion_token_for<Token, typename detail::WaitSignature<T>::type>
auto async_wait(const EventLoop& loop, Start&& start, Token&& token) {
  return boost::asio::async_initiate<Token, typename detail::WaitSignature<T>::type>(
      detail::InitiateWait<T>(), token, loop.executor(), std::forward<Start>(start), true);
}

}  // namespace rondo
