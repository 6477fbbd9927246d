#pragma once

#include <rondo/loop/event_loop.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/threads/message_channel.hpp>
#include <rondo/threads/thread_safe_resolver.hpp>
#include <thread>

namespace rondo {

struct WorkerOptions {
  LoopOptions loop = {};
  /// How many messages may be on their way in each direction before senders wait.
  std::size_t capacity = default_message_capacity;
};

namespace detail {

/// What a worker's coroutines may borrow, so that its loop destroys it after them. The worker has then exited.
template <class Report>
struct WorkerScript {
  WorkerScript() = default;
  WorkerScript(const WorkerScript&) = delete;
  WorkerScript& operator=(const WorkerScript&) = delete;
  ~WorkerScript() {
    script.reset();
    try {
      if (exit) exit->resolve(std::move(failure));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the unused resolver fails the Task
    }
  }

  std::shared_ptr<void> script;
  Report failure;
  std::optional<ThreadSafeResolver<Report>> exit;
};

template <class Report>
RONDO_VISIBLE inline constinit LoopLocal<WorkerScript<Report>> worker_script{};

/// A thread that runs one loop. It is a template so that a program with no worker need not compile it.
template <class Report = ErrorReport>
class LoopThread final : public ThreadedWork {
 public:
  explicit LoopThread(Where where)
      : helper_(
            std::make_shared<HelperThread>(current<LoopCore>("a Worker"), HelperThread::Posts::stand, where)) {}
  ~LoopThread() {
    request_stop();
    if (!thread_.joinable()) return;
    const LoopCore::Scope scope(*helper_->loop);
    cancel();
  }

  /// `run(loop)` is called on the thread. The result, which no abort reaches, gives its error, if any, once the
  /// loop has been destroyed.
  template <class Run>
  Promise<Report> start(LoopOptions options, Run run) {
    auto exit = with_thread_safe_resolver<Report>();
    if (helper_->loop->is_closed()) return exit.task.share();
    exit_ = exit.resolver;
    auto loop = std::make_unique<EventLoop>(options);
    loop_ = loop->executor().core().shared_from_this();
    auto kept = std::make_shared<Run>(std::move(run));
    Run& script = *kept;
    Report& failure = hand_over(std::move(kept));
    thread_ = std::thread([helper = helper_, loop = std::move(loop), &script, &failure]() mutable {
      const HelperThread::Working working(*helper);
      try {
        script(*loop);
      } catch (...) {
        if (failure.error != std::current_exception()) failure = {std::current_exception(), {}};
      }
      loop.reset();
    });
    helper_->loop->operations.threads.push_back(*this);
    return exit.task.share();
  }

  void request_stop() noexcept override {
    if (!loop_) return;
    if (!helper_->is_left_behind()) return loop_->terminate();
    try {
      if (exit_) exit_->resolve(Report());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the resolver has failed the Promise
    }
  }

  void cancel() noexcept override {
    if (is_linked()) unlink();
    if (helper_->wait_until_done()) {
      thread_.join();
    } else {
      thread_.detach();
    }
  }

 private:
  // Returns where the loop keeps the report of the error that ends it.
  Report& hand_over(std::shared_ptr<void> script) {
    const LoopCore::Scope scope(*loop_);
    WorkerScript<Report>& kept = *worker_script<Report>;
    kept.script = std::move(script);
    kept.exit = exit_;
    return *(loop_->fatal_report = &kept.failure);
  }

  std::shared_ptr<HelperThread> helper_;
  LoopCore::Pointer loop_;
  std::optional<ThreadSafeResolver<Report>> exit_;  // for the child of a `fork`, which has no such thread
  std::thread thread_;
};

/// Lets the messages that have arrived be delivered first.
inline Promise<> after_queued_tasks() {
  auto turn = Promise<>::with_resolvers();
  Realm& realm = Realm::of(*current_scheduler);
  realm.queue_macrotask(make_job(realm, turn.resolve, Where()));
  return turn.promise;
}

}  // namespace detail

/// A thread with a loop of its own, which is sent `In` and sends `Out` back.
///
/// It keeps its owner's loop running until it exits: when it has nothing left to do, fails, or is terminated.
/// Destroying it terminates it, and blocks until its callback in progress has returned.
/// Thread safety: only the loop that made it may use it.
template <std::move_constructible In, std::move_constructible Out = In>
class Worker {
  using Thread = detail::LoopThread<>;

 public:
  /// The worker's end of the channel.
  using Port = MessagePort<Out, In>;

  /// Runs `script(port)`, which may be a coroutine, on a new thread. The port lasts until the worker exits.
  template <Callback<Port&> Script>
  explicit Worker(Script&& script, WorkerOptions options = {}, detail::Where where = detail::Where::current())
      : thread_(std::make_unique<Thread>(where)) {
    MessageChannel<In, Out> channel(options.capacity);
    port_ = std::move(channel.port1);
    auto run = [script = std::forward<Script>(script), port = std::move(channel.port2),
                owners_end = port_.core_.get(), where](EventLoop& loop) mutable {
      try {
        if constexpr (Thenable<detail::ResultOf<Script, Port&>>) {
          loop.run([&] { return script(port).then([] {}); }, where);
        } else {
          loop.run([&] { script(port); }, where);
        }
      } catch (...) {
        owners_end->note_failure_on_its_way();
        throw;
      }
    };
    const auto after_its_messages = [port = port_.core_] {
      return detail::after_queued_tasks().then([port] { return port->delivered(); });
    };
    const auto report = [weak = std::weak_ptr(error_listener_),
                         port = port_.core_](const ErrorReport& failure) {
      if (!failure.error) return;
      const auto listener = weak.lock();  // it goes with the Worker, as what it captures may
      if (listener && *listener) return detail::ErrorHook{*listener}(failure);
      if (port->hears_of_failure) return report_error(failure);
      if (!failure.awaits.empty()) detail::Scheduler::print(failure, "a worker failed");
      std::rethrow_exception(failure.error);
    };
    const auto exit = thread_->start(options.loop, std::move(run)).finally(after_its_messages);
    exit_ = exit.then(report, where);
    exit.settled().then([port = port_.core_] { port->note_failure_delivered(); });
  }

  Worker(Worker&&) noexcept = default;
  Worker& operator=(Worker other) noexcept {
    std::swap(error_listener_, other.error_listener_);
    std::swap(port_, other.port_);
    std::swap(exit_, other.exit_);
    std::swap(thread_, other.thread_);
    return *this;
  }

  /// See `MessagePort`.
  Task<> post_message(In message, detail::Where where = detail::Where::current()) {
    return port_.post_message(std::move(message), where);
  }

  [[nodiscard]] bool try_post_message(In&& message) { return port_.try_post_message(std::move(message)); }

  template <Callback<Out> F>
  void on_message(F&& listener, MessageOptions options = {}, detail::Where where = detail::Where::current()) {
    port_.on_message(std::forward<F>(listener), options, where);
  }

  [[nodiscard]] Task<std::optional<Out>> receive(detail::Where where = detail::Where::current()) {
    return port_.receive(where);
  }

  /// Ends the worker's input. One that only waits for messages handles those already posted, and exits.
  /// Its replies still arrive.
  void close() { port_.end(); }

  /// Calls `listener` with the error that ends the worker. Without one, the error rejects `exited()`.
  template <Callback<const ErrorReport&> F>
  void on_error(F&& listener) {
    if (!error_listener_) detail::misuse("on_error() was used on a Worker that was moved from");
    *error_listener_ = detail::SharedCallable<std::decay_t<F>>(std::forward<F>(listener));
    port_.core_->hears_of_failure = true;
  }

  /// Settles when the worker's loop has been destroyed, and `on_message` has had its messages.
  Promise<> exited() const noexcept { return exit_; }

  /// Stops the worker after its callback or microtask in progress, and destroys its coroutines. Gives
  /// `exited()`.
  Promise<> terminate() {
    detail::Realm::home_of(detail::Access::state(exit_), "terminate()");
    thread_->request_stop();
    port_.core_->give_up_on_delivery();  // or a listener that awaits this could hold its own messages back
    return exit_;
  }

 private:
  std::shared_ptr<detail::ErrorHook> error_listener_ = std::make_shared<detail::ErrorHook>();
  MessagePort<In, Out> port_;
  Promise<> exit_;
  std::unique_ptr<Thread> thread_;  // last, so the worker is gone before its port is closed
};

}  // namespace rondo
