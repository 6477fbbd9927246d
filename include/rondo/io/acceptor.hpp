#pragma once

#include <sys/socket.h>

#include <memory>
#include <rondo/interop/use_task.hpp>
#include <rondo/io/tcp.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/loop/timers.hpp>
#include <stdexcept>

namespace rondo::detail {

/// A listening TCP socket of the current loop. It closes at `close`, or once it has been destroyed and no
/// `accept` is pending. Thread safety: one loop only.
class Acceptor {
  using Tcp = boost::asio::ip::tcp;

 public:
  /// Binds and listens. `address` is an IPv4 or IPv6 literal, and port 0 picks a free one. With `reuse_port`,
  /// several acceptors share the port's connections.
  ///
  /// Throws `std::invalid_argument`, or a `boost::system::system_error` that names the address.
  explicit Acceptor(std::uint16_t port, const std::string& address = "127.0.0.1", bool reuse_port = false)
      : shared_(std::make_shared<Shared>(current_executor("listen()"))) {
    const Tcp::endpoint wanted(parse(address), port);
    try {
      open(*shared_->acceptor, wanted, reuse_port);
      shared_->endpoint = shared_->acceptor->local_endpoint();
    } catch (const boost::system::system_error& failure) {
      throw boost::system::system_error(failure.code().value(), failure.code().category(),
                                        "cannot listen on " + text_of(wanted));
    }
  }

  /// The next connection, on the loop's executor. Fails with `ClosedError` after `close`.
  ///
  /// While descriptors or memory are short it reports that, at most once a minute, and tries again at
  /// intervals; connections wait in the system's backlog meanwhile.
  Task<Tcp::socket> accept() const {
    return accept([](Tcp::socket socket) { return socket; });
  }

  /// The same, but gives what `use(socket)` returns, or follows it. No tick comes between the two.
  template <class Use, class T = Unwrapped<ResultOf<Use, Tcp::socket>>>
  Task<T> accept(Use use) const {
    return accept_on<T>(at_home("accept()"), std::move(use));
  }

  void close() const {
    boost::system::error_code ignored;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    if (at_home("close()")->acceptor) shared_->acceptor->close(ignored);
  }

  /// Throws `UsageError` unless its loop is current.
  void check_home(const char* caller) const { at_home(caller); }

  bool is_open() const noexcept { return shared_ && shared_->acceptor && shared_->acceptor->is_open(); }
  Tcp::endpoint local_endpoint() const { return checked("local_endpoint()")->endpoint; }

 private:
  static constexpr std::chrono::milliseconds shortest_pause{5};
  static constexpr std::chrono::milliseconds longest_pause{100};
  static constexpr std::chrono::minutes report_interval{1};
  static constexpr unsigned accepts_per_poll = 16;

  struct Shared final : Operation {
    explicit Shared(const LoopExecutor& executor) : home(executor), loop(executor.core()), acceptor(executor) {
      loop.operations.sockets.push_back(*this);
    }
    ~Shared() {
      if (is_linked()) unlink();
    }

    void cancel() noexcept override { acceptor.reset(); }

    LoopExecutor home;
    LoopCore& loop;
    std::optional<Tcp::acceptor> acceptor;  // until teardown
    Tcp::endpoint endpoint;
    TimePoint next_report = TimePoint::min();
    unsigned accepts_left = 0;  // before the next poll, so that a flood starves nothing
  };

  const std::shared_ptr<Shared>& checked(const char* caller) const {
    if (!shared_) misuse(caller, " was used on a listener that was moved from");
    return shared_;
  }

  const std::shared_ptr<Shared>& at_home(const char* caller) const {
    if (&checked(caller)->loop != &current<LoopCore>(caller)) {
      misuse(caller, " was used on a listener of another loop; use loop.post()");
    }
    return shared_;
  }

  static boost::asio::ip::address parse(const std::string& text) {
    boost::system::error_code error;
    auto address = boost::asio::ip::make_address(text, error);
    if (error || text.find('\0') != std::string::npos) {
      throw std::invalid_argument("a server needs an IPv4 or IPv6 address to listen on, not \"" + text + '"');
    }
    return address;
  }

  static void open(Tcp::acceptor& acceptor, const Tcp::endpoint& endpoint, bool reuse_port) {
    acceptor.open(endpoint.protocol());
    close_on_exec(acceptor.native_handle());
    acceptor.set_option(Tcp::acceptor::reuse_address(true));
    const int on = 1;
    if (reuse_port && ::setsockopt(acceptor.native_handle(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on) != 0) {
      throw boost::system::system_error(errno, boost::system::system_category());
    }
    // Otherwise Asio answers an aborted connection by blocking until the next one.
    acceptor.set_option(Tcp::acceptor::enable_connection_aborted(true));
    acceptor.non_blocking(true);
    acceptor.bind(endpoint);
    acceptor.listen();
  }

  // These concern one connection, which has left the backlog; accept(2) lists them.
  static bool is_fault_of_peer(const boost::system::error_code& error) noexcept {
    const int code = error.value();
    return code == ECONNABORTED || code == EPROTO || code == ENETDOWN || code == ENETUNREACH ||
           code == EHOSTDOWN || code == EHOSTUNREACH || code == ENOPROTOOPT || code == EOPNOTSUPP;
  }

  static void report(Shared& shared, const boost::system::error_code& error) {
    if (now() < shared.next_report) return;
    shared.next_report = now() + report_interval;
    const boost::system::system_error failure(error.value(), error.category(),
                                              "cannot accept on " + text_of(shared.endpoint) + " for now");
    report_error(failure);
  }

  // A connection leaves the backlog only in a step that no abort has reached.
  template <class T, class Use>
  static Task<T> accept_on(std::shared_ptr<Shared> shared, Use use) {
    if (!shared->acceptor) throw ClosedError("the listener is closed");
    Tcp::acceptor& acceptor = *shared->acceptor;
    for (auto pause = shortest_pause; acceptor.is_open();) {
      const bool must_poll = shared->accepts_left == 0;
      if (must_poll) {
        try {
          co_await acceptor.async_wait(Tcp::acceptor::wait_read, use_task);
        } catch (const boost::system::system_error&) {
          if (acceptor.is_open()) throw;
        }
        shared->accepts_left = accepts_per_poll;
      }
      if (!must_poll) co_await next_microtask();  // by when an aborted caller has aborted this too
      if (is_aborted()) throw AbortError();
      if (!acceptor.is_open() || shared->accepts_left == 0) continue;
      --shared->accepts_left;
      boost::system::error_code error;
      Tcp::socket socket = acceptor.accept(error);
      if (!error) {
        close_on_exec(socket.native_handle());
        co_return use(std::move(socket));
      }
      shared->accepts_left = 0;
      // Linux runs out of descriptors even with nobody waiting, so only a failure after a poll counts.
      if (!must_poll || error == boost::asio::error::would_block || is_fault_of_peer(error)) continue;
      report(*shared, error);
      co_await delay(pause);
      pause = std::min(2 * pause, longest_pause);
    }
    throw ClosedError("the listener is closed");
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace rondo::detail
