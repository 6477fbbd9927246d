#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::detail {

/// What is being done to which path, so that each error can say so.
struct FileJob {
  const char* action;
  std::filesystem::path path;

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
    if (path.native().find('\0') != std::string::npos) fail(EINVAL, " a path that holds a NUL");
  }
};

/// An open file. Its calls block, so they belong on another thread than the loop's.
class File {
 public:
  static constexpr mode_t default_mode = 0666;  // less the umask

  /// Opens `where`, on behalf of `job`. It never waits for another process, as a pipe or terminal would.
  File(FileJob job, const std::filesystem::path& where, int flags, mode_t mode = default_mode)
      : job_(std::move(job)) {
    job_.check_path();
    descriptor_ =
        job_.call([&] { return ::open(where.c_str(), flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode); });
  }
  File(File&& other) noexcept
      : job_(std::move(other.job_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  /// Opens the job's own path, which must not be a pipe.
  static File open(const FileJob& job, int flags) {
    File file(job, job.path, flags);
    if (S_ISFIFO(file.status().st_mode)) job.fail(ENOTSUP, " a pipe");
    return file;
  }

  int descriptor() const noexcept { return descriptor_; }

  struct stat status() const {
    struct stat result{};
    job_.call([&] { return ::fstat(descriptor_, &result); });
    return result;
  }

  /// Appends up to `size` bytes to `bytes`. False at the end of the file.
  bool read_some(std::string& bytes, std::size_t size) const {
    const std::size_t before = bytes.size();
    bytes.resize(before + size);
    const auto count = job_.call([&] { return ::read(descriptor_, bytes.data() + before, size); });
    bytes.resize(before + static_cast<std::size_t>(count));
    return count != 0;
  }

  /// Removes from `bytes` what it has written, which is all of them unless it throws.
  void write(std::string_view& bytes) const {
    while (!bytes.empty()) {
      const auto count = job_.call([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  /// A network file system may report a failed write only here.
  void close() {
    if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) job_.fail(errno);
  }

 private:
  FileJob job_;
  int descriptor_ = -1;
};

}  // namespace rondo::detail
