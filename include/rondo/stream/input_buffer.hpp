#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <rondo/support/config.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::detail {

/// The bytes that a stream has received and not yet handed out. Bytes that were handed out can come back, in
/// any order, and take their places again. No operation moves more bytes than it gives or takes.
class InputBuffer {
 public:
  std::size_t size() const noexcept { return returned_size_ + fresh_.view().size(); }
  bool empty() const noexcept { return size() == 0; }

  /// Where in the stream the first byte belongs.
  std::uint64_t position() const noexcept { return returned_.empty() ? frontier_ : returned_.begin()->first; }

  char at(std::size_t index) const noexcept {
    if (index >= returned_size_) return fresh_.view()[index - returned_size_];
    auto run = returned_.begin();
    while (index >= run->second.view().size()) index -= (run++)->second.view().size();
    return run->second.view()[index];
  }

  void append(std::string_view more) {
    if (fresh_.start > fresh_.view().size()) fresh_.bytes.erase(0, std::exchange(fresh_.start, 0));
    fresh_.bytes.append(more);
  }

  void append(std::string&& more) {
    if (!fresh_.view().empty()) return append(std::string_view(more));
    fresh_ = {std::move(more)};
  }

  /// The index of the first line feed, or `size()`. No byte is searched twice, however slowly a line arrives.
  std::size_t find_line_feed() noexcept {
    std::size_t offset = 0;
    for (auto run = returned_.begin(); searched_ < returned_size_; ++run) {
      if (search(run->second.view(), offset)) return searched_;
      offset += run->second.view().size();
    }
    search(fresh_.view(), returned_size_);
    return searched_;
  }

  /// The fresh bytes up to and including the first line feed, if that is where the next line lies.
  RONDO_HOT std::string_view whole_fresh_line() const noexcept {
    if (!returned_.empty()) return {};
    const std::string_view bytes = fresh_.view();
    return bytes.substr(0, bytes.find('\n', searched_) + 1);
  }

  RONDO_HOT void drop_fresh_line(std::size_t size) noexcept {
    fresh_.skip(size);
    frontier_ += size;
    searched_ = 0;
  }

  /// Removes the first `size` bytes. If it throws, nothing has changed.
  std::string take(std::size_t size) {
    std::string taken = returned_.empty() ? take_fresh(size) : take_returned(size);
    searched_ -= std::min(searched_, size);
    return taken;
  }

  /// Undoes the `take` that gave `bytes` when the buffer was at `position`.
  void give_back(std::uint64_t position, std::string bytes) {
    const std::size_t size = bytes.size();
    if (size == 0) return;
    returned_.emplace(position, Run{std::move(bytes)});
    returned_size_ += size;
    searched_ = 0;
  }

 private:
  struct Run {
    std::string bytes;
    std::size_t start = 0;

    std::string_view view() const noexcept { return {bytes.data() + start, bytes.size() - start}; }

    std::string take(std::size_t size) {
      if (start == 0 && size == bytes.size()) return std::exchange(bytes, {});
      std::string taken(view().substr(0, size));
      skip(size);
      return taken;
    }

    void skip(std::size_t size) noexcept {
      start += size;
      if (start != bytes.size()) return;
      std::string().swap(bytes);
      start = 0;
    }
  };

  bool search(std::string_view run, std::size_t offset) noexcept {
    const std::size_t found = run.find('\n', searched_ - offset);
    searched_ = std::max(searched_, offset + std::min(found, run.size()));
    return found != std::string_view::npos;
  }

  std::string take_fresh(std::size_t size) {
    std::string taken = fresh_.take(size);
    frontier_ += size;
    return taken;
  }

  BOOST_NOINLINE std::string take_returned(std::size_t size) {
    std::string taken;
    if (Run& first = returned_.begin()->second; first.view().size() >= size) {
      taken = first.take(size);
      advance_first(size);
      return taken;
    }
    taken.reserve(size);
    while (taken.size() != size && !returned_.empty()) {
      Run& first = returned_.begin()->second;
      const std::string_view part = first.view().substr(0, size - taken.size());
      taken.append(part);
      first.skip(part.size());
      advance_first(part.size());
    }
    const std::size_t rest = size - taken.size();
    taken.append(fresh_.view().substr(0, rest));
    fresh_.skip(rest);
    frontier_ += rest;
    return taken;
  }

  void advance_first(std::size_t used) noexcept {
    returned_size_ -= used;
    auto run = returned_.extract(returned_.begin());
    run.key() += used;
    if (!run.mapped().view().empty()) returned_.insert(returned_.begin(), std::move(run));
  }

  std::multimap<std::uint64_t, Run> returned_;  // by position
  Run fresh_;                                   // never handed out
  std::size_t returned_size_ = 0;
  std::size_t searched_ = 0;
  std::uint64_t frontier_ = 0;  // the position of the first fresh byte
};

}  // namespace rondo::detail
