#pragma once

#include <random>
#include <rondo/stream.hpp>

namespace test {

/// A transport as a user would write one, on public names alone. It carries bytes in segments of random sizes,
/// each after a turn of the loop.
class SlowTransport final : public rondo::Transport {
 public:
  static rondo::StreamPair make_pair(unsigned seed) {
    const auto first = std::make_shared<SlowTransport>(seed);
    const auto second = std::make_shared<SlowTransport>(seed + 1);
    first->peer_ = second;
    second->peer_ = first;
    return {rondo::Stream(first), rondo::Stream(second)};
  }

  explicit SlowTransport(unsigned seed) : random_(seed) {}

  void receive() override {
    is_asked_ = true;
    answer();
  }
  void stop_receiving() noexcept override { is_asked_ = false; }

  Sent send(std::span<const std::string_view> parts) override {
    const auto peer = peer_.lock();
    if (!peer || !peer->is_open()) throw std::runtime_error("the peer has gone");
    is_blocked_ = peer->inbox_.size() >= capacity;
    if (is_blocked_) return {};
    const std::string_view segment =
        parts.front().substr(0, 1 + random_() % (std::size_t{2} << random_() % 17));
    peer->inbox_ += segment;
    rondo::set_immediate([this, peer, alive = shared_from_this()] {
      peer->answer();
      resume_sending();
    });
    return {segment.size(), true};
  }

  bool end() override {
    tell_peer(Ending::clean);
    return true;
  }

  void close(Closing how) noexcept override {
    tell_peer(how == Closing::broken ? Ending::broken : Ending::clean);
  }

 private:
  static constexpr std::size_t capacity = 100'000;

  enum class Ending : std::uint8_t { none, clean, broken };

  void tell_peer(Ending ending) {
    const auto peer = peer_.lock();
    if (!peer) return;
    if (peer->ending_ == Ending::none) peer->ending_ = ending;
    peer->answer();
    peer->unblock();
  }

  void unblock() {
    if (std::exchange(is_blocked_, false)) resume_sending();
  }

  void answer() {
    if (!is_asked_ || (inbox_.empty() && ending_ == Ending::none)) return;
    is_asked_ = false;
    if (inbox_.empty() && ending_ == Ending::clean) return deliver_end();
    if (inbox_.empty()) return fail(std::make_exception_ptr(std::runtime_error("the peer broke off")));
    deliver(std::exchange(inbox_, {}));
    if (const auto peer = peer_.lock()) peer->unblock();
  }

  std::mt19937 random_;
  std::weak_ptr<SlowTransport> peer_;
  std::string inbox_;
  Ending ending_ = Ending::none;
  bool is_asked_ = false;
  bool is_blocked_ = false;
};

}  // namespace test
