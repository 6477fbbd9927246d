#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <boost/locale/encoding_utf.hpp>
#include <boost/property_tree/json_parser.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <rondo/loop/clock.hpp>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

namespace rondo::detail {

/// `"key":"text"` as JSON, without any bytes of `text` that are not UTF-8.
/// PropertyTree writes it because Boost.JSON would have every user link a library.
inline std::string json_member(const char* key, const std::string& text) {
  boost::property_tree::ptree object;
  object.put(key, boost::locale::conv::utf_to_utf<char>(text));
  std::ostringstream out;
  boost::property_tree::write_json(out, object, false);
  const std::string json = std::move(out).str();
  return json.substr(1, json.rfind('}') - 1);
}

/// A file of Chrome trace events. Each write ends with the closing brackets and the next one replaces them,
/// so the file is whole even if the process dies. Thread safety: safe.
class TraceFile {
 public:
  using Track = std::uint64_t;

  TraceFile(std::string path, std::uint64_t max_bytes)
      : path_(std::move(path)),
        max_bytes_(max_bytes),
        descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ >= 0 && write_pending()) return;
    const int error = errno;
    if (descriptor_ >= 0) ::close(descriptor_);
    throw std::system_error(error, std::generic_category(), "rondo: cannot write a trace to " + path_);
  }
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile() { close(); }

  bool is_closed() const noexcept { return descriptor_ < 0; }

  Track new_track() noexcept { return ++last_track_; }

  void name(Track track, const std::string& name) {
    const std::lock_guard lock(mutex_);
    add('M', track, origin_,
        R"("cat":"__metadata","name":"thread_name","args":{)" + json_member("name", name) + '}');
  }

  /// What a slice is called, as JSON members. Chromium's DevTools want the title at the slice's end too.
  struct Caption {
    std::string title;
    std::string details;
  };

  void begin(Track track, TimePoint time, const Caption& caption) {
    const std::lock_guard lock(mutex_);
    Slices& slices = open_[track];
    slices.titles.push_back(caption.title);
    add('B', track, slices.latest = time, caption.title + caption.details);
  }

  /// Ends the track's slices until `depth` are left. Without a time, they end with the track's latest event.
  void end_down_to(Track track, std::size_t depth, TimePoint time = {}) {
    const std::lock_guard lock(mutex_);
    const auto found = open_.find(track);
    if (found == open_.end()) return;
    Slices& slices = found->second;
    slices.latest = std::max(slices.latest, time);
    for (; slices.titles.size() > depth; slices.titles.pop_back()) {
      add('E', track, slices.latest, slices.titles.back());
    }
    if (depth == 0) open_.erase(found);
  }

  /// An arrow from the slice that was open at `from` to the one that has just begun at `to`.
  void arrow(Track track, TimePoint from, TimePoint to) {
    const std::lock_guard lock(mutex_);
    const std::string members = R"("name":"queued","cat":"flow","id":)" + std::to_string(++arrows_);
    add('s', track, from, members);
    add('f', track, to, members + R"(,"bp":"e")");
  }

  void flush() noexcept {
    const std::lock_guard lock(mutex_);
    if (is_closed() || pending_.empty()) return;
    if (size_ + pending_.size() + ending.size() > max_bytes_) return stop("it has reached its size limit");
    if (!write_pending()) stop(std::strerror(errno));
  }

  /// Ends the slices that are open, and ignores all later events.
  void close() noexcept {
    const std::lock_guard lock(mutex_);
    try {
      while (!open_.empty()) end_down_to(open_.begin()->first, 0);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): viewers accept a slice without an end
    }
    flush();
    if (!is_closed()) ::close(descriptor_.exchange(-1));
  }

 private:
  struct Slices {
    std::vector<std::string> titles;
    TimePoint latest;
  };

  static constexpr std::string_view ending = "\n]}\n";

  // Microseconds are written as text, since a double would lose digits and depend on the locale.
  void add(char type, Track track, TimePoint time, const std::string& members) {
    if (is_closed()) return;
    const auto nanoseconds = std::chrono::nanoseconds(std::max(time, origin_) - origin_).count();
    pending_.reserve(pending_.size() + members.size() + 128);  // so that no event is left half written
    pending_.append(",\n{\"ph\":\"")
        .append(1, type)
        .append(R"(","pid":1,"tid":)")
        .append(std::to_string(track));
    pending_.append(R"(,"ts":)").append(std::to_string(nanoseconds / 1000)).append(".");
    pending_.append(std::to_string(1000 + (nanoseconds % 1000)), 1).append(",").append(members).append("}");
  }

  bool write_at(std::uint64_t offset, std::string_view text) const noexcept {
    while (!text.empty()) {
      const ssize_t written = ::pwrite(descriptor_, text.data(), text.size(), static_cast<off_t>(offset));
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) return false;
      text.remove_prefix(static_cast<std::size_t>(written));
      offset += static_cast<std::uint64_t>(written);
    }
    return true;
  }

  // A write that fails is taken back, which needs no new space.
  bool write_pending() noexcept {
    int error = 0;
    try {
      if (write_at(size_, pending_.append(ending))) {
        size_ += pending_.size() - ending.size();
        pending_.clear();
        return true;
      }
      error = errno;
    } catch (const std::bad_alloc&) {
      error = ENOMEM;
    }
    pending_.clear();
    if (::ftruncate(descriptor_, static_cast<off_t>(size_ + ending.size())) == 0) write_at(size_, ending);
    errno = error;
    return false;
  }

  void stop(const char* problem) noexcept {
    std::fprintf(stderr, "rondo: the trace in %s ends early: %s\n", path_.c_str(), problem);
    ::close(descriptor_.exchange(-1));
  }

  const std::string path_;
  const std::uint64_t max_bytes_;
  const TimePoint origin_ = std::chrono::steady_clock::now();
  std::recursive_mutex mutex_;
  std::string pending_ = R"({"displayTimeUnit":"ns","traceEvents":[)"
                         "\n"
                         R"({"ph":"M","pid":1,"tid":0,"ts":0,"cat":"__metadata",)"
                         R"("name":"process_name","args":{"name":"rondo"}})";
  std::map<Track, Slices> open_;
  std::uint64_t size_ = 0;  // without the ending
  std::uint64_t arrows_ = 0;
  std::atomic<Track> last_track_ = 0;
  std::atomic<int> descriptor_;
};

}  // namespace rondo::detail
