#pragma once

#include <cstdio>
#include <optional>
#include <random>
#include <rondo/io/file.hpp>
#include <rondo/promise/errors.hpp>
#include <stop_token>

namespace rondo::detail {

/// How much is read or written between two looks at a stop token.
inline constexpr std::size_t file_step = std::size_t{1} << 20;

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) std::rethrow_exception(abort_error());
}

/// A file's next contents, which are written beside it and take its place in one step. Destroyed before
/// that, it leaves nothing behind. Its calls block.
class Replacement {
 public:
  explicit Replacement(std::filesystem::path path) : job_{"write", std::move(path)} {
    job_.check_path();
    target_ = follow_links();
    old_ = status_of_target();
    std::random_device random;
    draft_ = target_.parent_path() / (".rondo-" + std::to_string(random()) + std::to_string(random()) + ".tmp");
    // The old file may be private, so nobody else can open the draft until it has that file's permissions.
    file_.emplace(job_, draft_, O_WRONLY | O_CREAT | O_EXCL, old_ ? S_IRUSR | S_IWUSR : File::default_mode);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (file_) ::unlink(draft_.c_str());
  }

  void write(std::string_view bytes, const std::stop_token& stop) const {
    for (std::size_t start = 0; start < bytes.size(); start += file_step) {
      throw_if_stopped(stop);
      std::string_view step = bytes.substr(start, file_step);
      file_->write(step);
    }
  }

  void commit(const std::stop_token& stop) {
    if (old_) inherit(*old_);
    job_.call([&] { return ::fsync(file_->descriptor()); });
    file_->close();
    throw_if_stopped(stop);
    job_.call([&] { return std::rename(draft_.c_str(), target_.c_str()); });
    file_.reset();
    sync_directory();
  }

 private:
  // A link stays a link, even one whose target has yet to exist.
  std::filesystem::path follow_links() const {
    constexpr int most_links = 40;
    std::filesystem::path path = job_.path;
    for (int links = 0; links <= most_links; ++links) {
      std::error_code is_no_link;
      const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
      if (is_no_link) return path;
      path = path.parent_path() / next;
    }
    job_.fail(ELOOP);
  }

  // A rename asks only for the right to change the directory, and would replace a device too.
  std::optional<struct stat> status_of_target() const {
    struct stat status{};
    if (::stat(target_.c_str(), &status) != 0) {
      if (errno == ENOENT && target_.has_filename()) return std::nullopt;
      job_.fail(errno);
    }
    if (S_ISDIR(status.st_mode)) job_.fail(EISDIR);
    if (!S_ISREG(status.st_mode)) job_.fail(ENOTSUP, " over what is not a regular file");
    job_.call([&] { return ::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS); });
    return status;
  }

  // Only a privileged process can give a file away. A group that cannot be kept passes its rights to no other.
  void inherit(const struct stat& old) const {
    const int draft = file_->descriptor();
    const bool keeps_group = ::fchown(draft, old.st_uid, old.st_gid) == 0 ||
                             ::fchown(draft, static_cast<uid_t>(-1), old.st_gid) == 0;
    const mode_t kept = S_IRWXU | S_IRWXO | (keeps_group ? S_IRWXG : 0);
    job_.call([&] { return ::fchmod(draft, old.st_mode & kept); });
  }

  // The file has been replaced, so a directory that cannot be opened or synced is no failure.
  void sync_directory() const {
    const int directory = ::open((target_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return;
    ::fsync(directory);
    ::close(directory);
  }

  FileJob job_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  std::optional<struct stat> old_;
  std::optional<File> file_;  // until the draft has been renamed
};

}  // namespace rondo::detail
