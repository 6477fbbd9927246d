#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <climits>
#include <csignal>
#include <rondo/io/descriptor_transport.hpp>
#include <rondo/stream/stream.hpp>

namespace rondo::detail {

/// One direction of a pipe, terminal or device.
class PipeTransport final : public DescriptorTransport {
 public:
  enum class Direction : std::uint8_t { in, out };

  /// An inherited descriptor shares its mode with other processes, so it is left blocking, and asked first. A
  /// terminal, which says that it has room when it has one byte, is opened anew where that is allowed.
  enum class Mode : std::uint8_t { non_blocking, inherited };

  PipeTransport(Descriptor pipe, Direction direction, Mode mode, std::string name)
      : DescriptorTransport(std::move(pipe), {.reads = direction == Direction::in,
                                              .writes = direction == Direction::out,
                                              .gathers_writes = mode == Mode::non_blocking}),
        name_(std::move(name)),
        mode_(mode) {
    struct stat status{};
    is_file_ = mode == Mode::inherited && ::fstat(descriptor(), &status) == 0 && S_ISREG(status.st_mode);
  }

  /// Its reader may take any time, as a pager does, and its writes fail when that has gone.
  static Stream open(Descriptor pipe, Direction direction, Mode mode, std::string name) {
    if (mode == Mode::inherited && direction == Direction::out) reopen_terminal(pipe);
    return Stream(std::make_shared<PipeTransport>(std::move(pipe), direction, mode, std::move(name)),
                  {.write_timeout = no_time_limit});
  }

  bool end() override { return true; }  // and the stream closes, having no other direction
  void close(Closing /*how*/) noexcept override { release_descriptor(); }
  std::string name() const override { return name_; }

 private:
  // The name of a master's end would open a new terminal.
  static void reopen_terminal(Descriptor& descriptor) noexcept {
    std::array<char, PATH_MAX> name;
    const bool is_master = ::ptsname_r(descriptor.get(), name.data(), name.size()) == 0;
    if (is_master || ::ttyname_r(descriptor.get(), name.data(), name.size()) != 0) return;
    if (Descriptor own{::open(name.data(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)})
      descriptor = std::move(own);
  }

  bool would_block(short event) const noexcept {
    pollfd question{descriptor(), event, 0};
    if (mode_ == Mode::non_blocking || is_file_ || ::poll(&question, 1, 0) > 0) return false;
    errno = EAGAIN;
    return true;
  }

  ssize_t read_some(std::span<char> room) noexcept override {
    return would_block(POLLIN) ? -1 : ::read(descriptor(), room.data(), room.size());
  }

  ssize_t write_some(std::span<iovec> parts) noexcept override {
    if (would_block(POLLOUT)) return -1;
    if (mode_ == Mode::inherited && !is_file_) {  // all that `poll` promises room for
      parts = parts.first(1);
      parts[0].iov_len = std::min<std::size_t>(parts[0].iov_len, PIPE_BUF);
    }
    return write_without_signal(parts);
  }

  // A pipe has no MSG_NOSIGNAL, and whether SIGPIPE is ignored is the application's choice.
  ssize_t write_without_signal(std::span<iovec> parts) const noexcept {
    sigset_t broken_pipe;
    sigset_t before;
    ::sigemptyset(&broken_pipe);
    ::sigaddset(&broken_pipe, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    const ssize_t count = ::writev(descriptor(), parts.data(), static_cast<int>(parts.size()));
    const int code = errno;
    const timespec no_wait{};
    ::sigtimedwait(&broken_pipe, nullptr, &no_wait);  // a write that was cut short raises it too
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    errno = code;
    return count;
  }

  const std::string name_;
  const Mode mode_;
  bool is_file_;
};

}  // namespace rondo::detail
