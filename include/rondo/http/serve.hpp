#pragma once

#include <functional>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/http/server_connection.hpp>
#include <rondo/net/acceptor.hpp>

namespace rondo {
namespace http {

/// Takes a `Request` and gives a `Response`, or a Task or Promise of one. It may be a capturing coroutine
/// lambda.
template <class F>
concept Handler =
    Callback<F, Request> && std::same_as<detail::Unwrapped<detail::ResultOf<F, Request>>, Response>;

}  // namespace http

namespace detail {

template <class F>
class ServiceOf final : public HttpService {
 public:
  ServiceOf(F handler, const http::ServeOptions& given) : HttpService(given), handler_(std::move(handler)) {}

  Task<http::Response> handle(http::Request& request) override {
    using Result = ResultOf<F, http::Request>;
    return task_from(Frame::home(), "a handler", [&] {
      if constexpr (IsPromise<Result>) {
        // An abort only ends the wait for a Promise, so its coroutine may outlive the connection.
        return spawn([self = Ref(this)](http::Request&& kept) { return self->handler_(std::move(kept)); },
                     std::move(request));
      } else {
        return handler_(std::move(request));
      }
    });
  }

 private:
  F handler_;
};

/// A server's listener and its connections, on one loop.
class ServerCore final : public Counted {
  using SocketAcceptor = Acceptor<boost::asio::ip::tcp::socket>;

 public:
  ServerCore(Ref<HttpService> service, const http::ServeOptions& options)
      : service_(std::move(service)),
        acceptor_(SocketAcceptor::open(ListeningSocket::tcp(options.port, options.address, options.reuse_port),
                                       [](Connected connected) { return std::move(connected).to_asio(); })) {}

  /// Accepts until the server is closed, and ends when its connections have.
  static Task<> run(Ref<ServerCore> self) {
    auto members = with_group(OnFailure::report, [&](TaskGroup& group) { return self->accept_all(group); });
    self->members_ = AbortHandle(members);
    try {
      co_await members;
    } catch (const AbortError&) {  // NOLINT(bugprone-empty-catch): that is one way to close
    } catch (...) {
      self->done_.reject(std::current_exception());
    }
    self->deadlines_.clear();
    self->service_.reset();  // and with it the handler
    self->done_.resolve();
  }

  std::uint16_t port() const { return acceptor_.checked("port()").endpoint("port()").port(); }

  /// Makes `work` a part of the server: it is waited for, and aborted with the connections.
  /// `on_close(grace)` is called whenever the server is asked to close.
  void include(Task<> work, std::function<void(Delay)> on_close) {
    if (!members_.is_pending()) return work.abort();
    group_->add(std::move(work));
    close_listeners_.push_back(std::move(on_close));
  }

  void close(Delay grace) {
    acceptor_.at_home("close()").close();
    if (!members_.is_pending()) return;
    service_->is_closing = true;
    service_->connections.for_each([](ServerConnection& connection) { connection.close_if_idle(); });
    deadlines_.emplace_back(set_timeout([this] { abort(); }, grace));
    for (const auto& listener : close_listeners_) listener(grace);
  }

  static Task<> wait(Ref<ServerCore> self) {
    try {
      co_await self->done_.promise;
      co_return;
    } catch (const AbortError&) {
      self->abort();
    }
    co_await shield(self->done_.promise);
    co_await fail(abort_error());
  }

 private:
  void abort() { members_.abort(); }

  Task<> accept_all(TaskGroup& group) {
    group_ = &group;
    const ScopeExit stop_listening([this] { acceptor_.checked("serve()").close(); });
    try {
      for (;;) {
        auto socket = co_await acceptor_.checked("serve()").take();
        if (!service_->is_closing) group.add(ServerConnection::run(service_, std::move(socket)));
      }
    } catch (const ClosedError&) {  // NOLINT(bugprone-empty-catch): the connections go on
    }
  }

  Ref<HttpService> service_;
  SocketAcceptor::Handle acceptor_;
  WithResolvers<Promise<>> done_ = Promise<>::with_resolvers();
  AbortHandle members_;
  TaskGroup* group_ = nullptr;
  std::vector<ScopedTimer> deadlines_;
  std::vector<std::function<void(Delay)>> close_listeners_;
};

}  // namespace detail

namespace http {

/// A running server, which keeps its loop running until it has closed. Like a Task, it runs on when it is
/// dropped, unless an exception is unwinding its owner, which aborts it. Thread safety: one loop only.
class Server {
 public:
  explicit Server(detail::Ref<detail::ServerCore> core)
      : core_(std::move(core)), running_(detail::ServerCore::run(core_)) {}

  /// The port that it listens on.
  std::uint16_t port() const { return core("port()").port(); }

  /// Stops listening and closes idle connections. Requests in progress are answered, with `Connection: close`;
  /// those that are left after `grace` are aborted. Gives `closed()`.
  Task<> close(Delay grace = std::chrono::seconds(30)) {
    core("close()").close(grace);
    return closed();
  }

  /// Ends when the server has closed and every handler has finished, so a handler must not await it.
  /// Aborting it closes the server with no grace.
  Task<> closed() { return detail::ServerCore::wait(detail::Ref(&core("closed()"))); }

  /// For rondo's own features.
  detail::ServerCore& core(const char* caller) const {
    if (!core_) detail::misuse(caller, " was used on a Server that was moved from");
    return *core_;
  }

 private:
  detail::Ref<detail::ServerCore> core_;
  Task<> running_;
};

/// Starts a server on the current loop, which calls `handler` for each request and keeps it until it has
/// closed.
///
/// What a handler throws is answered with 500 and goes to the unhandled-rejection hook, or is printed; the loop
/// goes on. Throws a `boost::system::system_error` that names the address if it cannot listen.
template <Handler F>
Server serve(F&& handler, ServeOptions options = {}) {
  detail::current<detail::Realm>("serve()");
  detail::Ref<detail::HttpService> service(
      new detail::ServiceOf<std::decay_t<F>>(std::forward<F>(handler), options));
  return Server(detail::Ref(new detail::ServerCore(std::move(service), options)));
}

}  // namespace http
}  // namespace rondo
