#pragma once

#include <rondo/fs/file.hpp>

namespace rondo::detail {

/// Where the bytes for a stored file go. Its calls block, and are made one at a time.
class FileSink {
 public:
  virtual ~FileSink() = default;

  virtual void write(std::string_view bytes, const std::stop_token& stop) = 0;
  virtual void commit(const std::stop_token& stop) = 0;

  /// Undoes what has not been committed. It is quick, and may be called during the others.
  virtual void discard() noexcept {}
};

/// Adds to the end of a file. A write that fails partway is undone.
class Appender final : public FileSink {
 public:
  explicit Appender(File file) noexcept : file_(std::move(file)) {}

  void write(std::string_view bytes, const std::stop_token& /*stop*/) override {
    std::string_view rest = bytes;
    try {
      file_.write(rest);
    } catch (const std::filesystem::filesystem_error&) {
      cut_back(static_cast<off_t>(bytes.size() - rest.size()));
      throw;
    }
  }

  void commit(const std::stop_token& /*stop*/) override { file_.close(); }

 private:
  // If somebody else has appended since, cutting the file back would take their bytes too.
  void cut_back(off_t written) const {
    const off_t end = ::lseek(file_.descriptor(), 0, SEEK_CUR);
    if (written == 0 || ::lseek(file_.descriptor(), 0, SEEK_END) != end) return;
    file_.job.call([&] { return ::ftruncate(file_.descriptor(), end - written); });
  }

  File file_;
};

}  // namespace rondo::detail
