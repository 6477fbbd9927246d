#pragma once

#include <functional>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/net/acceptor.hpp>

namespace rondo::net {

struct ListenOptions {
  /// An IPv4 or IPv6 literal, which `listen` copies. `"0.0.0.0"` or `"::"` opens the port to other machines.
  std::string_view address = "127.0.0.1";
  /// Lets several listeners, such as one for each core, share the port's connections (`SO_REUSEPORT`).
  bool reuse_port = false;
  /// For each connection that is accepted.
  SocketOptions socket = {};
};

/// A listening TCP or Unix socket. It closes at `close`, or once it has been destroyed and nothing accepts from
/// it.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class Listener {
  using Acceptor = detail::Acceptor<Socket>;

 public:
  /// See `listen`.
  explicit Listener(std::uint16_t port, ListenOptions options = {})
      : Listener(detail::ListeningSocket::tcp(port, options.address, options.reuse_port), options.socket) {}

  /// For rondo's own use.
  Listener(detail::ListeningSocket listening, const SocketOptions& options)
      : acceptor_(open(listening, options)) {}

  /// The next connection. Fails with `ClosedError` after `close`. While descriptors are short it reports
  /// that and waits. A connection that nobody takes from the Task goes to the next call.
  Task<Socket> accept() const { return acceptor_.at_home("accept()").take(); }

  /// Calls `handler(socket)` for each connection. A handler's error is reported, and the rest go on.
  ///
  /// Finishes once the listener is closed and every handler has finished. Aborting it aborts the handlers.
  template <Callback<Socket> Handler>
    requires Thenable<detail::ResultOf<Handler, Socket>>
  auto serve(Handler&& handler) const {
    Acceptor::Handle acceptor(&acceptor_.at_home("serve()"));
    const auto kept = std::make_shared<std::decay_t<Handler>>(std::forward<Handler>(handler));
    return serve_with(std::move(acceptor), [kept](Socket& socket) -> Task<> {
      return detail::to_task((*kept)(std::move(socket)), "serve()").then([] {});
    });
  }

  /// Stops listening, and removes a Unix socket's file. Connections that were accepted stay open.
  void close() const { acceptor_.at_home("close()").close(); }

  bool is_open() const noexcept { return acceptor_.is_open(); }

  /// Both throw `UsageError` for a Unix socket.
  boost::asio::ip::tcp::endpoint local_endpoint() const {
    return acceptor_.checked("local_endpoint()").endpoint("local_endpoint()");
  }
  std::uint16_t port() const { return acceptor_.checked("port()").endpoint("port()").port(); }

 private:
  using AnyHandler = std::function<Task<>(Socket&)>;

  static Acceptor::Handle open(detail::ListeningSocket& listening, const SocketOptions& options) {
    detail::current<detail::LoopCore>("listen()");
    return Acceptor::open(std::move(listening), [options](detail::Connected connected) {
      return Socket(std::move(connected), options);
    });
  }

  static Task<> serve_with(Acceptor::Handle acceptor, AnyHandler handle) {
    auto serving = with_group([&](TaskGroup& group) -> Task<> {
      for (;;) {
        try {
          Socket socket = co_await acceptor.at_home("serve()").take();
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

  Acceptor::Handle acceptor_;
};

/// Listens on `port` of the loopback address, unless `options` name another. Port 0 picks a free one.
/// Throws `std::invalid_argument`, or a `boost::system::system_error` that names the address.
inline Listener listen(std::uint16_t port, ListenOptions options = {}) { return Listener(port, options); }

/// Listens on a new Unix socket at `path`, which is removed when the listener closes. Throws
/// `std::invalid_argument`, or a `boost::system::system_error` that names the path: if it is taken, say.
inline Listener listen_unix(const std::filesystem::path& path, SocketOptions options = {}) {
  return {detail::ListeningSocket::local(path), options};
}

}  // namespace rondo::net
