#pragma once

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <functional>
#include <rondo/loop/loop_local.hpp>
#include <rondo/loop/timers.hpp>

namespace rondo {

/// Whether an error is worth another attempt.
using ErrorFilter = std::function<bool(const std::exception_ptr&)>;

/// How `retry` backs off. The pause after the nth failure is `first_delay * factor^(n-1)`, at most
/// `longest_delay`, less a random share of up to `jitter`.
struct RetryOptions {
  int attempts = 3;
  Delay first_delay = std::chrono::milliseconds(100);
  double factor = 2;
  Delay longest_delay = std::chrono::seconds(30);
  double jitter = 0.5;
  /// By default every error is retried.
  ErrorFilter should_retry = [](const std::exception_ptr& /*error*/) { return true; };
};

namespace detail {

RONDO_VISIBLE inline constinit LoopLocal<std::uint64_t> jitter_draws;

/// In [0, 1), and different for each call and process. On the simulated clock it is repeatable instead.
inline double random_share() {
  constexpr std::size_t steps = 1 << 20;
  std::size_t hash = 0;
  boost::hash_combine(hash, now().time_since_epoch().count());
  boost::hash_combine(hash, ++*jitter_draws);
  return static_cast<double>(hash % steps) / steps;
}

/// The step that only waits, and leaves the outcome where it is.
struct LeaveOutcome {
  void operator()(Realm& realm, StateBase& input, State<void>& output, const Where& /*where*/) const noexcept {
    input.flags.consumed = false;
    realm.fulfil(output);
  }
};

template <class T, class F>
Task<T> retry_loop(F attempt, RetryOptions options, Where where) {
  const std::chrono::duration<double, std::milli> longest = options.longest_delay.duration();
  auto pause = std::min<std::remove_const_t<decltype(longest)>>(options.first_delay.duration(), longest);
  for (int number = 1;; ++number) {
    Task<T> task = task_from(
        Frame::home(), "retry()",
        [&] {
          if constexpr (std::invocable<F&>) {
            return attempt();
          } else {
            return rondo::spawn(std::ref(attempt), number);
          }
        },
        where);
    State<T>& outcome = *Access::state(task);
    co_await chain<true, void, LeaveOutcome>(Frame::home(), outcome, Where::current());
    if (outcome.is_fulfilled()) {
      // Adopted, so that an item which it has reserved can still go back.
      if constexpr (std::is_void_v<T>) {
        co_return;
      } else if (outcome.flags.reserves) {
        co_return task;
      } else {
        co_return outcome.template take<true>();
      }
    }
    const std::exception_ptr error = outcome.failure->error();
    if (number == options.attempts || is_abort(error) ||
        (options.should_retry && !options.should_retry(error))) {
      Frame::home().last_thrown = Ref(outcome.failure);  // so the error keeps its awaits
      std::rethrow_exception(error);
    }
    co_await delay(pause * (1 - (options.jitter * random_share())));
    pause = std::min(pause * options.factor, longest);
  }
}

}  // namespace detail

/// Calls `attempt()`, or `attempt(number)` counting from 1, until its Task or Promise is fulfilled, and gives
/// that value or the last error. An abort is never retried.
template <class F>
  requires Thenable<detail::ValueResult<F, int>>
auto retry(F&& attempt, RetryOptions options = {}, detail::Where where = detail::Where::current()) {
  if (options.attempts < 1) detail::misuse("retry() needs at least one attempt");
  if (!(options.factor >= 1)) detail::misuse("retry() needs a factor of at least 1");
  if (!(options.jitter >= 0 && options.jitter <= 1)) detail::misuse("retry() needs a jitter from 0 to 1");
  using T = detail::ValueOf<detail::ValueResult<F, int>>;
  using Kept = detail::Awaited<F, detail::ValueResult<F, int>>;
  return detail::retry_loop<T>(Kept(std::forward<F>(attempt)), std::move(options), where);
}

}  // namespace rondo
