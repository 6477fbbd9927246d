#pragma once

#include <sys/uio.h>

#include <boost/container/static_vector.hpp>
#include <rondo/io/pollable.hpp>
#include <rondo/stream/transport.hpp>

namespace rondo::detail {

/// A transport over a descriptor that can be waited for. What derives from it makes the system calls.
class DescriptorTransport : public Transport, protected Pollable {
 public:
  void receive() final { await_readable(); }
  void stop_receiving() noexcept final { stop_awaiting_readable(); }
  void stop_sending() noexcept final { stop_awaiting_writable(); }

  Sent send(std::span<const std::string_view> parts) final {
    boost::container::static_vector<iovec, 64> vectors;
    for (const std::string_view part : parts.first(std::min(parts.size(), vectors.capacity()))) {
      vectors.push_back({const_cast<char*>(part.data()), part.size()});
    }
    const ssize_t count = write_some({vectors.data(), vectors.size()});
    if (count > 0) return {static_cast<std::size_t>(count)};
    if (count < 0 && !is_passing(errno)) break_off(errno, "write to");
    await_writable();
    return {};
  }

 protected:
  DescriptorTransport(Descriptor descriptor, Traits given)
      : Transport(given), Pollable(std::move(descriptor)) {}

  /// As `read` and `writev`, but they never block and raise no signal.
  virtual ssize_t read_some(std::span<char> room) noexcept = 0;
  virtual ssize_t write_some(std::span<iovec> parts) noexcept = 0;

  /// Whether a read that does not fill its room has taken all that there is, which saves a failing one.
  bool trusts_short_reads = false;
  bool has_seen_end = false;

  /// Delivers what the system still holds, which may be the peer's reason for breaking the stream, and throws.
  [[noreturn]] void break_off(int code, const char* action) {
    constexpr int most_reads = 256;
    for (int reads = 0; traits.reads && reads < most_reads; ++reads) {
      const ssize_t count = read_some(scratch());
      if (count == 0 && code == EPIPE)
        deliver_end();  // after a reset with no end before it, the code is another
      if (count <= 0) break;
      deliver({scratch().data(), static_cast<std::size_t>(count)});
    }
    throw system_failure(code, std::string("cannot ") + action + ' ' + name());
  }

 private:
  static bool is_passing(int code) noexcept { return code == EAGAIN || code == EINTR; }

  void on_readable() noexcept final {
    guard([this] {
      const ssize_t count = read_some(scratch());
      if (count < 0) return on_failed_read(errno);
      const auto size = static_cast<std::size_t>(count);
      has_seen_end = size == 0;
      if (has_seen_end) return deliver_end(Phase::poll);
      if (trusts_short_reads && size < scratch().size() && !has_odd_news()) note_drained();
      deliver({scratch().data(), size}, Phase::poll);
    });
  }

  void on_failed_read(int code) {
    if (!is_passing(code)) throw system_failure(code, "cannot read from " + name());
    if (code == EAGAIN) note_drained();
    await_readable();
  }

  void on_writable() noexcept final { resume_sending(); }
};

}  // namespace rondo::detail
