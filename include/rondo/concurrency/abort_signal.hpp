#pragma once

#include <rondo/concurrency/signal_state.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/loop/executor.hpp>
#include <stop_token>
#include <vector>

namespace rondo {

/// Tells any number of operations that they are to stop. Copies share one signal.
/// Thread safety: one loop only; `from` brings a request over from other threads.
class AbortSignal {
 public:
  /// A signal that is never aborted.
  AbortSignal() : state_(std::make_shared<detail::SignalState>()) {}
  AbortSignal(const AbortSignal&) = default;  // and no moves, so that a signal is never empty
  AbortSignal& operator=(const AbortSignal&) = default;

  /// A signal that is aborted with a `TimeoutError` after `limit`. Its timer goes with its last copy, if
  /// that is destroyed on the loop.
  static AbortSignal timeout(Delay limit, detail::Where where = detail::Where::current()) {
    const AbortSignal signal;
    const auto fire = [cause = detail::Cause(signal.state_), limit] {
      cause.abort(detail::timeout_error(limit));
    };
    signal.state_->trigger = std::make_shared<detail::ScopedTimer>(set_timeout(fire, limit, where));
    return signal;
  }

  /// A signal that is aborted with the reason of the first of `signals` that is.
  static AbortSignal any(const std::vector<AbortSignal>& signals) {
    for (const AbortSignal& source : signals) {
      if (source.aborted()) return source;
    }
    const AbortSignal signal;
    for (const AbortSignal& source : signals) signal.state_->follow(source.state_);
    return signal;
  }

  template <std::same_as<AbortSignal>... More>
  static AbortSignal any(const AbortSignal& first, const More&... more) {
    return any(std::vector<AbortSignal>{first, more...});
  }

  /// A signal that is aborted, on the current loop, when any thread requests a stop through `token`.
  /// Until then, or until its last copy goes, it keeps the loop running.
  template <std::same_as<std::stop_token> Token>
  static AbortSignal from(const Token& token) {
    const AbortSignal signal;
    const detail::Cause cause(signal.state_);
    if (token.stop_requested()) cause.abort(detail::abort_error());
    if (signal.aborted() || !token.stop_possible()) return signal;
    // The cause waits in a handler, where teardown finds it; the other thread touches only weak pointers.
    auto stop = Promise<>::with_resolvers();
    stop.promise.then([cause] { cause.abort(detail::abort_error()); });
    auto resolve = std::make_shared<Resolve<>>(stop.resolve);
    auto forward = [loop = detail::hold_current_loop("AbortSignal::from()"), resolve] {
      loop.require(boost::asio::execution::blocking.never).execute([weak = std::weak_ptr(resolve)] {
        if (const auto alive = weak.lock()) (*alive)();
      });
    };
    signal.state_->trigger = std::make_shared<std::stop_callback<decltype(forward)>>(token, std::move(forward));
    return signal;
  }

  bool aborted() const noexcept { return static_cast<bool>(state_->reason); }

  /// Null until it is aborted.
  std::exception_ptr reason() const noexcept { return state_->reason; }

  void throw_if_aborted() const {
    if (aborted()) std::rethrow_exception(reason());
  }

  /// Calls `listener(reason)`, or `listener()`, when the signal is aborted; at once if it has been.
  /// A listener keeps the signal alive. What it throws is reported as an unhandled rejection, unless it
  /// is called at once.
  template <class F>
    requires Callback<F, const std::exception_ptr&> || Callback<F>
  Subscription on_abort(F&& listener, detail::Where where = detail::Where::current()) const {
    auto call = [state = state_, where,
                 listener = std::forward<F>(listener)](const std::exception_ptr& reason) mutable {
      state->listeners_place = where;
      if constexpr (Callback<F>) {
        return listener();
      } else {
        return listener(reason);
      }
    };
    if (!aborted()) return state_->causes == 0 ? Subscription() : state_->listeners.once(std::move(call));
    static_cast<void>(detail::Repeatable<decltype(call), const std::exception_ptr&>(std::move(call))(reason()));
    return {};
  }

 private:
  friend class AbortController;

  detail::SignalState::Pointer state_;
};

/// The right to abort one signal.
class AbortController {
 public:
  const AbortSignal& signal() const noexcept { return signal_; }

  /// Aborts the signal with an `AbortError`, and calls its listeners. Only the first call counts.
  void abort() const { abort(detail::abort_error()); }

  /// The same with `reason`: a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  void abort(E&& reason) const {
    cause_.abort(detail::to_exception(std::forward<E>(reason)));
  }

 private:
  AbortSignal signal_;
  detail::Cause cause_{signal_.state_};
};

/// Aborts a Task when `signal` is aborted, waits for it, and fails with the signal's reason. If the task still
/// delivers a value or another error, that is the outcome. A Promise is only no longer waited for.
template <Thenable H>
auto with_signal(H&& handle, const AbortSignal& signal, detail::Where where = detail::Where::current()) {
  using Relay = detail::Relay<detail::ValueOf<H>, Subscription>;
  return Relay::start(std::forward<H>(handle), "with_signal()", where, [&](Relay& relay) {
    return signal.on_abort([&relay](const std::exception_ptr& reason) { relay.cut_short(reason); });
  });
}

}  // namespace rondo
