#pragma once

#include <atomic>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <memory>
#include <rondo/support/scope_exit.hpp>
#include <rondo/support/usage_error.hpp>
#include <thread>

namespace rondo::detail {

/// The strand between a loop and its `io_context`, in the two forms that the loop needs.
struct Strand {
  boost::asio::any_io_executor dispatching;
  boost::asio::any_io_executor posting;
};

/// Where a loop's handlers run: an `io_context` of its own, or a user's, perhaps through a strand.
/// Thread safety: safe, also while the `io_context` is being destroyed, and afterwards.
class Host {
 public:
  Host(boost::asio::io_context* io, std::shared_ptr<const Strand> strand)
      : owned_(io ? nullptr : std::make_unique<OwnedContext>()),
        io_(io ? *io : *owned_),
        executor_(io_.get_executor()),
        strand_(std::move(strand)) {}

  bool is_owned() const noexcept { return owned_ != nullptr; }
  boost::asio::io_context& io() const noexcept { return io_; }

  // These three return false, and leave `handler` untouched, once the host is gone.

  template <class F>
  bool post(F&& handler) const {
    return unless_gone([&] {
      if (strand_) return strand_->posting.execute(std::forward<F>(handler));
      never_blocking().execute(std::forward<F>(handler));
    });
  }

  /// Runs `handler` now if this thread may, and otherwise posts it.
  template <class F>
  bool dispatch(F&& handler) const {
    // The handler must run uncounted: it may call `exit`, and so destroy a static host.
    bool is_inside = false;
    unless_gone([&] { is_inside = executor_.running_in_this_thread(); });
    if (!is_inside) return post(std::forward<F>(handler));
    if (strand_) {
      strand_->dispatching.execute(std::forward<F>(handler));
    } else {
      std::forward<F>(handler)();
    }
    return true;
  }

  /// Posts behind the completions that Asio has already queued, even if the loop lives on a strand.
  template <class F>
  bool post_to_io(F&& handler) const {
    return unless_gone([&] { never_blocking().execute(std::forward<F>(handler)); });
  }

  void add_work() const noexcept {
    unless_gone([this] { work_count().on_work_started(); });
  }
  void remove_work() const noexcept {
    unless_gone([this] { work_count().on_work_finished(); });
  }

  /// Destroys every handler of an owned `io_context` without running it. Its services stay, so sockets
  /// can still be closed afterwards.
  void discard_handlers() noexcept {
    mark_gone();
    owned_->shutdown();
  }

  /// Refuses all further use, and waits for the calls that other threads are in the middle of.
  void mark_gone() noexcept {
    is_gone_ = true;
    while (users_ != 0) std::this_thread::yield();
    strand_.reset();
  }
  bool is_gone() const noexcept { return is_gone_; }

 private:
  using Executor = boost::asio::io_context::executor_type;

  struct OwnedContext : boost::asio::io_context {
    OwnedContext() : io_context(1) {}
    using io_context::shutdown;
  };

  Executor never_blocking() const noexcept {
    return boost::asio::require(executor_, boost::asio::execution::blocking.never);
  }

#ifdef BOOST_ASIO_NO_TS_EXECUTORS
  // The alarm has to lower the count before it raises it, which no tracking executor can do.
  struct WorkCount {
    void on_work_started() const { scheduler.work_started(); }
    void on_work_finished() const { scheduler.work_finished(); }
    boost::asio::detail::io_context_impl& scheduler;
  };
  WorkCount work_count() const { return {boost::asio::use_service<boost::asio::detail::io_context_impl>(io_)}; }
#else
  const Executor& work_count() const noexcept { return executor_; }
#endif

  // A thread that is running an owned host keeps it in being, and saves the count.
  template <class Use>
  bool unless_gone(Use use) const {
    if (owned_ && executor_.running_in_this_thread()) {
      use();
      return true;
    }
    ++users_;
    const ScopeExit done([this] { --users_; });
    if (is_gone_) return false;
    use();
    return true;
  }

  std::unique_ptr<OwnedContext> owned_;
  boost::asio::io_context& io_;
  const Executor executor_;
  std::shared_ptr<const Strand> strand_;
  mutable std::atomic<int> users_ = 0;
  std::atomic<bool> is_gone_ = false;
};

}  // namespace rondo::detail
