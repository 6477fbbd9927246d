#pragma once

#include <poll.h>

#include <functional>
#include <rondo/io/item_source.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/net/listening_socket.hpp>
#include <rondo/net/socket.hpp>

namespace rondo::detail {

/// Makes a `T` of each connection to a listening socket.
///
/// While descriptors or memory are short it reports that, at most once a minute, and tries again at intervals;
/// connections wait in the system's backlog meanwhile.
template <class T>
class Acceptor final : public ItemSource<T> {
 public:
  using Handle = typename ItemSource<T>::template Handle<Acceptor>;

  static constexpr const char* noun = "listener";

  static Handle open(ListeningSocket listening, std::function<T(Connected)> make) {
    return Handle(new Acceptor(std::move(listening), std::move(make)));
  }

  boost::asio::ip::tcp::endpoint endpoint(const char* caller) const {
    if (!listening_.endpoint)
      misuse(caller, " was used on a Unix socket's listener, which has no IP address or port");
    return *listening_.endpoint;
  }

  void close() noexcept override {
    listening_.file.remove();
    ItemSource<T>::close();
  }

 private:
  static constexpr std::chrono::milliseconds shortest_pause{5};
  static constexpr std::chrono::milliseconds longest_pause{100};
  static constexpr std::chrono::minutes report_interval{1};

  Acceptor(ListeningSocket listening, std::function<T(Connected)> make)
      : ItemSource<T>(std::move(listening.socket), "the listener is closed"),
        listening_(std::move(listening)),
        make_(std::move(make)) {}

  // These concern one connection, which has left the backlog; accept(2) lists them.
  static bool is_fault_of_peer(int code) noexcept {
    return code == ECONNABORTED || code == EPROTO || code == ENETDOWN || code == ENETUNREACH ||
           code == ENONET || code == EHOSTDOWN || code == EHOSTUNREACH || code == ENOPROTOOPT ||
           code == EOPNOTSUPP;
  }

  // Linux runs out of descriptors even with nobody waiting.
  bool is_anybody_waiting() const noexcept {
    pollfd question{this->descriptor(), POLLIN, 0};
    return ::poll(&question, 1, 0) != 0;
  }

  std::optional<T> try_take() override {
    boost::asio::ip::tcp::endpoint peer;
    auto size = static_cast<socklen_t>(peer.capacity());
    Descriptor socket(::accept4(this->descriptor(), peer.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      on_failure(errno);
      return std::nullopt;
    }
    next_pause_ = shortest_pause;
    if (listening_.endpoint) return make_({std::move(socket), peer});
    return make_({std::move(socket), "a client of " + listening_.name});
  }

  void on_failure(int code) {
    if (is_fault_of_peer(code)) return;
    if (code == EAGAIN || !is_anybody_waiting()) return this->note_drained();
    this->pause(std::exchange(next_pause_, std::min(2 * next_pause_, longest_pause)));
    if (now() < next_report_) return;
    next_report_ = now() + report_interval;
    // A hook may close the listener.
    queue_microtask([error = system_failure(code, "cannot accept on " + listening_.name + " for now")] {
      report_error(error);
    });
  }

  ListeningSocket listening_;
  const std::function<T(Connected)> make_;
  std::chrono::milliseconds next_pause_ = shortest_pause;
  TimePoint next_report_ = TimePoint::min();
};

}  // namespace rondo::detail
