#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <span>

#if __has_include(<sys/epoll.h>)
#include <sys/epoll.h>
#endif

namespace rondo::detail {

/// Says at which sockets something has arrived, through an epoll set that Asio can wait on as one descriptor.
///
/// Asio alone starts each receive with a `recv` that mostly fails, or each wait with an `epoll_ctl`. Its
/// `reset_edge_on_partial_read` saves that call, but misses an end of stream that comes with the last bytes.
class Arrivals {
 public:
  explicit Arrivals(boost::asio::io_context& io) : set(io.get_executor()) {}

  /// Readable while `collect` has something to tell. It is opened by the first `add`.
  boost::asio::posix::basic_stream_descriptor<boost::asio::io_context::executor_type> set;

#if __has_include(<sys/epoll.h>)
  /// False if the system cannot watch `socket` this way.
  bool add(int socket, void* tag) noexcept {
    epoll_event event{EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET, {tag}};
    return (set.is_open() || open()) && ::epoll_ctl(set.native_handle(), EPOLL_CTL_ADD, socket, &event) == 0;
  }

  /// Closing is not enough, since a child process may hold the socket too.
  void remove(int socket) noexcept { ::epoll_ctl(set.native_handle(), EPOLL_CTL_DEL, socket, nullptr); }

  /// Calls `note(tag, is_plain)` for each socket with news, and counts them. News that is not plain bytes can
  /// make a `recv` stop short of what is there: the end of the stream, an error or an urgent mark.
  template <class Note>
  std::size_t collect(Note note) noexcept {
    std::array<epoll_event, 128> events;
    const int count = ::epoll_wait(set.native_handle(), events.data(), static_cast<int>(events.size()), 0);
    const std::span news(events.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
    for (const epoll_event& event : news) note(event.data.ptr, event.events == EPOLLIN);
    return news.size();
  }

 private:
  bool open() noexcept {
    const int descriptor = ::epoll_create1(EPOLL_CLOEXEC);
    if (descriptor < 0) return false;
    try {
      set.assign(descriptor);
    } catch (const std::exception&) {
      ::close(descriptor);
    }
    return set.is_open();
  }
#else
  bool add(int /*socket*/, void* /*tag*/) noexcept { return false; }
  void remove(int /*socket*/) noexcept {}
  std::size_t collect(auto /*note*/) noexcept { return 0; }
#endif
};

}  // namespace rondo::detail
