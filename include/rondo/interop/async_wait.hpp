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

/// Holds an Asio handler until a Task has settled, and then completes it on the handler's own executor.
/// Any thread may make it; only the loop touches it after that, and the loop has its last count.
template <class T, class Handler, class HandlerExecutor>
class HandlerWait final : public Waiter, public Operation, public Revocable {
 public:
  HandlerWait(Handler handler, HandlerExecutor executor)
      : Waiter(nullptr), pending_(Pending{std::move(handler), std::move(executor)}) {}

  // A wait that comes too late for the loop is never started.
  ~HandlerWait() {
    if (is_of_helper && current_scheduler) HandlerWait::revoke();
  }

  /// Whether the loop may have to wait for the thread that waits here.
  bool is_of_helper = false;

  /// `make_task` gives the Task to wait for.
  template <class MakeTask>
  static void start(std::shared_ptr<HandlerWait> self, MakeTask make_task) {
    if (!self->pending_) return;
    auto& loop = LoopCore::of(*current_scheduler);
    Task<T> task = make_task(loop);
    HandlerWait& wait = *self;
    wait.self_ = std::move(self);
    wait.context = Ref(loop.context);
    wait.task_ = Access::release(task);
    loop.operations.waiting.push_back(wait);
    consume(*wait.task_);
    loop.subscribe(wait, *wait.task_);
    if (wait.is_cancelled_) loop.abort(*wait.task_);
  }

  void abort() noexcept {
    is_cancelled_ = true;
    if (task_) Realm::of(*current_scheduler).abort(*task_);
  }

  void run(Scheduler& /*scheduler*/) override {
    const ScopeExit free([this] { discard(); });
    complete();
  }

  void discard() noexcept override {
    const auto alive = std::move(self_);
    Operation::unlink();
    take_source();
    pending_.reset();
    task_.reset();
    context.reset();
  }

  void cancel() noexcept override { std::exchange(pending_, std::nullopt); }

  // The Task may have borrowed from the thread that waits.
  void revoke() noexcept override {
    is_revoked_ = true;
    if (task_) let_go(*Ref(task_));
    try {
      complete();
    } catch (...) {
      Scheduler::print({std::current_exception(), {}});
    }
  }

 private:
  struct Pending {
    Handler handler;
    HandlerExecutor executor;
  };

  std::exception_ptr error_for_asio() const {
    if (task_ && task_->is_fulfilled()) return nullptr;
    if (task_ && task_->is_rejected() && !task_->failure->is_abort()) return task_->failure->error();
    return std::make_exception_ptr(boost::system::system_error(boost::asio::error::operation_aborted));
  }

  void complete() {
    if (!pending_) return;
    std::exception_ptr error = error_for_asio();
    if constexpr (std::is_void_v<T>) {
      complete_with(std::move(error));
    } else if (error) {
      complete_with(std::move(error), PassedValue<T>());
    } else {
      complete_with(std::move(error), PassedValue<T>(task_->template take<true>()));
    }
  }

  template <class... Results>
  void complete_with(Results... results) {
    Pending pending = std::move(*pending_);
    pending_.reset();
    auto call = [handler = std::move(pending.handler), ... results = std::move(results)]() mutable {
      boost::asio::get_associated_cancellation_slot(handler).clear();
      std::move(handler)(std::move(results)...);
    };
    // A loop that is being torn down runs no handler, but is waiting for the thread that waits for this one.
    if constexpr (std::same_as<HandlerExecutor, LoopExecutor>) {
      if (is_revoked_ && pending.executor.running_in_this_thread()) return call();
    }
    pending.executor.execute(std::move(call));
  }

  std::optional<Pending> pending_;
  std::shared_ptr<HandlerWait> self_;  // while it waits
  Ref<State<T>> task_;
  bool is_cancelled_ = false;
  bool is_revoked_ = false;
};

/// Asio's initiation: on the loop, calls `start` for a Task and hands its outcome to the handler.
template <class T>
class InitiateWait {
 public:
  using executor_type = LoopExecutor;

  InitiateWait(LoopExecutor home, bool is_posted) noexcept : home_(std::move(home)), is_posted_(is_posted) {}

  /// For tokens such as `cancel_after`, which need a timer.
  executor_type get_executor() const noexcept { return home_; }

  bool is_being_run() const noexcept { return home_.core().run_state != LoopCore::Run::none; }

  template <class Handler, class Start>
  void operator()(Handler handler, Start start) const {
    namespace asio = boost::asio;
    auto executor =
        asio::prefer(asio::get_associated_executor(handler, home_), asio::execution::outstanding_work.tracked);
    using Wait = HandlerWait<T, Handler, decltype(executor)>;
    auto slot = asio::get_associated_cancellation_slot(handler);
    auto wait = std::make_shared<Wait>(std::move(handler), std::move(executor));
    const LoopExecutor home = internal_executor(home_.core());
    if (slot.is_connected()) {
      slot.assign([weak = std::weak_ptr(wait), home](asio::cancellation_type type) {
        if (!(type & asio::cancellation_type::terminal)) return;
        home.execute([weak] {
          if (const auto cancelled = weak.lock()) cancelled->abort();
        });
      });
    }
    if (HelperThread* helper = HelperThread::of(home.core())) {
      helper->add_wait(wait);
      wait->is_of_helper = true;
    }
    auto begin = [wait = std::move(wait), start = std::move(start),
                  values = home.core().callers_values()]() mutable {
      const ContextScope scope(*current_scheduler, std::move(values));
      Wait::start(std::move(wait), [&](Realm& realm) { return task_of(std::move(start), realm); });
    };
    (is_posted_ ? home.require(asio::execution::blocking.never) : home).execute(std::move(begin));
  }

 private:
  template <class Start>
  static Task<T> task_of(Start start, Realm& realm) {
    if constexpr (Thenable<Start>) {
      return start;
    } else {
      return task_from(realm, "async_wait()", [&] { return invoke_kept(realm, std::move(start)); });
    }
  }

  LoopExecutor home_;
  bool is_posted_;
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
      detail::InitiateWait<T>(std::move(home), false), token, std::move(task));
}

/// The same from any thread: posts `start` to `loop`, and waits for the Task or Promise that it returns.
template <Callback Start, class Token, class T = detail::ValueOf<detail::ResultOf<Start>>>
  requires boost::asio::completion_token_for<Token, typename detail::WaitSignature<T>::type>
auto async_wait(const EventLoop& loop, Start&& start, Token&& token) {
  return boost::asio::async_initiate<Token, typename detail::WaitSignature<T>::type>(
      detail::InitiateWait<T>(loop.executor(), true), token, std::forward<Start>(start));
}

}  // namespace rondo
