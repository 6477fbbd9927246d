#pragma once

#include <filesystem>
#include <map>
#include <rondo/concurrency/semaphore.hpp>
#include <rondo/loop/loop_local.hpp>

namespace rondo::detail {

/// A turn in the line of a loop's changes to one path, which the thread pool alone would let overtake each
/// other. A job keeps it, since that may outlive the coroutine that started it.
class PathTurn {
  struct Line {
    Mutex mutex;
    std::size_t members = 0;
  };
  using Lines = std::map<std::string, Line>;

 public:
  using Pointer = std::shared_ptr<PathTurn>;

  /// Joins the line at the call.
  static Task<Pointer> take(const std::filesystem::path& path) {
    auto turn = std::make_shared<PathTurn>(path);
    return turn->line_->second.mutex.lock().then([turn](Mutex::Guard guard) mutable {
      turn->guard_ = std::move(guard);
      return std::move(turn);
    });
  }

  static bool is_anybody_in_line(const std::filesystem::path& path) {
    return !lines->empty() && lines->contains(path.lexically_normal());
  }

  explicit PathTurn(const std::filesystem::path& path)
      : lines_(*lines), line_(lines_.try_emplace(path.lexically_normal()).first) {
    ++line_->second.members;
  }
  PathTurn(const PathTurn&) = delete;
  PathTurn& operator=(const PathTurn&) = delete;
  ~PathTurn() {
    guard_.release();
    if (--line_->second.members == 0) lines_.erase(line_);
  }

 private:
  RONDO_VISIBLE static inline constinit LoopLocal<Lines> lines;

  Lines& lines_;
  Lines::iterator line_;
  Mutex::Guard guard_;
};

}  // namespace rondo::detail
