#pragma once

#include <rondo/fs/open.hpp>

namespace rondo {
namespace detail {

/// A loop has one stream for each, so that all handles share its buffer and its order.
struct StandardStreams {
  Stream input;
  Stream output;
  bool has_input = false;

  static File duplicate(int number, const FileJob& job) {
    return {job, Descriptor(job.call([number] { return ::fcntl(number, F_DUPFD_CLOEXEC, 0); }))};
  }
};

RONDO_VISIBLE inline constinit LoopLocal<StandardStreams> standard_streams;

}  // namespace detail

namespace process {

/// A handle to the process's standard input. Its descriptor stays open, and in the mode that it had.
inline Stream standard_input() {
  detail::current<detail::LoopCore>("standard_input()");
  detail::StandardStreams& streams = *detail::standard_streams;
  if (!streams.has_input) {
    detail::Source source{detail::StandardStreams::duplicate(STDIN_FILENO, {"read", "standard input"}),
                          detail::PipeTransport::Mode::inherited};
    streams.input = std::move(source).to_stream(default_max_read);
    streams.has_input = true;
  }
  return detail::StreamAccess::share(streams.input, "standard_input()");
}

/// A handle to the process's standard output. Its descriptor stays open, and in the mode that it had, so
/// `end()` only waits for the earlier writes.
inline Stream standard_output() {
  using Pipe = detail::PipeTransport;
  detail::current<detail::LoopCore>("standard_output()");
  Stream& output = detail::standard_streams->output;
  if (!output.is_open()) {
    detail::File file = detail::StandardStreams::duplicate(STDOUT_FILENO, {"write", "standard output"});
    output = Pipe::open(file.release(), Pipe::Direction::out, Pipe::Mode::inherited, "standard output");
    detail::StreamAccess::core(output, "standard_output()").is_endless = true;
  }
  return detail::StreamAccess::share(output, "standard_output()");
}

}  // namespace process

using process::standard_input, process::standard_output;

}  // namespace rondo
