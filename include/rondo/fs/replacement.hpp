#pragma once

#include <linux/limits.h>
#include <sys/xattr.h>

#include <atomic>
#include <cstdio>
#include <random>
#include <rondo/fs/file_sink.hpp>

namespace rondo::detail {

/// A file's next contents, which are written beside it and take its place in one step. Destroyed before
/// that, it leaves nothing behind.
class Replacement final : public FileSink {
 public:
  /// `target` is where the job's path leads, so that a link stays a link.
  Replacement(const FileJob& job, const std::filesystem::path& target)
      : target_(absolute(job, target)),
        old_(status_of_target(job)),
        draft_(target_.parent_path() / draft_name()),
        file_(open_draft(job)) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() override { discard(); }

  void write(std::string_view bytes, const std::stop_token& stop) override {
    for (std::size_t start = 0; start < bytes.size(); start += file_step) {
      throw_if_stopped(stop);
      std::string_view step = bytes.substr(start, file_step);
      file_.write(step);
    }
  }

  void commit(const std::stop_token& stop) override {
    if (const auto current = status_of_target(file_.job))
      old_ = current;  // a stream may have been open for long
    if (old_) inherit(*old_);
    file_.job.call([&] { return ::fsync(file_.descriptor()); });
    file_.close();
    throw_if_stopped(stop);
    file_.job.call([&] { return std::rename(draft_.c_str(), target_.c_str()); });
    has_draft_ = false;
    sync_directory();
  }

  void discard() noexcept override {
    if (has_draft_.exchange(false)) ::unlink(draft_.c_str());
  }

 private:
  static constexpr const char* access_list = "system.posix_acl_access";

  // The working directory may change while a stream is open.
  static std::filesystem::path absolute(const FileJob& job, const std::filesystem::path& path) {
    if (path.empty()) job.fail(ENOENT);
    return std::filesystem::absolute(path);
  }

  static std::string draft_name() {
    std::random_device random;
    return ".rondo-" + std::to_string(random()) + std::to_string(random()) + ".tmp";
  }

  // The old file may be private, so nobody else can open the draft until it has that file's permissions.
  File open_draft(const FileJob& job) const {
    const FileJob drafting{old_ ? "write a draft beside" : job.action, job.path};
    File draft = File::open(drafting, draft_, O_WRONLY | O_CREAT | O_EXCL,
                            old_ ? S_IRUSR | S_IWUSR : File::default_mode);
    draft.job.action = job.action;
    return draft;
  }

  // A rename asks only for the right to change the directory, and would replace a device too.
  std::optional<struct stat> status_of_target(const FileJob& job) const {
    struct stat status{};
    if (::stat(target_.c_str(), &status) != 0) {
      if (errno == ENOENT && target_.has_filename()) return std::nullopt;
      job.fail(errno);
    }
    if (S_ISDIR(status.st_mode)) job.fail(EISDIR);
    if (!S_ISREG(status.st_mode)) job.fail(ENOTSUP, " over what is not a regular file");
    job.call([&] { return ::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS); });
    return status;
  }

  // Only a privileged process can give a file away. A group that cannot be kept passes its rights to no other.
  void inherit(const struct stat& old) const {
    const int draft = file_.descriptor();
    const bool keeps_group = ::fchown(draft, old.st_uid, old.st_gid) == 0 ||
                             ::fchown(draft, static_cast<uid_t>(-1), old.st_gid) == 0;
    ::fremovexattr(draft, access_list);  // the directory's default, which the old file may not have had
    copy_attributes();
    const mode_t kept = S_IRWXU | S_IRWXO | (keeps_group ? S_IRWXG : 0);
    file_.job.call([&] { return ::fchmod(draft, old.st_mode & kept); });
  }

  // Without its access list, a file's group would get the rights of the list's mask. Capabilities and integrity
  // hashes vouch for the old contents. The rest are copied where the process may.
  void copy_attributes() const {
    std::string names(static_cast<std::size_t>(std::max<ssize_t>(::listxattr(target_.c_str(), nullptr, 0), 0)),
                      '\0');
    if (names.empty()) return;
    names.resize(XATTR_LIST_MAX);
    names.resize(static_cast<std::size_t>(
        file_.job.call([&] { return ::listxattr(target_.c_str(), names.data(), names.size()); })));
    std::string value(XATTR_SIZE_MAX, '\0');
    for (std::size_t start = 0; start < names.size(); start = names.find('\0', start) + 1) {
      const std::string name(names.c_str() + start);
      if (name == "security.capability" || name == "security.ima" || name == "security.evm") continue;
      const ssize_t size = ::getxattr(target_.c_str(), name.c_str(), value.data(), value.size());
      const bool is_copied = size >= 0 && ::fsetxattr(file_.descriptor(), name.c_str(), value.data(),
                                                      static_cast<std::size_t>(size), 0) == 0;
      if (!is_copied && name == access_list) file_.job.fail(errno, " with the old file's access list");
    }
  }

  // The file has been replaced, so a directory that cannot be opened or synced is no failure.
  void sync_directory() const {
    const Descriptor directory(::open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory) ::fsync(directory.get());
  }

  const std::filesystem::path target_;
  std::optional<struct stat> old_;
  const std::filesystem::path draft_;
  File file_;
  std::atomic<bool> has_draft_ = true;
};

}  // namespace rondo::detail
