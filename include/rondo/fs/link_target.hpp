#pragma once

#include <charconv>
#include <rondo/fs/file.hpp>

namespace rondo::detail {

/// Where a path's symbolic links lead, even if nothing is there yet.
struct LinkTarget {
  std::filesystem::path path;
  /// For a name such as /dev/stdout, the process's descriptor. The file that its link shows is not what is
  /// meant.
  std::optional<int> descriptor;

  explicit LinkTarget(const FileJob& job) : path(job.path) {
    constexpr int most_links = 40;
    job.check_path();
    for (int links = 0; links <= most_links; ++links) {
      std::error_code is_no_link;
      const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
      if (is_no_link || names_descriptor()) return;
      path = path.parent_path() / next;
    }
    job.fail(ELOOP);
  }

  /// A copy of that descriptor.
  File duplicate(const FileJob& job) const {
    return {job, Descriptor(job.call([this] { return ::fcntl(*descriptor, F_DUPFD_CLOEXEC, 0); }))};
  }

 private:
  bool names_descriptor() {
    const std::string name = path.filename();
    int number = 0;
    std::error_code ignored;
    const bool is_number = std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc();
    if (is_number && std::filesystem::equivalent(path.parent_path() / ".", "/proc/self/fd", ignored))
      descriptor = number;
    return descriptor.has_value();
  }
};

}  // namespace rondo::detail
