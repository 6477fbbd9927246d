#pragma once

#include <deque>
#include <functional>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/io/acceptor.hpp>
#include <rondo/io/socket.hpp>
#include <rondo/promise/combinators.hpp>

namespace rondo::net {

struct ListenOptions {
  /// An IPv4 or IPv6 literal, which `listen` copies. `"0.0.0.0"` or `"::"` opens the port to other machines.
  std::string_view address = "127.0.0.1";
  /// Lets several listeners, such as one for each core, share the port's connections (`SO_REUSEPORT`).
  bool reuse_port = false;
  /// For each connection that is accepted.
  SocketOptions socket = {};
};

/// A listening TCP socket. It closes at `close`, or once it has been destroyed and nothing accepts from it.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class Listener {
 public:
  /// See `listen`.
  explicit Listener(std::uint16_t port, ListenOptions options = {})
      : acceptor_(port, std::string(options.address), options.reuse_port),
        backlog_(std::make_shared<Backlog>(options.socket)) {}
  Listener(Listener&&) noexcept = default;
  Listener& operator=(Listener&&) noexcept = default;

  /// The next connection. Fails with `ClosedError` after `close`. While descriptors are short it reports
  /// that and waits. A connection that nobody takes from the Task goes to the next call.
  Task<Socket> accept() const { return accept_from(acceptor_, backlog_); }

  /// Calls `handler(socket)` for each connection. A handler's error is reported, and the rest go on.
  ///
  /// Finishes once the listener is closed and every handler has finished. Aborting it aborts the handlers.
  template <Callback<Socket> Handler>
    requires Thenable<detail::ResultOf<Handler, Socket>>
  auto serve(Handler&& handler) const {
    acceptor_.check_home("serve()");
    const auto kept = std::make_shared<std::decay_t<Handler>>(std::forward<Handler>(handler));
    return serve_with(acceptor_, backlog_, [kept](Socket& socket) -> Task<> {
      return detail::to_task((*kept)(std::move(socket)), "serve()").then([] {});
    });
  }

  /// Stops listening. Connections that were accepted stay open.
  void close() const {
    acceptor_.close();
    backlog_->returned.clear();
  }

  bool is_open() const noexcept { return acceptor_.is_open(); }
  boost::asio::ip::tcp::endpoint local_endpoint() const { return acceptor_.local_endpoint(); }
  std::uint16_t port() const { return local_endpoint().port(); }

 private:
  using AnyHandler = std::function<Task<>(Socket&)>;

  /// Connections that were accepted, but that nobody took.
  struct Backlog {
    explicit Backlog(SocketOptions given) : options(given) {}

    SocketOptions options;
    std::deque<Socket> returned;
    WaitList<Socket> waits;
  };

  static Task<Socket> offer(const std::shared_ptr<Backlog>& backlog, Socket socket) {
    return reserve(std::move(socket), [weak = std::weak_ptr(backlog)](Socket untaken) {
      const auto kept = weak.lock();
      if (!kept) return;
      if (kept->waits.empty()) return kept->returned.push_front(std::move(untaken));
      kept->waits.wake_one(offer(kept, std::move(untaken)));
    });
  }

  static Task<Socket> accept_from(const detail::Acceptor& acceptor, const std::shared_ptr<Backlog>& backlog) {
    acceptor.check_home("accept()");
    if (!acceptor.is_open()) backlog->returned.clear();
    if (!backlog->returned.empty()) {
      Socket first = std::move(backlog->returned.front());
      backlog->returned.pop_front();
      return offer(backlog, std::move(first));
    }
    Task<Socket> fresh = acceptor.accept([backlog](boost::asio::ip::tcp::socket connected) {
      return offer(backlog, Socket(std::move(connected), backlog->options));
    });
    return race(backlog->waits.wait(), fresh);
  }

  static Task<> serve_with(detail::Acceptor acceptor, std::shared_ptr<Backlog> backlog, AnyHandler handle) {
    auto serving = with_group([&](TaskGroup& group) -> Task<> {
      for (;;) {
        try {
          Socket socket = co_await accept_from(acceptor, backlog);
          group.add(attend(handle, std::move(socket)));
        } catch (const ClosedError&) {
          co_return;
        }
      }
    });
    co_await serving;
  }

  static Task<> attend(const AnyHandler& handle, Socket socket) {
    try {
      co_await handle(socket);
    } catch (...) {
      report_error(current_error());
    }
  }

  detail::Acceptor acceptor_;
  std::shared_ptr<Backlog> backlog_;
};

/// Listens on `port` of the loopback address, unless `options` name another. Port 0 picks a free one.
/// Throws `std::invalid_argument`, or a `boost::system::system_error` that names the address.
inline Listener listen(std::uint16_t port, ListenOptions options = {}) { return Listener(port, options); }

}  // namespace rondo::net
