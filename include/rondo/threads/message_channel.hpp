#pragma once

#include <rondo/threads/port_core.hpp>

namespace rondo {

/// How many messages may be on their way in one direction before senders wait.
inline constexpr std::size_t default_message_capacity = 16384;

struct MessageOptions {
  /// How many of the listener's coroutines may be unfinished. Further messages wait, and hold the sender back.
  std::size_t concurrency = std::numeric_limits<std::size_t>::max();
};

/// One end of a `MessageChannel`: it sends `Out` and receives `In`. Destroying it closes it.
///
/// While it listens or waits, it keeps its loop running, unless the other end is closed or on the same loop.
/// Thread safety: move it to any thread before its first use; from then on only that loop may use it.
template <std::move_constructible Out, std::move_constructible In = Out>
class MessagePort {
  using Core = detail::PortCore<Out, In>;

 public:
  MessagePort() = default;
  explicit MessagePort(detail::Ref<Core> core) noexcept : core_(std::move(core)) {}
  MessagePort(MessagePort&&) noexcept = default;
  MessagePort& operator=(MessagePort other) noexcept {
    std::swap(core_, other.core_);
    return *this;
  }
  ~MessagePort() { close(); }

  /// Moves `message` to the other end, where it arrives as a task of its own. Messages keep the order of the
  /// calls. The Task waits while the channel is full, and fails with `ClosedError` if either end is closed.
  /// Unless it was this end, and closed before the call, such a failure is not reported as unhandled.
  Task<> post_message(Out message, detail::Where where = detail::Where::current()) {
    auto& loop = enter("post_message()");
    if (!detail::must_hold(loop)) [[likely]]
      return core_->post(std::move(message), where);
    return core_->held.unless_aborted([core = core_, message = std::move(message), where]() mutable {
      return core->post(std::move(message), where);
    });
  }

  /// Sends `message` if that needs no waiting. Otherwise, or if either end is closed, leaves it untouched.
  [[nodiscard]] RONDO_HOT bool try_post_message(Out&& message) {
    enter("try_post_message()");
    core_->held.flush();
    return core_->try_post(message);
  }

  /// Calls `listener(message)` for each message, earlier ones included, in place of any earlier listener.
  template <Callback<In> F>
  void on_message(F&& listener, MessageOptions options = {}, detail::Where where = detail::Where::current()) {
    enter("on_message()");
    if (options.concurrency == 0) detail::misuse("on_message() needs a concurrency of at least 1");
    core_->listen(detail::Ref<typename Core::MessageListener>(
        new ListenerOf<F>(std::forward<F>(listener), options.concurrency, where)));
  }

  /// In place of a listener: gives the next message, or `nullopt` once the channel is closed and empty.
  [[nodiscard]] Task<std::optional<In>> receive(detail::Where where = detail::Where::current()) {
    enter("receive()");
    return core_->receive(where);
  }

  /// Calls `listener` in the close phase, once this end is closed, or the other has ended and its messages are
  /// handled.
  template <Callback F>
  void on_close(F&& listener, detail::Where where = detail::Where::current()) {
    enter("on_close()");
    core_->on_close(detail::SharedCallable<std::decay_t<F>>(std::forward<F>(listener)), where);
  }

  /// Ends the other end's input, after all that was posted, and leaves the other direction open.
  void end() {
    enter("end()");
    core_->held.flush();
    core_->finish_sending();
  }

  /// Ends both directions. What this end has sent is still delivered.
  void close() noexcept {
    if (core_) core_->close();
  }

 private:
  template <std::move_constructible, std::move_constructible>
  friend class Worker;

  template <class F>
  class ListenerOf final : public Core::MessageListener {
   public:
    ListenerOf(F&& callback, std::size_t concurrency, detail::Where where)
        : callback_(std::forward<F>(callback)),
          where_(where),
          is_limited_(concurrency != MessageOptions().concurrency) {
      this->room = concurrency;
    }

    void call([[maybe_unused]] Core& port, In&& message) override {
      detail::current_scheduler->call_from(where_, [&] {
        if constexpr (Thenable<detail::ResultOf<F, In>>) {
          auto work = callback_(std::move(message));
          if (is_limited_) work.finally([unfinished = typename Core::Unfinished(port, *this)] {}, where_);
        } else {
          static_cast<void>(callback_(std::move(message)));
        }
      });
    }

   private:
    detail::Repeatable<F, In> callback_;
    detail::Where where_;
    [[maybe_unused]] bool is_limited_;
  };

  RONDO_HOT detail::LoopCore& enter(const char* caller) const {
    if (!core_) detail::misuse(caller, " was used on an empty MessagePort: it was moved from");
    return core_->enter(caller);
  }

  detail::Ref<Core> core_;
};

/// Two connected ports, for one loop or for two threads. `port1` sends `A`, and `port2` sends `B`.
template <std::move_constructible A, std::move_constructible B = A>
class MessageChannel {
 public:
  explicit MessageChannel(std::size_t capacity = default_message_capacity) {
    if (capacity == 0) detail::misuse("a MessageChannel needs a capacity of at least 1");
    const auto duplex = std::make_shared<detail::Duplex<A, B>>(capacity);
    port1 = MessagePort<A, B>(
        detail::Ref(new detail::PortCore<A, B>(duplex, 0, duplex->from_first, duplex->from_second)));
    port2 = MessagePort<B, A>(
        detail::Ref(new detail::PortCore<B, A>(duplex, 1, duplex->from_second, duplex->from_first)));
  }

  MessagePort<A, B> port1;
  MessagePort<B, A> port2;
};

}  // namespace rondo
