#pragma once

#include <algorithm>
#include <memory>
#include <rondo/io/path_queue.hpp>
#include <rondo/io/replacement.hpp>
#include <rondo/promise/async_generator.hpp>

namespace rondo {
namespace detail {

// The size that a file claims is only a hint: it may grow, and those under /proc claim none.
inline std::string read_whole(const FileJob& job, std::size_t max_size, const std::stop_token& stop) {
  constexpr std::size_t smallest_step = 4096;
  const File file = File::open(job, O_RDONLY);
  const struct stat status = file.status();
  const std::size_t claimed = S_ISREG(status.st_mode) ? static_cast<std::size_t>(status.st_size) : 0;
  std::string bytes;
  if (claimed <= max_size) bytes.reserve(claimed + smallest_step);
  while (std::max(claimed, bytes.size()) <= max_size) {
    throw_if_stopped(stop);
    const std::size_t room = bytes.capacity() - bytes.size();
    if (!file.read_some(bytes, std::clamp(room, smallest_step, file_step))) return bytes;
  }
  job.fail(EFBIG, " more than " + std::to_string(max_size) + " bytes");
}

inline void replace_whole(const std::filesystem::path& path, std::string_view bytes,
                          const std::stop_token& stop) {
  Replacement replacement(path);
  replacement.write(bytes, stop);
  replacement.commit(stop);
}

inline void append_whole(const std::filesystem::path& path, std::string_view bytes,
                         const std::stop_token& /*stop*/) {
  const FileJob job{"append to", path};
  File file = File::open(job, O_WRONLY | O_CREAT | O_APPEND);
  const off_t old_size = file.status().st_size;
  std::string_view rest = bytes;
  try {
    file.write(rest);
  } catch (const std::filesystem::filesystem_error&) {
    // If somebody else has appended meanwhile, cutting the file back would take their bytes too.
    const auto written = static_cast<off_t>(bytes.size() - rest.size());
    if (written != 0 && file.status().st_size == old_size + written) {
      job.call([&] { return ::ftruncate(file.descriptor(), old_size); });
    }
    throw;
  }
  file.close();
}

inline AsyncGenerator<std::string> read_chunks(FileJob job, std::size_t chunk_size) {
  struct Reading {
    FileJob job;
    std::optional<File> file;
  };
  const auto shared = std::make_shared<Reading>(Reading{std::move(job), std::nullopt});
  const auto read_next = [shared, chunk_size]() -> std::optional<std::string> {
    if (!shared->file) shared->file.emplace(File::open(shared->job, O_RDONLY));
    std::string chunk;
    if (!shared->file->read_some(chunk, chunk_size)) return std::nullopt;
    return chunk;
  };
  for (;;) {
    std::optional<std::string> chunk = co_await offload(read_next, {.borrows = false});
    if (!chunk) co_return;
    co_yield std::move(*chunk);
  }
}

}  // namespace detail

// Each function does its system calls on the thread pool, and fails with a `std::filesystem::filesystem_error`
// that names the path.
namespace fs {

inline constexpr std::size_t default_max_file = std::size_t{1} << 30;
inline constexpr std::size_t default_chunk_size = std::size_t{64} * 1024;

/// The whole of a file. Fails with `std::errc::file_too_large` if it has more than `max_size` bytes.
inline Task<std::string> read_file(std::filesystem::path path, std::size_t max_size = default_max_file) {
  auto job = [path = std::move(path), max_size](const std::stop_token& stop) {
    return detail::read_whole({"read", path}, max_size, stop);
  };
  auto reading = offload(std::move(job), {.borrows = false});
  co_return co_await reading;
}

/// Creates a file, or replaces it in one step once `bytes` are on the disk. After a failure or an abort, the
/// old file is whole. A loop's writes and appends to one path happen in the order of the calls.
inline Task<> write_file(std::filesystem::path path, std::string bytes) {
  return detail::change_in_turn(std::move(path), std::move(bytes), detail::replace_whole);
}

/// Adds `bytes` to the end of a file, which is created if need be. An append that fails partway is undone.
inline Task<> append_file(std::filesystem::path path, std::string bytes) {
  return detail::change_in_turn(std::move(path), std::move(bytes), detail::append_whole);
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
  const auto open = [path] { return std::make_shared<detail::Replacement>(path); };
  const auto replacement = co_await offload(open, {.borrows = false});
  for (bool is_last = false; !is_last;) {
    std::optional<std::string> chunk = co_await chunks.next();
    is_last = !chunk;
    auto job = [replacement, chunk = std::move(chunk)](const std::stop_token& stop) {
      if (!chunk) return replacement->commit(stop);
      replacement->write(*chunk, stop);
    };
    auto step = offload(std::move(job), {.borrows = false});
    co_await step;
  }
}

}  // namespace fs
}  // namespace rondo
