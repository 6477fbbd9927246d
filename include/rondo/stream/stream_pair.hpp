#pragma once

#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>
#include <rondo/stream/stream.hpp>

namespace rondo {
namespace detail {

/// One end of a connection in memory. It holds what the other has sent, up to a limit, as a socket would.
class MemoryTransport final : public Transport {
 public:
  static void join(MemoryTransport& first, MemoryTransport& second) noexcept {
    first.peer_ = &second;
    second.peer_ = &first;
  }

  ~MemoryTransport() override {
    if (peer_) peer_->peer_ = nullptr;
  }

  void receive() override {
    is_asked_ = true;
    answer();
  }
  void stop_receiving() noexcept override { is_asked_ = false; }

  Sent send(std::span<const std::string_view> parts) override {
    if (!peer_) {
      deliver(std::exchange(inbox_, {}));
      if (ending_ == Ending::clean) deliver_end();
      throw boost::system::system_error(boost::asio::error::broken_pipe, "cannot write to " + name());
    }
    std::string& inbox = peer_->inbox_;
    const std::size_t before = inbox.size();
    for (const std::string_view part : parts) inbox.append(part.substr(0, capacity - inbox.size()));
    const std::size_t taken = inbox.size() - before;
    is_blocked_ = taken == 0;
    peer_->answer();
    return {taken};
  }

  bool end() override {
    if (peer_) peer_->note(Ending::clean);
    return true;
  }

  void close(Closing how) noexcept override {
    MemoryTransport* const peer = std::exchange(peer_, nullptr);
    if (!peer) return;
    peer->peer_ = nullptr;
    peer->note(how == Closing::broken ? Ending::broken : Ending::clean);
    peer->unblock();
  }

  std::string name() const override { return "the other stream of the pair"; }

 private:
  static constexpr std::size_t capacity = std::size_t{64} * 1024;

  enum class Ending : std::uint8_t { none, clean, broken };

  void note(Ending ending) noexcept {
    if (ending_ == Ending::none) ending_ = ending;
    answer();
  }

  void unblock() noexcept {
    if (std::exchange(is_blocked_, false)) resume_sending();
  }

  void answer() noexcept {
    if (!is_asked_ || (inbox_.empty() && ending_ == Ending::none)) return;
    is_asked_ = false;
    if (!inbox_.empty()) {
      deliver(std::exchange(inbox_, {}));
      if (peer_) peer_->unblock();
    } else if (ending_ == Ending::clean) {
      deliver_end();
    } else {
      guard([this] {
        throw boost::system::system_error(boost::asio::error::connection_reset, "cannot read from " + name());
      });
    }
  }

  MemoryTransport* peer_ = nullptr;
  std::string inbox_;
  Ending ending_ = Ending::none;
  bool is_asked_ = false;
  bool is_blocked_ = false;
};

}  // namespace detail

/// What is written to one is read from the other.
struct StreamPair {
  Stream first;
  Stream second;
};

/// Two streams that are joined in memory, with room for 64 KiB each way.
inline StreamPair stream_pair(StreamOptions options = {}) {
  const auto first = std::make_shared<detail::MemoryTransport>();
  const auto second = std::make_shared<detail::MemoryTransport>();
  detail::MemoryTransport::join(*first, *second);
  return {Stream(first, options), Stream(second, options)};
}

}  // namespace rondo
