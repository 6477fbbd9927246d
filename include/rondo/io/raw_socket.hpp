#pragma once

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <span>
#include <string_view>

namespace rondo::detail {

/// A connected socket that never blocks. Asio's reactor learns of it only if it has to wait there, since the
/// reactor would otherwise handle each arrival a second time.
class RawSocket {
 public:
  using ErrorCode = boost::system::error_code;
  using Waitable = boost::asio::posix::basic_stream_descriptor<boost::asio::io_context::executor_type>;

  RawSocket(boost::asio::io_context& io, boost::asio::ip::tcp::socket& connected)
      : waitable_(io.get_executor()) {
    connected.non_blocking(true);
    descriptor_ = connected.release();
  }
  RawSocket(const RawSocket&) = delete;
  RawSocket& operator=(const RawSocket&) = delete;
  ~RawSocket() {
    if (!waitable_.is_open()) ::close(descriptor_);
  }

  int descriptor() const noexcept { return descriptor_; }

  /// Zero with no error is the end of the stream.
  std::size_t receive(std::span<char> room, ErrorCode& error) const noexcept {
    return count_of(::recv(descriptor_, room.data(), room.size(), 0), error);
  }

  std::size_t send(std::string_view bytes, ErrorCode& error) const noexcept {
    return count_of(::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL), error);
  }

  std::size_t send(std::span<iovec> parts, ErrorCode& error) const noexcept {
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = static_cast<decltype(message.msg_iovlen)>(parts.size());
    return count_of(::sendmsg(descriptor_, &message, MSG_NOSIGNAL), error);
  }

  void end(ErrorCode& error) const noexcept { count_of(::shutdown(descriptor_, SHUT_WR), error); }

  template <class Handler>
  void async_wait(Waitable::wait_type type, Handler handler) {
    if (!waitable_.is_open()) waitable_.assign(descriptor_);
    waitable_.async_wait(type, std::move(handler));
  }

  /// Ends the waits of both directions with `operation_aborted`.
  void cancel() noexcept {
    ErrorCode ignored;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    if (waitable_.is_open()) waitable_.cancel(ignored);
  }

 private:
  static std::size_t count_of(ssize_t result, ErrorCode& error) noexcept {
    if (result >= 0) return static_cast<std::size_t>(result);
    error.assign(errno, boost::system::system_category());
    return 0;
  }

  Waitable waitable_;  // owns the descriptor once it is open
  int descriptor_;
};

}  // namespace rondo::detail
