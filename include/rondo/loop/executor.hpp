#pragma once

#include <rondo/loop/helper_thread.hpp>
#include <rondo/promise/home.hpp>

namespace rondo {

/// A loop's Asio executor: each handler runs as a callback of the loop, followed by a checkpoint.
/// It converts to `any_io_executor` without allocating, so any socket or Asio library can be made on it.
///
/// If its loop is already current, `dispatch` runs inline, with no checkpoint; if another loop is, it posts.
/// Once the loop has been destroyed, handlers are destroyed without being run. Thread safety: safe.
class LoopExecutor {
  using Blocking = boost::asio::execution::blocking_t;
  using Work = boost::asio::execution::outstanding_work_t;

 public:
  explicit LoopExecutor(detail::LoopCore::Pointer core, std::uint64_t operation_id = 0) noexcept
      : core_(std::move(core)), traits_(operation_id << id_shift) {}

  LoopExecutor(const LoopExecutor& other) noexcept : LoopExecutor(other, other.traits_) {}
  LoopExecutor(LoopExecutor&& other) noexcept
      : core_(std::move(other.core_)), traits_(std::exchange(other.traits_, 0)) {}
  LoopExecutor& operator=(LoopExecutor other) noexcept {
    std::swap(core_, other.core_);
    std::swap(traits_, other.traits_);
    return *this;
  }
  ~LoopExecutor() {
    if (has(tracks_work)) core_->host.remove_work();
  }

  template <class F>
    requires std::invocable<std::decay_t<F>>
  void execute(F&& function) const {
    using Function = std::decay_t<F>;
    const std::uint64_t id = operation_id();
    if (core_->is_retired() || (id == 0 && is_wait_of_helper())) [[unlikely]]
      return execute_unusual(AnyHandler::of<Function>(Function(std::forward<F>(function))));
    if (!has(never_blocks) && running_in_this_thread()) {
      Function(std::forward<F>(function))();
      return core_->operations.after_step_of(id);
    }
    Handler<Function> handler{core_, std::forward<F>(function), id};
    const bool is_taken = has(never_blocks) || detail::current_scheduler
                              ? core_->host.post(std::move(handler))
                              : core_->host.dispatch(std::move(handler));
    if (!is_taken) [[unlikely]]
      drop(AnyHandler::of(std::move(handler.function)));  // NOLINT(*-use-after-move): it was left untouched
  }

  /// For rondo's own use: the operation whose steps this executor runs, or 0.
  std::uint64_t operation_id() const noexcept { return traits_ >> id_shift; }

  /// Whether this thread is in one of the loop's handlers.
  bool running_in_this_thread() const noexcept { return detail::current_scheduler == core_.get(); }

  boost::asio::execution_context& query(boost::asio::execution::context_t /*property*/) const noexcept {
    return core_->host.io();
  }
  Blocking query(Blocking /*property*/) const noexcept {
    return has(never_blocks) ? Blocking(Blocking::never) : Blocking(Blocking::possibly);
  }
  Work query(Work /*property*/) const noexcept {
    return has(tracks_work) ? Work(Work::tracked) : Work(Work::untracked);
  }

  LoopExecutor require(Blocking::never_t /*property*/) const noexcept {
    return {*this, traits_ | never_blocks};
  }
  LoopExecutor require(Blocking::possibly_t /*property*/) const noexcept {
    return {*this, traits_ & ~never_blocks};
  }
  LoopExecutor require(Work::tracked_t /*property*/) const noexcept { return {*this, traits_ | tracks_work}; }
  LoopExecutor require(Work::untracked_t /*property*/) const noexcept {
    return {*this, traits_ & ~tracks_work};
  }

  friend bool operator==(const LoopExecutor&, const LoopExecutor&) noexcept = default;

  /// For rondo's own features.
  detail::LoopCore& core() const noexcept { return *core_; }

 private:
  using AnyHandler = detail::LoopCore::AnyHandler;

  static constexpr std::uint64_t never_blocks = 1;
  static constexpr std::uint64_t tracks_work = 2;
  static constexpr int id_shift = 2;

  template <class F>
  struct Handler {
    detail::LoopCore::Pointer core;
    F function;
    std::uint64_t operation_id;

    void operator()() { detail::LoopCore::handle(core, function, operation_id); }
  };

  struct RevocablePost final : detail::Revocable {
    void revoke() noexcept override { handler.reset(); }

    std::unique_ptr<AnyHandler> handler;
  };

  // Offloaded work may block until what it has posted is run or destroyed.
  bool is_wait_of_helper() const noexcept {
    const detail::HelperThread* const helper = detail::HelperThread::of(*core_);
    return helper && helper->posts_are_waits() && !running_in_this_thread();
  }

  // A handler that came too late may own the loop's handles, so whoever has the loop destroys it.
  void drop(std::unique_ptr<AnyHandler> handler) const noexcept {
    if (!running_in_this_thread()) core_->send(std::move(handler));
  }

  template <class Self = LoopExecutor>
  RONDO_COLD void execute_unusual(std::unique_ptr<AnyHandler> handler) const {
    if (core_->is_retired()) return drop(std::move(handler));
    auto post = std::make_shared<RevocablePost>();
    post->handler = std::move(handler);
    detail::HelperThread::of(*core_)->add_post(post);
    Self(core_, detail::Operations::internal_id).execute(RunPost{std::move(post)});
  }

  struct RunPost {
    void operator()() const {
      if (const auto handler = std::move(post->handler)) handler->call();
    }

    std::shared_ptr<RevocablePost> post;
  };

  LoopExecutor(const LoopExecutor& other, std::uint64_t traits) noexcept : core_(other.core_), traits_(traits) {
    if (has(tracks_work)) core_->host.add_work();
  }

  bool has(std::uint64_t trait) const noexcept { return (traits_ & trait) != 0; }

  detail::LoopCore::Pointer core_;
  std::uint64_t traits_;  // two flags, and the operation whose steps this executor runs
};

namespace detail {

/// An executor for rondo's own messages to `loop`, which stand whatever becomes of their sender.
inline LoopExecutor internal_executor(LoopCore& loop) noexcept {
  return LoopExecutor(loop.shared_from_this(), Operations::internal_id);
}

/// For a handle's destructor: has `loop` call and destroy `action`. That happens now, unless another thread is
/// running the loop.
template <class Action>
void call_at_home(LoopCore& loop, Action action) noexcept {
  const LoopExecutor home = internal_executor(loop);
  if (at_home_of(loop.pending_key, [&](Realm& /*realm*/) { Action(std::move(action))(); })) return;
  try {
    home.execute(std::move(action));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is left to teardown
  }
}

/// One of the current loop that keeps the loop running for as long as it, or a copy, exists.
inline LoopExecutor hold_current_loop(const char* caller) {
  return internal_executor(current<LoopCore>(caller)).require(boost::asio::execution::outstanding_work.tracked);
}

}  // namespace detail
}  // namespace rondo
