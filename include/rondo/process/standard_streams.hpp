#pragma once

#include <mutex>
#include <rondo/fs/open.hpp>

namespace rondo {
namespace detail {

/// A loop has one stream for each, so that all handles share its buffer and its order.
class StandardStreams {
 public:
  StandardStreams() = default;
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  ~StandardStreams() {
    try {
      pass_on_unread_input();
    } catch (const std::bad_alloc&) {
      Scheduler::print({std::current_exception(), {}}, "input that was read ahead is lost");
    }
  }

  Stream input() {
    if (!reader_ || (!input_.is_open() && !reader_->has_seen_end())) {
      pass_on_unread_input();
      Source source{duplicate(STDIN_FILENO, {"read", "standard input"}), PipeTransport::Mode::inherited};
      input_ = std::move(source).to_stream(default_max_read);
      reader_ = &StreamAccess::core(input_, "standard_input()").reader;
      const std::lock_guard lock(unread().mutex);
      reader_->on_bytes(std::exchange(unread().bytes, {}), true);
    }
    return StreamAccess::share(input_, "standard_input()");
  }

  Stream output(int number, const char* name) {
    Stream& output = outputs_[number == STDOUT_FILENO ? 0 : 1];
    if (!output.is_open()) {
      output = PipeTransport::open(duplicate(number, {"write", name}).release(), PipeTransport::Direction::out,
                                   PipeTransport::Mode::inherited, name);
      StreamAccess::core(output, name).is_endless = true;
    }
    return StreamAccess::share(output, name);
  }

 private:
  /// What a stream had read ahead when it went, for the next.
  struct Unread {
    std::mutex mutex;
    std::string bytes;
  };

  RONDO_VISIBLE static Unread& unread() noexcept {
    static NeverDestroyed<Unread> kept;
    return kept.object;
  }

  // One that is close-on-exec was not inherited: the process began without it, and the number is another's.
  static File duplicate(int number, const FileJob& job) {
    if (::fcntl(number, F_GETFD) != 0) job.fail(EBADF);
    return {job, Descriptor(job.call([number] { return ::fcntl(number, F_DUPFD_CLOEXEC, 0); }))};
  }

  void pass_on_unread_input() {
    if (!reader_) return;
    const std::lock_guard lock(unread().mutex);
    unread().bytes += reader_->take_unread();
  }

  Stream input_;
  StreamReader* reader_ = nullptr;  // that of `input_`
  std::array<Stream, 2> outputs_;
};

RONDO_VISIBLE inline constinit LoopLocal<StandardStreams> standard_streams;

}  // namespace detail

// Each gives a handle to the loop's one stream. The descriptor stays open, and in the mode that it had, so
// `end()` only waits for the earlier writes. Each throws a `std::filesystem::filesystem_error` if the process
// has none.
namespace process {

inline Stream standard_input() {
  detail::current<detail::LoopCore>("standard_input()");
  return detail::standard_streams->input();
}

inline Stream standard_output() {
  detail::current<detail::LoopCore>("standard_output()");
  return detail::standard_streams->output(STDOUT_FILENO, "standard output");
}

inline Stream standard_error() {
  detail::current<detail::LoopCore>("standard_error()");
  return detail::standard_streams->output(STDERR_FILENO, "standard error");
}

}  // namespace process

using process::standard_error, process::standard_input, process::standard_output;

}  // namespace rondo
