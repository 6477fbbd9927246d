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
/// Thread safety: safe, except that nothing may overlap with the `io_context`'s destruction.
class Host {
 public:
  Host(boost::asio::io_context* io, std::shared_ptr<const Strand> strand)
      : owned_(io ? nullptr : std::make_unique<OwnedContext>()),
        io_(io ? *io : *owned_),
        strand_(std::move(strand)) {}

  bool is_owned() const noexcept { return owned_ != nullptr; }
  boost::asio::io_context& io() const noexcept { return io_; }

  // These three return false, and leave `handler` untouched, if an owned host has discarded its handlers.

  template <class F>
  bool post(F&& handler) const {
    if (!strand_) return post_to_io(std::forward<F>(handler));
    strand_->posting.execute(std::forward<F>(handler));
    return true;
  }

  /// Runs `handler` now if this thread may, and otherwise posts it.
  template <class F>
  bool dispatch(F&& handler) const {
    if (strand_) {
      strand_->dispatching.execute(std::forward<F>(handler));
      return true;
    }
    if (!io_.get_executor().running_in_this_thread()) return post_to_io(std::forward<F>(handler));
    std::forward<F>(handler)();
    return true;
  }

  /// Posts behind the completions that Asio has already queued, even if the loop lives on a strand.
  template <class F>
  bool post_to_io(F&& handler) const {
    // Discarding handlers must not overlap with a post from another thread, and a later one would never go.
    const bool is_from_outside = owned_ && !io_.get_executor().running_in_this_thread();
    if (is_from_outside) ++outside_posts_;
    const ScopeExit posted([&] {
      if (is_from_outside) --outside_posts_;
    });
    if (is_from_outside && has_discarded_) return false;
    boost::asio::require(io_.get_executor(), boost::asio::execution::blocking.never)
        .execute(std::forward<F>(handler));
    return true;
  }

  void add_work() const noexcept {
    if (!is_gone()) io_.get_executor().on_work_started();
  }
  void remove_work() const noexcept {
    if (!is_gone()) io_.get_executor().on_work_finished();
  }

  /// Destroys every handler of an owned `io_context` without running it. Its services stay, so sockets
  /// can still be closed afterwards.
  void discard_handlers() noexcept {
    has_discarded_ = true;
    while (outside_posts_ != 0) std::this_thread::yield();
    owned_->shutdown();
  }

  /// The user's `io_context` is being destroyed.
  void mark_gone() noexcept {
    is_gone_ = true;
    strand_.reset();
  }
  bool is_gone() const noexcept { return is_gone_.load(std::memory_order_relaxed); }

 private:
  struct OwnedContext : boost::asio::io_context {
    OwnedContext() : io_context(1) {}
    using io_context::shutdown;
  };

  std::unique_ptr<OwnedContext> owned_;
  boost::asio::io_context& io_;
  std::shared_ptr<const Strand> strand_;
  mutable std::atomic<int> outside_posts_ = 0;
  std::atomic<bool> has_discarded_ = false;
  std::atomic<bool> is_gone_ = false;
};

}  // namespace rondo::detail
