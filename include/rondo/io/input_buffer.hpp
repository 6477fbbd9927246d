#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::detail {

/// The bytes that a stream has received and not yet handed out. Bytes that were handed out can come back, in
/// any order, and take their places again.
class InputBuffer {
 public:
  std::string_view view() const noexcept { return std::string_view(bytes_).substr(start_); }

  /// Where in the stream the first byte belongs.
  std::uint64_t position() const noexcept { return returned_.empty() ? frontier_ : returned_.begin()->first; }

  bool has_returned_bytes() const noexcept { return !returned_.empty(); }

  void append(std::string_view more) {
    if (start_ > view().size()) bytes_.erase(0, std::exchange(start_, 0));
    bytes_.append(more);
  }

  /// The index of the first line feed, or `npos`. No byte is searched twice, however slowly a line arrives.
  std::size_t find_line_feed() noexcept {
    const std::size_t found = view().find('\n', searched_);
    searched_ = std::min(found, view().size());
    return found;
  }

  std::string take(std::size_t size) {
    const bool takes_all = size == view().size();
    std::string taken = takes_all && start_ == 0 ? std::move(bytes_) : std::string(view().substr(0, size));
    if (takes_all) std::string().swap(bytes_);
    start_ = takes_all ? 0 : start_ + size;
    searched_ -= std::min(searched_, size);
    advance(size);
    return taken;
  }

  /// Undoes the `take` that gave `bytes` when the buffer was at `position`.
  void give_back(std::uint64_t position, std::string_view bytes) {
    std::size_t index = start_;
    for (auto run = returned_.begin(); run != returned_.end() && run->first < position; ++run) {
      index += run->second;
    }
    bytes_.insert(index, bytes);
    searched_ = 0;
    returned_.emplace(position, bytes.size());
  }

 private:
  void advance(std::size_t size) noexcept {
    while (size != 0 && !returned_.empty()) {
      auto run = returned_.extract(returned_.begin());
      const std::size_t used = std::min(size, run.mapped());
      size -= used;
      run.key() += used;
      run.mapped() -= used;
      if (run.mapped() != 0) returned_.insert(std::move(run));
    }
    frontier_ += size;
  }

  std::string bytes_;
  std::size_t start_ = 0;
  std::size_t searched_ = 0;
  std::uint64_t frontier_ = 0;                          // the position of the first byte never handed out
  std::multimap<std::uint64_t, std::size_t> returned_;  // the position and size of each run that came back
};

}  // namespace rondo::detail
