#pragma once

#include <functional>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/io/acceptor.hpp>
#include <rondo/io/socket.hpp>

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
      : acceptor_(port, std::string(options.address), options.reuse_port), options_(options.socket) {}
  Listener(Listener&&) noexcept = default;
  Listener& operator=(Listener&&) noexcept = default;

  /// The next connection. Fails with `ClosedError` after `close`. While descriptors are short it reports
  /// that and waits.
  Task<Socket> accept() const { return wrap(acceptor_.accept(), options_); }

  /// Calls `handler(socket)` for each connection. A handler's error is reported, and the rest go on.
  ///
  /// Finishes once the listener is closed and every handler has finished. Aborting it aborts the handlers.
  template <Callback<Socket> Handler>
    requires Thenable<detail::ResultOf<Handler, Socket>>
  auto serve(Handler&& handler) const {
    acceptor_.check_home("serve()");
    const auto kept = std::make_shared<std::decay_t<Handler>>(std::forward<Handler>(handler));
    return detail::mark_for<Handler>(serve_with(acceptor_, options_, [kept](Socket& socket) -> Task<> {
      return detail::to_task((*kept)(std::move(socket)), "serve()").then([] {});
    }));
  }

  /// Stops listening. Connections that were accepted stay open.
  void close() const { acceptor_.close(); }

  bool is_open() const noexcept { return acceptor_.is_open(); }
  boost::asio::ip::tcp::endpoint local_endpoint() const { return acceptor_.local_endpoint(); }
  std::uint16_t port() const { return local_endpoint().port(); }

 private:
  using AnyHandler = std::function<Task<>(Socket&)>;

  static Task<Socket> wrap(Task<boost::asio::ip::tcp::socket> accepting, SocketOptions options) {
    auto connected = co_await accepting;
    co_return Socket(std::move(connected), options);
  }

  static Task<> serve_with(detail::Acceptor acceptor, SocketOptions options, AnyHandler handle) {
    auto serving = with_group([&](TaskGroup& group) -> Task<> {
      for (;;) {
        try {
          auto connected = co_await acceptor.accept();
          group.add(attend(handle, std::move(connected), options));
        } catch (const ClosedError&) {
          co_return;
        }
      }
    });
    co_await serving;
  }

  static Task<> attend(const AnyHandler& handle, boost::asio::ip::tcp::socket connected,
                       SocketOptions options) {
    std::exception_ptr error;
    try {
      Socket socket(std::move(connected), options);
      co_await handle(socket);
    } catch (const AbortError&) {  // NOLINT(bugprone-empty-catch): a requested abort is never reported
    } catch (...) {
      error = std::current_exception();
    }
    if (error) detail::current<detail::Realm>("serve()").report_and_go_on({std::move(error), {}});
  }

  detail::Acceptor acceptor_;
  SocketOptions options_;
};

/// Listens on `port` of the loopback address, unless `options` name another. Port 0 picks a free one.
/// Throws `std::invalid_argument`, or a `boost::system::system_error` that names the address.
inline Listener listen(std::uint16_t port, ListenOptions options = {}) { return Listener(port, options); }

}  // namespace rondo::net
