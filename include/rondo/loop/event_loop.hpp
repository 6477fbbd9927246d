#pragma once

#include <boost/asio/async_result.hpp>
#include <rondo/loop/attachment.hpp>
#include <rondo/loop/executor.hpp>
#include <rondo/loop/script.hpp>
#include <rondo/loop/shutdown.hpp>

namespace rondo {
namespace detail {

/// Told of each new loop, on the thread that makes it. A `Timeline` sets it.
RONDO_VISIBLE inline constinit std::atomic<void (*)(EventLoop&) noexcept> new_loop_hook = nullptr;

}  // namespace detail

/// A JavaScript event loop, on an `io_context` of its own or attached to yours.
///
/// Destroying it cancels its operations, resumes nothing, and destroys every suspended coroutine, children
/// first. An attached loop and its `io_context` may be destroyed in either order.
///
/// Destroying an owned loop from its own callback stops it, and leaves the teardown to `run`.
///
/// Thread safety: `post`, `executor`, `stop`, `shutdown` and `dump_tasks` are safe from any thread, and so is
/// destroying an attached loop while its host runs.
class EventLoop {
 public:
  /// A loop that owns its `io_context`, to be driven by `run`.
  explicit EventLoop(LoopOptions options = {}) : EventLoop(detail::LoopCore::create(options)) {}

  /// A loop whose handlers are run by whoever runs `host`. Give it work with `post`.
  template <HostExecutor E>
  explicit EventLoop(const E& host, LoopOptions options = {}) : EventLoop(detail::attach(host, options)) {}

  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  ~EventLoop() {
    core_->owner = nullptr;
    // A static loop is still running at `exit`. If `run` ever returns, it does the teardown.
    if (auto run = Run::under_way; !core_->run_state.compare_exchange_strong(run, Run::orphaned)) {
      core_->close();
    } else if (runner_ == std::this_thread::get_id()) {
      core_->stop();
    } else {
      std::fputs("rondo: an EventLoop was destroyed while another thread runs it; stop() it first\n", stderr);
    }
  }

  /// The loop whose handler this thread is in. Throws `UsageError` if there is none.
  static EventLoop& current() {
    EventLoop* const loop = detail::current<detail::LoopCore>("EventLoop::current()").owner;
    if (!loop) detail::misuse("EventLoop::current() was called while the loop was being destroyed");
    return *loop;
  }

  /// Runs `script`, and then the loop until nothing is left to do or it is stopped. Gives the script's value.
  ///
  /// Throws the script's error; in the Node profiles, any error that nobody handles; and `UsageError` if the
  /// script can never finish. The loop can be run again afterwards.
  template <Callback Script>
  auto run(Script&& script, detail::Where where = detail::Where::current()) {
    using Result = detail::ResultOf<Script>;
    const Running running(*this);
    if constexpr (std::is_void_v<Result>) {
      running.run_from([&] { running.core->call_from(where, script); });
    } else {
      detail::ScriptRun<detail::Unwrapped<Result>> run(*running.core);
      running.run_from([&] { run.start(std::forward<Script>(script), where); });
      return run.result();
    }
  }

  /// Runs what has been posted, or what an earlier run left.
  void run() {
    const Running running(*this);
    running.core->run(nullptr, nullptr);
  }

  /// Calls `callback` on the loop, in the poll phase, after all that was posted before it.
  template <Callback F>
  void post(F&& callback, detail::Where where = detail::Where::current()) const {
    const LoopExecutor target = executor().require(boost::asio::execution::blocking.never);
    target.execute([values = core_->callers_values(), callback = std::forward<F>(callback), where]() mutable {
      auto& realm = detail::Realm::of(*detail::current_scheduler);
      const detail::ContextScope scope(realm, std::move(values));
      realm.call_from(where, [&] { static_cast<void>(detail::invoke_kept(realm, std::move(callback))); });
    });
  }

  LoopExecutor executor() const noexcept { return LoopExecutor(core_); }

  /// Makes `run` return after the callback in progress, leaving the rest for the next run. An attached loop
  /// is torn down instead; its host is never stopped.
  void stop() const { core_->stop(); }

  /// Aborts every coroutine of the loop, waits until all have finished, and then stops it.
  /// An owned loop that this thread ran last, and that is not running, is run here to that end. Otherwise this
  /// returns at once.
  void shutdown() {
    detail::start_shutdown(*core_, nullptr);
    if (core_->host.is_owned() && !detail::current_scheduler && std::this_thread::get_id() == runner_ &&
        core_->run_state == Run::none) {
      run();
    }
  }

  /// Starts a shutdown, and completes `token` when the coroutines have finished or the loop is destroyed:
  /// `loop.shutdown(asio::use_future).get()`. An owned loop gets there only while it is run.
  template <boost::asio::completion_token_for<void()> Token>
  auto shutdown(Token&& token) const {
    const auto start = [](auto handler, const LoopExecutor& executor) {
      detail::start_shutdown(executor.core(),
                             detail::CompleteOnExit<decltype(handler)>::make(std::move(handler), executor));
    };
    return boost::asio::async_initiate<Token, void()>(start, token, executor());
  }

  /// The suspended coroutines as a tree, a line each, with where each one waits. Another thread gets them
  /// when the callback in progress returns or waits for a thread; after a second, a line that says so instead.
  std::string dump_tasks() const {
    const auto text = std::make_shared<std::string>();
    const auto describe = [text, &core = *core_] {
      *text = core.describe_tasks(std::numeric_limits<std::size_t>::max());
    };
    return core_->ask(describe) ? std::move(*text) : "the loop did not answer: it is busy in one callback\n";
  }

 private:
  using Run = detail::LoopCore::Run;

  /// One call of `run`. A callback may destroy the `EventLoop`, so this has its own hold on the core.
  struct Running {
    explicit Running(EventLoop& loop) : core(loop.core_) {
      if (detail::current_scheduler)
        detail::misuse("run() cannot be called inside a running loop; co_await instead");
      if (!core->host.is_owned()) detail::misuse("an attached loop is run by its io_context; use post()");
      if (auto run = Run::none; !core->run_state.compare_exchange_strong(run, Run::under_way))
        detail::misuse("run() was called while another thread runs this loop");
      loop.runner_ = std::this_thread::get_id();
    }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() {
      core->is_stopping = core->is_halted();
      if (core->run_state.exchange(Run::none) == Run::orphaned) core->close();
    }

    template <class Start>
    void run_from(Start start) const {
      core->run([](void* given) { (*static_cast<Start*>(given))(); }, &start);
    }

    const detail::LoopCore::Pointer core;
  };

  explicit EventLoop(detail::LoopCore::Pointer core) noexcept : core_(std::move(core)) {
    core_->owner = this;
    if (const auto hook = detail::new_loop_hook.load()) hook(*this);
  }

  detail::LoopCore::Pointer core_;
  std::atomic<std::thread::id> runner_;  // the thread that ran it last
};

/// Runs `script` on a new loop with `options`. See `EventLoop::run`.
template <Callback Script>
auto run(LoopOptions options, Script&& script, detail::Where where = detail::Where::current()) {
  return EventLoop(options).run(std::forward<Script>(script), where);
}

/// Runs `script` on a new loop. See `EventLoop::run`.
template <Callback Script>
auto run(Script&& script, detail::Where where = detail::Where::current()) {
  return rondo::run(LoopOptions(), std::forward<Script>(script), where);
}

}  // namespace rondo
