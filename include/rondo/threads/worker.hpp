#pragma once

#include <rondo/interop/completion.hpp>
#include <rondo/loop/event_loop.hpp>
#include <rondo/threads/message_channel.hpp>
#include <thread>

namespace rondo {

struct WorkerOptions {
  LoopOptions loop;
  /// How many messages may be on their way in each direction before senders wait.
  std::size_t capacity = default_message_capacity;
};

namespace detail {

/// A thread that runs one loop.
class LoopThread final : public Operation {
 public:
  LoopThread() = default;
  ~LoopThread() {
    if (is_linked()) unlink();
    cancel();
  }

  /// `run(loop)` is called on the thread. The Task has its outcome, once the loop has been destroyed.
  template <class Run>
  Task<> start(LoopOptions options, Run run) {
    return start_operation<void>("a Worker", [&](Completion<void> completion) {
      auto loop = std::make_unique<EventLoop>(options);
      executor_.emplace(loop->executor());
      thread_ = std::thread([loop = std::move(loop), run = std::optional(std::move(run)),
                             completion = std::move(completion)]() mutable {
        std::exception_ptr error;
        try {
          (*run)(*loop);
        } catch (...) {
          error = std::current_exception();
        }
        loop.reset();
        run.reset();
        error ? std::move(completion).fail(std::move(error)) : std::move(completion).complete([] {});
      });
      LoopCore::of(*current_scheduler).operations.threads.push_back(*this);
    });
  }

  void stop() const {
    if (executor_) executor_->core().stop();
  }

  void cancel() noexcept override {
    stop();
    if (thread_.joinable()) thread_.join();
  }

 private:
  std::optional<LoopExecutor> executor_;
  std::thread thread_;
};

/// Lets the messages that have arrived be delivered first.
inline Promise<> after_queued_tasks() {
  auto turn = Promise<>::with_resolvers();
  Realm& realm = Realm::of(*current_scheduler);
  realm.queue_task(make_job(realm, turn.resolve, Where()));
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
 public:
  /// The worker's end of the channel.
  using Port = MessagePort<Out, In>;

  /// Runs `script(port)`, which may be a coroutine, on a new thread. The port lasts until the worker exits.
  template <Callback<Port&> Script>
  explicit Worker(Script&& script, WorkerOptions options = {})
      : thread_(std::make_unique<detail::LoopThread>()) {
    MessageChannel<In, Out> channel(options.capacity);
    port_ = std::move(channel.port1);
    auto awaits = std::make_shared<std::vector<detail::Where>>();  // read only once the thread is done
    auto run = [script = std::forward<Script>(script), port = std::move(channel.port2),
                awaits](EventLoop& loop) mutable {
      loop.executor().core().fatal_awaits = awaits.get();
      if constexpr (Thenable<detail::ResultOf<Script, Port&>>) {
        loop.run([&] { return script(port).then([] {}); });
      } else {
        loop.run([&] { script(port); });
      }
    };
    const auto report = [weak = std::weak_ptr(error_listener_), awaits](const std::exception_ptr& error) {
      const auto listener = weak.lock();  // it goes with the Worker, as what it captures may
      if (!listener || !*listener) {
        if (!awaits->empty()) detail::Scheduler::print({error, *awaits}, "a worker failed");
        std::rethrow_exception(error);
      }
      detail::ErrorHook{*listener}({error, *awaits});
    };
    exit_ =
        thread_->start(options.loop, std::move(run)).finally(detail::after_queued_tasks).catch_(report).share();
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
  Task<> post_message(In message)
    requires(!detail::OwningValue<In, In>)
  {
    return port_.post_message(std::move(message));
  }
  template <detail::GuardedValue<In> V = In>
  auto post_message(V&& message) {
    return port_.post_message(std::forward<V>(message));
  }

  [[nodiscard]] bool try_post_message(In&& message) { return port_.try_post_message(std::move(message)); }

  template <Callback<Out> F>
  void on_message(F&& listener) {
    port_.on_message(std::forward<F>(listener));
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
    *error_listener_ = detail::SharedCallable<std::decay_t<F>>(std::forward<F>(listener));
  }

  /// Settles when the worker's loop has been destroyed, and `on_message` has had its messages.
  Promise<> exited() const noexcept { return exit_; }

  /// Stops the worker after its callback in progress, and destroys its coroutines. Gives `exited()`.
  Promise<> terminate() {
    detail::Realm::home_of(detail::Access::state(exit_), "terminate()");
    thread_->stop();
    return exit_;
  }

 private:
  std::shared_ptr<detail::ErrorHook> error_listener_ = std::make_shared<detail::ErrorHook>();
  MessagePort<In, Out> port_;
  Promise<> exit_;
  std::unique_ptr<detail::LoopThread> thread_;  // last, so the worker is gone before its port is closed
};

}  // namespace rondo
