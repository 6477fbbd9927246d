#pragma once

#include <rondo/io/connection.hpp>
#include <rondo/io/dial.hpp>

namespace rondo::net {

inline constexpr std::size_t default_max_read = std::size_t{64} * 1024;
inline constexpr std::size_t default_max_line = std::size_t{64} * 1024;

/// A TCP connection. Destroying it closes the connection once its pending reads and writes have finished.
///
/// Reads are answered in the order of the calls, and give `nullopt` once the peer has ended the stream. No
/// abort loses bytes: those that a read got but that nobody took from its Task go back. A fault closes the
/// connection, and fails its waits with a `boost::system::system_error` that names the peer.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class Socket {
  using Unit = detail::SocketReader::Unit;

 public:
  /// An empty handle, to be assigned later.
  Socket() = default;

  /// Takes over a connected Asio socket that has no operation pending.
  explicit Socket(boost::asio::ip::tcp::socket connected, SocketOptions options = {})
      : connection_(detail::Connection::open(std::move(connected), options)) {}

  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket other) noexcept {
    std::swap(connection_, other.connection_);
    return *this;
  }
  ~Socket() {
    if (!connection_) return;
    connection_->held.flush();
    try {
      detail::internal_executor(connection_->loop()).execute([connection = connection_] {
        connection->disown();
      });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it closes with its loop instead
    }
  }

  /// The next bytes to arrive: at least one, and at most `max_size`.
  [[nodiscard]] Task<std::optional<std::string>> read(std::size_t max_size = default_max_read) const {
    if (max_size == 0) detail::misuse("read() needs room for at least one byte");
    return at_home("read()").reader.read(Unit::at_most, max_size);
  }

  /// The next `size` bytes. Fails with `ClosedError` if the stream ends among them; they can still be read.
  [[nodiscard]] Task<std::optional<std::string>> read_exactly(std::size_t size) const {
    detail::Connection& connection = at_home("read_exactly()");
    if (size == 0) return Task<std::optional<std::string>>::resolve(std::string());
    return connection.reader.read(Unit::exactly, size);
  }

  /// The next line, without its LF or CR LF; the stream's last line needs neither. Fails with
  /// `std::length_error` as soon as the line exceeds `max_size`; its bytes can still be read.
  [[nodiscard]] Task<std::optional<std::string>> read_line(std::size_t max_size = default_max_line) const {
    return at_home("read_line()").reader.read(Unit::line, max_size);
  }

  /// Sends `bytes`, which need not outlive the call, after all earlier writes. Fulfilled once the system has
  /// taken them, so awaiting it keeps to the peer's pace. If nobody awaits it, its failure never ends the loop.
  ///
  /// Aborting a write that has not begun withdraws it. Aborting one that has closes the connection.
  Task<> write(std::string_view bytes) const {
    detail::Connection& connection = at_home("write()");
    if (!detail::must_hold(connection.loop())) [[likely]]
      return connection.writer.write(bytes);
    return connection.held.unless_aborted(
        [kept = connection_, copy = std::string(bytes)] { return kept->writer.write(copy); });
  }

  /// Ends the outgoing stream after all earlier writes. Reading goes on until the peer ends its own.
  Task<> end() const {
    return at_home("end()").held.unless_aborted([kept = connection_] { return kept->writer.end(); });
  }

  /// Closes the connection now. Queued writes are dropped, and waits fail with `ClosedError`.
  void close() const {
    detail::Connection& connection = at_home("close()");
    connection.held.flush();
    connection.close(nullptr);
  }

  /// Calls `listener()` or `listener(error)` once, in the close phase after the connection has closed.
  /// `error` is a null `std::exception_ptr` unless a fault closed it.
  template <class F>
    requires Callback<F, const std::exception_ptr&> || Callback<F>
  void on_close(F&& listener) const {
    auto& event = at_home("on_close()").close_event();
    if constexpr (Callback<F, const std::exception_ptr&>) {
      event.once(std::forward<F>(listener)).detach();
    } else {
      auto call = [kept = std::forward<F>(listener)](const std::exception_ptr&) mutable { return kept(); };
      event.once(std::move(call)).detach();
    }
  }

  /// Settles at the close event. Fails with the fault that closed the connection, if one did.
  Task<> closed() const {
    return at_home("closed()").close_event().once().then([](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }

  bool is_open() const noexcept { return connection_ && connection_->socket; }

  /// How many written bytes the system has yet to take.
  std::size_t queued_bytes() const { return checked("queued_bytes()").writer.queued_bytes(); }

  boost::asio::ip::tcp::endpoint local_endpoint() const { return checked("local_endpoint()").local_endpoint; }
  boost::asio::ip::tcp::endpoint remote_endpoint() const {
    return checked("remote_endpoint()").remote_endpoint;
  }

 private:
  detail::Connection& checked(const char* caller) const {
    if (!connection_)
      detail::misuse(caller, " was used on an empty Socket: it was moved from, or never connected");
    return *connection_;
  }

  detail::Connection& at_home(const char* caller) const {
    if (&checked(caller).loop() != &detail::current<detail::LoopCore>(caller)) {
      detail::misuse(caller, " was used on a Socket of another loop; use loop.post()");
    }
    return *connection_;
  }

  std::shared_ptr<detail::Connection> connection_;
};

/// Connects to the first address of `host`, a name or an IPv4 or IPv6 literal, that answers.
/// Fails as `lookup` does, or with a `boost::system::system_error` that names the host and port.
inline Task<Socket> connect(std::string host, std::uint16_t port, SocketOptions options = {}) {
  auto connected = co_await detail::dial(std::move(host), port);
  co_return Socket(std::move(connected), options);
}

}  // namespace rondo::net
