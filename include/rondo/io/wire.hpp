#pragma once

#include <memory>
#include <optional>
#include <rondo/io/raw_socket.hpp>
#include <rondo/io/tcp.hpp>

namespace rondo::detail {

/// What the two directions of a connection share: the socket, and the way from Asio's handlers to the loop.
///
/// Asio is lent no buffer, and each handler owns the wire, so no abort and no teardown has to wait for an
/// operation.
class Wire : public std::enable_shared_from_this<Wire> {
 public:
  using ErrorCode = boost::system::error_code;

  const LoopExecutor executor;
  const boost::asio::ip::tcp::endpoint local_endpoint;
  const boost::asio::ip::tcp::endpoint remote_endpoint;
  /// Empty once the connection is closed.
  std::optional<RawSocket> socket;
  /// Why it closed, if that was a fault.
  std::exception_ptr error;

  LoopCore& loop() const noexcept { return executor.core(); }

  /// An Asio handler that runs `step` as a callback of the loop, unless the connection has closed by then.
  template <class Step>
  auto handler(Step step) {
    return [self = shared_from_this(), step](auto... results) {
      self->executor.execute([self, step, results...] {
        if (self->socket) self->guard([&] { step(results...); });
      });
    };
  }

  /// A step that fails halfway, for lack of memory, leaves a gap in the stream, so it closes the connection.
  template <class Step>
  void guard(Step step) noexcept {
    try {
      step();
    } catch (...) {
      close(std::current_exception());
    }
  }

  /// Interrupts the Asio wait of each direction. One that is still wanted starts again.
  void interrupt() noexcept {
    if (socket) socket->cancel();
  }

  void fail(const ErrorCode& code, const char* action) {
    on_broken();
    const std::string peer =
        remote_endpoint.port() == 0 ? "a peer that left before it was accepted" : text_of(remote_endpoint);
    close(std::make_exception_ptr(boost::system::system_error(code.value(), code.category(),
                                                              std::string("cannot ") + action + ' ' + peer)));
  }

  /// Rejects a wait that the closed connection cannot serve.
  void refuse(StateBase& wait) const noexcept {
    try {
      loop().reject(wait, error ? error : std::make_exception_ptr(ClosedError("the socket is closed")));
    } catch (const std::bad_alloc&) {
      loop().reject_with_caught(wait);
    }
  }

  virtual void close(std::exception_ptr reason) noexcept = 0;

  /// The system has given the connection up, and it is about to be closed.
  virtual void on_broken() = 0;

  /// A direction has nothing left to do.
  virtual void on_idle() noexcept = 0;

  /// `write` was refused. Nobody may be waiting to hear of it.
  virtual void on_lost(StateBase& write) noexcept = 0;

 protected:
  Wire(LoopExecutor home, boost::asio::ip::tcp::socket& connected)
      : executor(std::move(home)),
        local_endpoint(connected.local_endpoint()),
        remote_endpoint(peer_of(connected)),
        socket(std::in_place, loop().host.io(), connected) {}
  ~Wire() = default;

 private:
  // A peer that has reset the connection already has no address. The first read or write tells of the reset.
  static boost::asio::ip::tcp::endpoint peer_of(const boost::asio::ip::tcp::socket& connected) {
    ErrorCode ignored;
    return connected.remote_endpoint(ignored);
  }
};

}  // namespace rondo::detail
