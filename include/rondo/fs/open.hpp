#pragma once

#include <rondo/fs/file_transports.hpp>
#include <rondo/fs/link_target.hpp>
#include <rondo/fs/replacement.hpp>
#include <rondo/io/pipe_transport.hpp>
#include <rondo/io/poll_phase.hpp>

namespace rondo {
namespace detail {

/// A file that has been opened for reading.
struct Source {
  File file;
  PipeTransport::Mode mode = PipeTransport::Mode::non_blocking;

  /// Blocks. A descriptor that is a pipe or socket cannot always be opened anew by its name.
  static Source open(const FileJob& job) {
    if (const LinkTarget target(job); target.descriptor) {
      File file = target.duplicate(job);
      if (!file.is_stored()) return {std::move(file), PipeTransport::Mode::inherited};
    }
    return {File::open(job, job.path, O_RDONLY)};
  }

  Stream to_stream(std::size_t step) && {
    if (S_ISDIR(file.status.st_mode)) file.job.fail(EISDIR);
    if (file.is_stored()) return Stream(std::make_shared<FileReader>(std::move(file), step));
    return PipeTransport::open(file.release(), PipeTransport::Direction::in, mode, file.job.path);
  }
};

/// A read sees the loop's earlier changes to its path. It goes on in the poll phase, even from the cache, so
/// that it keeps the order of I/O and starves no timer.
inline Task<> wait_to_read(const FileJob& job) {
  job.check_path();
  if (PathTurn::length_of_line(job.path) == 0) return next_poll();
  return PathTurn::take(job.path).then([] { return next_poll(); });
}

inline Task<Stream> open_to_read(FileJob job, std::size_t step) {
  co_await wait_to_read(job);
  if (is_aborted()) throw AbortError();
  if (std::optional<File> cached = File::open_cached(job, O_RDONLY))
    co_return Source{std::move(*cached)}.to_stream(step);
  Source source = co_await open_on_file_thread([job] { return Source::open(job); });
  co_return std::move(source).to_stream(step);
}

enum class Writing : std::uint8_t { replaces_only_files, replaces, appends };

/// What has been opened for writing: a stored file's sink, or else a file to be written in place.
struct Destination {
  std::shared_ptr<FileSink> sink;
  std::optional<File> in_place;
  PipeTransport::Mode mode = PipeTransport::Mode::non_blocking;

  /// Blocks.
  static Destination open(const FileJob& job, Writing writing) {
    job.check_path();
    if (writing == Writing::appends) {
      std::optional<File> file = File::open_cached(job, O_WRONLY | O_APPEND);  // which needs no look at links
      if (file) return of(std::move(*file));
    }
    const LinkTarget target(job);
    if (target.descriptor) return {nullptr, target.duplicate(job), PipeTransport::Mode::inherited};
    if (writing != Writing::appends &&
        (writing == Writing::replaces_only_files || !is_device_or_pipe(target.path))) {
      return {std::make_shared<Replacement>(job, target.path), std::nullopt};
    }
    return of(
        File::open(job, job.path, writing == Writing::appends ? O_WRONLY | O_CREAT | O_APPEND : O_WRONLY));
  }

  Stream to_stream(const std::string& path) && {
    if (sink) return Stream(std::make_shared<FileWriter>(std::move(sink), path));
    return PipeTransport::open(in_place->release(), PipeTransport::Direction::out, mode, path);
  }

 private:
  static Destination of(File file) {
    if (!file.is_stored()) return {nullptr, std::move(file)};
    return {std::make_shared<Appender>(std::move(file)), std::nullopt};
  }

  static bool is_device_or_pipe(const std::filesystem::path& path) noexcept {
    std::error_code ignored;
    const auto status = std::filesystem::status(path, ignored);
    return std::filesystem::is_character_file(status) || std::filesystem::is_fifo(status);
  }
};

inline Task<Stream> open_to_write(FileJob job, Writing writing) {
  const PathTurn::Pointer turn = co_await PathTurn::take(job.path);
  Destination destination =
      co_await open_on_file_thread([job, writing, turn] { return Destination::open(job, writing); });
  co_return std::move(destination).to_stream(job.path);
}

}  // namespace detail

namespace fs {

struct WriteOptions {
  /// Adds to the end of the file as the bytes come, and does not replace it.
  bool append = false;
};

/// A stream of a file's bytes, or of those of a pipe or device.
inline Task<Stream> open_read(std::filesystem::path path) {
  return detail::open_to_read({"read", std::move(path)}, detail::file_step);
}

/// A stream whose bytes replace the file in one step when it is ended, closed, or dropped after a write.
/// After a fault, its `abort()`, or a drop by an exception, the old file is whole. A pipe or device is written
/// in place.
inline Task<Stream> open_write(std::filesystem::path path, WriteOptions options = {}) {
  if (options.append) return detail::open_to_write({"append to", std::move(path)}, detail::Writing::appends);
  return detail::open_to_write({"write", std::move(path)}, detail::Writing::replaces);
}

}  // namespace fs
}  // namespace rondo
