#pragma once

#include <algorithm>
#include <rondo/fs/open.hpp>
#include <rondo/stream/generator_transport.hpp>
#include <rondo/stream/pipeline.hpp>
#include <variant>

namespace rondo {
namespace detail {

[[noreturn]] inline void refuse_file_size(const FileJob& job, std::size_t max_size) {
  job.fail(EFBIG, " more than " + std::to_string(max_size) + " bytes");
}

/// Reads a small file that is all in the system's cache, and otherwise leaves it at its start.
inline std::optional<std::string> read_whole_cached(const File& file, std::size_t max_size) {
  constexpr std::size_t largest = std::size_t{256} * 1024;
  const std::size_t size = file.claimed_size();
  if (size == 0 || size > std::min(max_size, largest)) return std::nullopt;
  std::string bytes(size + 1, '\0');  // the byte more shows that it has grown
  if (file.read_cached(bytes) != static_cast<ssize_t>(size)) {
    file.job.call([&] { return ::lseek(file.descriptor(), 0, SEEK_SET); });
    return std::nullopt;
  }
  bytes.pop_back();
  return bytes;
}

inline std::string read_whole(const File& file, std::size_t max_size, const std::stop_token& stop) {
  constexpr std::size_t smallest_step = 4096;
  const std::size_t claimed = file.claimed_size();
  std::string bytes;
  if (claimed <= max_size) bytes.reserve(claimed + smallest_step);
  while (std::max(claimed, bytes.size()) <= max_size) {
    throw_if_stopped(stop);
    const std::size_t room = bytes.capacity() - bytes.size();
    if (!file.read_some(bytes, std::clamp(room, smallest_step, file_step))) return bytes;
  }
  refuse_file_size(file.job, max_size);
}

/// A named pipe with no writer is refused, since a program that reads whatever path it is given would hang.
inline Task<std::string> read_whole_pipe(Source source, std::size_t max_size) {
  const FileJob job = source.file.job;
  std::string bytes;
  if (S_ISFIFO(source.file.status.st_mode) && source.mode == PipeTransport::Mode::non_blocking) {
    char first = 0;
    const ssize_t count = ::read(source.file.descriptor(), &first, 1);
    if (count == 0) job.fail(ENXIO, " a pipe that nobody writes to");
    if (count == 1) bytes += first;
  }
  const Stream stream = std::move(source).to_stream(file_step);
  try {
    while (bytes.size() <= max_size) {
      const std::optional<std::string> more = co_await stream.read();
      if (!more) co_return bytes;
      bytes += *more;
    }
  } catch (const boost::system::system_error& failure) {
    job.fail(failure.code().value());
  }
  refuse_file_size(job, max_size);
}

/// Writes all of `bytes` after the loop's earlier changes to the path. A stored file takes one job.
inline Task<> write_whole(FileJob purpose, std::string bytes, Writing writing) {
  struct Change {
    FileJob job;
    std::string bytes;
    PathTurn::Pointer turn;
  };
  const auto change = std::make_shared<Change>(std::move(purpose), std::move(bytes));
  const FileJob& job = change->job;
  change->turn = co_await PathTurn::take(job.path);
  Destination destination = co_await open_on_file_thread([change, writing](const std::stop_token& stop) {
    Destination opened = Destination::open(change->job, writing);
    if (const auto sink = std::move(opened.sink)) {
      sink->write(change->bytes, stop);
      sink->commit(stop);
    }
    return opened;
  });
  if (!destination.in_place) co_return;
  const Stream stream = std::move(destination).to_stream(job.path);
  try {
    co_await stream.write(change->bytes);
  } catch (const boost::system::system_error& failure) {
    job.fail(failure.code().value());
  }
}

inline AsyncGenerator<std::string> read_chunks(FileJob job, std::size_t chunk_size) {
  const Stream stream = co_await open_to_read(std::move(job), chunk_size);
  while (std::optional<std::string> chunk = co_await stream.read(chunk_size)) co_yield std::move(*chunk);
}

}  // namespace detail

// None of these blocks the loop. Each fails with a `std::filesystem::filesystem_error` that names the path.
namespace fs {

inline constexpr std::size_t default_max_file = std::size_t{1} << 30;
inline constexpr std::size_t default_chunk_size = std::size_t{64} * 1024;

/// The whole of a file. Fails with `std::errc::file_too_large` if it has more than `max_size` bytes.
inline Task<std::string> read_file(std::filesystem::path path, std::size_t max_size = default_max_file) {
  using detail::Source;
  const detail::FileJob job{"read", std::move(path)};
  co_await detail::wait_to_read(job);
  if (is_aborted()) throw AbortError();
  std::optional<detail::File> cached = detail::File::open_cached(job, O_RDONLY);
  if (cached) {
    if (auto bytes = detail::read_whole_cached(*cached, max_size)) co_return std::move(*bytes);
  }
  auto read = [job, max_size, opened = std::make_shared<std::optional<detail::File>>(std::move(cached))](
                  const std::stop_token& stop) {
    using Outcome = std::variant<std::string, Source>;
    Source source = *opened ? Source{*std::exchange(*opened, std::nullopt)} : Source::open(job);
    if (!source.file.is_stored()) return Outcome(std::move(source));
    return Outcome(detail::read_whole(source.file, max_size, stop));
  };
  auto outcome = co_await detail::open_on_file_thread(std::move(read));
  if (auto* bytes = std::get_if<std::string>(&outcome)) co_return std::move(*bytes);
  if (is_aborted()) throw AbortError();
  co_return co_await detail::read_whole_pipe(std::get<Source>(std::move(outcome)), max_size);
}

/// Creates a file, or replaces it in one step once `bytes` are on the disk. After a failure or an abort, the
/// old file is whole. A loop's reads, writes and appends of one path see those that were called before.
inline Task<> write_file(std::filesystem::path path, std::string bytes) {
  return detail::write_whole({"write", std::move(path)}, std::move(bytes),
                             detail::Writing::replaces_only_files);
}

/// Adds `bytes` to the end of a file, which is created if need be. An append that fails partway is undone.
inline Task<> append_file(std::filesystem::path path, std::string bytes) {
  return detail::write_whole({"append to", std::move(path)}, std::move(bytes), detail::Writing::appends);
}

/// A file in chunks of at most `chunk_size` bytes, each read when it is asked for.
inline AsyncGenerator<std::string> read_stream(std::filesystem::path path,
                                               std::size_t chunk_size = default_chunk_size) {
  if (chunk_size == 0) detail::misuse("read_stream() needs chunks of at least one byte");
  return detail::read_chunks({"read", std::move(path)}, std::min(chunk_size, detail::file_step));
}

/// As `write_file`, with the bytes that `chunks` yields. The file is replaced when the generator finishes, and
/// stays as it was if the generator fails.
inline Task<> write_stream(std::filesystem::path path, AsyncGenerator<std::string> chunks) {
  const Stream file =
      co_await detail::open_to_write({"write", std::move(path)}, detail::Writing::replaces_only_files);
  co_await pipeline(to_stream(std::move(chunks)), file);
}

}  // namespace fs
}  // namespace rondo
