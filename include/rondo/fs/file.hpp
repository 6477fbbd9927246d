#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <filesystem>
#include <optional>
#include <rondo/io/descriptor.hpp>
#include <rondo/promise/errors.hpp>
#include <span>
#include <stop_token>
#include <string_view>
#include <system_error>

namespace rondo::detail {

/// How much is read or written between two looks at a stop token.
inline constexpr std::size_t file_step = std::size_t{1} << 20;

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) std::rethrow_exception(abort_error());
}

/// What is being done to which path, so that each error can say so.
struct FileJob {
  const char* action;
  std::string path;  // as text, which costs far less to copy

  [[noreturn]] void fail(int code, const std::string& detail = {}) const {
    throw std::filesystem::filesystem_error(std::string("cannot ") + action + detail, path,
                                            std::error_code(code, std::generic_category()));
  }

  /// Makes a system call, again if a signal interrupts it, and throws its error.
  template <class Call>
  auto call(Call system_call) const {
    for (;;) {
      if (const auto result = system_call(); result >= 0) return result;
      if (errno != EINTR) fail(errno);
    }
  }

  /// The system would end the path at a NUL, and so use another file.
  void check_path() const {
    if (path.find('\0') != std::string::npos) fail(EINVAL, " a path that holds a NUL");
  }
};

/// An open file. Unless they say otherwise, its calls block, and belong on another thread than the loop's.
class File {
 public:
  static constexpr mode_t default_mode = 0666;  // less the umask

  FileJob job;
  /// As it was at the opening.
  struct stat status{};

  File(FileJob purpose, Descriptor descriptor) : job(std::move(purpose)), descriptor_(std::move(descriptor)) {
    job.call([this] { return ::fstat(descriptor_.get(), &status); });
  }

  /// Opens `where`, on behalf of `job`. It never waits for another process: not for the other end of a pipe,
  /// and not for the holder of a lease, for which it fails with `EWOULDBLOCK`.
  static File open(const FileJob& job, const std::string& where, int flags, mode_t mode = default_mode) {
    for (;;) {
      Descriptor opened(::open(where.c_str(), flags | common_flags, mode));
      if (opened) return {job, std::move(opened)};
      if (errno == ENXIO) job.fail(ENXIO, " a socket, or a pipe that nobody reads");
      if (errno != EINTR) job.fail(errno);
    }
  }

  /// Opens the job's path if the system can do so from its caches. It does not block.
  static std::optional<File> open_cached(const FileJob& job, int flags) {
    open_how how{};
    how.flags = static_cast<unsigned>(flags | common_flags);
    how.resolve = RESOLVE_CACHED | RESOLVE_NO_MAGICLINKS;
    Descriptor opened(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, job.path.c_str(), &how, sizeof how)));
    if (!opened) return std::nullopt;
    return File(job, std::move(opened));
  }

  int descriptor() const noexcept { return descriptor_.get(); }
  Descriptor release() noexcept { return std::move(descriptor_); }

  /// Whether it is on a disk, and not a pipe or the like, which would have to be waited for.
  bool is_stored() const noexcept { return S_ISREG(status.st_mode) || S_ISBLK(status.st_mode); }

  /// Only a hint: a file may grow, and those under /proc claim no size.
  std::size_t claimed_size() const noexcept {
    return S_ISREG(status.st_mode) ? static_cast<std::size_t>(status.st_size) : 0;
  }

  /// Reads what is in the system's cache. It does not block. Linux 5.9 and 5.10 can give 0 before the end.
  ssize_t read_cached(std::span<char> room) const noexcept {
    const iovec part{room.data(), room.size()};
    return ::preadv2(descriptor(), &part, 1, -1, RWF_NOWAIT);
  }

  /// Appends up to `size` bytes to `bytes`. False at the end of the file.
  bool read_some(std::string& bytes, std::size_t size) const {
    const std::size_t before = bytes.size();
    bytes.resize(before + size);
    const auto count = job.call([&] { return ::read(descriptor(), bytes.data() + before, size); });
    bytes.resize(before + static_cast<std::size_t>(count));
    return count != 0;
  }

  /// Removes from `bytes` what it has written, which is all of them unless it throws.
  void write(std::string_view& bytes) const {
    while (!bytes.empty()) {
      const auto count = job.call([&] { return ::write(descriptor(), bytes.data(), bytes.size()); });
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  /// A network file system may report a failed write only here.
  void close() {
    if (::close(descriptor_.release()) != 0 && errno != EINTR) job.fail(errno);
  }

 private:
  static constexpr int common_flags = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

  Descriptor descriptor_;
};

}  // namespace rondo::detail
