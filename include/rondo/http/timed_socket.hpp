#pragma once

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/interop/use_task.hpp>

namespace rondo::detail {

/// The outcome of one read or write. Peers vanish too often for an exception each time.
using Transfer = std::tuple<boost::system::error_code, std::size_t>;

// NOLINTBEGIN(bugprone-unused-return-value): Asio also returns the error code that it is given

/// A server's socket, with one deadline that ends whatever is waiting on it.
/// It must outlive its Tasks, so only a coroutine that owns it may await them.
class TimedSocket {
  using Socket = boost::asio::ip::tcp::socket;

 public:
  explicit TimedSocket(Socket socket) : socket_(std::move(socket)) {
    socket_.non_blocking(true);
    socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored_);
  }
  TimedSocket(const TimedSocket&) = delete;
  TimedSocket& operator=(const TimedSocket&) = delete;

  /// Moves the deadline. With the same `limit` as last time, that takes one reading of the clock.
  void expire_after(Delay limit) {
    has_deadline_ = true;
    is_expired_ = false;
    if (timer_ && limit.duration() == limit_.duration()) return static_cast<void>(timer_.refresh());
    limit_ = limit;
    timer_ = set_timeout([this] { has_deadline_ ? expire() : void(); }, limit);
    clears_timer_ = ScopedTimer(timer_);
  }

  void never_expire() noexcept { has_deadline_ = is_expired_ = false; }

  /// Ends the wait in progress. An operation that has already completed still gives its bytes.
  void expire() noexcept {
    is_expired_ = true;
    socket_.cancel(ignored_);
  }

  bool is_expired() const noexcept { return is_expired_; }

  Task<Transfer> read_some(boost::asio::mutable_buffer space) {
    return socket_.async_read_some(space, boost::asio::as_tuple(use_task));
  }

  /// Sends what the system takes at once, and drops that from `head` and `body`. True if nothing is left.
  bool try_send(std::string_view& head, std::string_view& body) noexcept {
    const std::size_t size = body.empty() ? socket_.write_some(boost::asio::buffer(head), ignored_)
                                          : socket_.write_some(buffers(head, body), ignored_);
    return advance(head, body, size);
  }

  /// Sends all of `head` and `body`. False if the peer has gone, or took nothing for `patience`.
  Task<bool> send(std::string_view head, std::string_view body, Delay patience) {
    for (;;) {
      expire_after(patience);
      const Transfer sent =
          co_await socket_.async_write_some(buffers(head, body), boost::asio::as_tuple(use_task));
      const std::size_t left = head.size() + body.size();
      // The system announces room only when there is a lot, so a slow peer is told from a stuck one by trying.
      if (is_expired_ && std::get<0>(sent) ? try_send(head, body) : advance(head, body, std::get<1>(sent)))
        co_return true;
      if (std::get<0>(sent) && head.size() + body.size() == left) break;
    }
    socket_.set_option(Socket::linger(true, 0),
                       ignored_);  // or the system would go on holding the unsent bytes
    co_return false;
  }

  void end_sending() noexcept { socket_.shutdown(Socket::shutdown_send, ignored_); }

  void close() noexcept {
    socket_.close(ignored_);
    clears_timer_ = {};
    timer_ = {};
  }

 private:
  static std::array<boost::asio::const_buffer, 2> buffers(std::string_view head,
                                                          std::string_view body) noexcept {
    return {boost::asio::buffer(head), boost::asio::buffer(body)};
  }

  static bool advance(std::string_view& head, std::string_view& body, std::size_t size) noexcept {
    const std::size_t from_head = std::min(size, head.size());
    head.remove_prefix(from_head);
    body.remove_prefix(size - from_head);
    return head.empty() && body.empty();
  }

  Socket socket_;
  boost::system::error_code ignored_;  // a broken socket fails its next wait too
  Timer timer_;
  ScopedTimer clears_timer_;
  Delay limit_;
  bool has_deadline_ = false;
  bool is_expired_ = false;
};

// NOLINTEND(bugprone-unused-return-value)

}  // namespace rondo::detail
