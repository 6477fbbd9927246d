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

  /// Shared, since teardown closes streams after it has destroyed the loop's locals.
  struct SharedLines {
    SharedLines() : lines(std::make_shared<Lines>()) {}
    std::shared_ptr<Lines> lines;
  };

 public:
  using Pointer = std::shared_ptr<PathTurn>;

  /// Joins the line at the call.
  static Task<Pointer> take(const std::string& path) {
    auto turn = std::make_shared<PathTurn>(path);
    return turn->line_->second.mutex.lock().then([turn](Mutex::Guard guard) mutable {
      turn->guard_ = std::move(guard);
      return std::move(turn);
    });
  }

  static std::size_t length_of_line(const std::string& path) {
    const Lines& lines = *of_loop->lines;
    const auto line = lines.empty() ? lines.end() : lines.find(normal(path));
    return line == lines.end() ? 0 : line->second.members;
  }

  explicit PathTurn(const std::string& path)
      : lines_(of_loop->lines), line_(lines_->try_emplace(normal(path)).first) {
    ++line_->second.members;
  }
  PathTurn(const PathTurn&) = delete;
  PathTurn& operator=(const PathTurn&) = delete;
  ~PathTurn() {
    guard_.release();
    if (--line_->second.members == 0) lines_->erase(line_);
  }

 private:
  RONDO_VISIBLE static inline constinit LoopLocal<SharedLines> of_loop;

  // Taking a path apart costs as much as opening it, and most need no change.
  static std::string normal(const std::string& path) {
    const bool is_plain =
        !path.starts_with('.') && path.find("/.") == std::string::npos && path.find("//") == std::string::npos;
    return is_plain ? path : std::filesystem::path(path).lexically_normal().native();
  }

  const std::shared_ptr<Lines> lines_;
  Lines::iterator line_;
  Mutex::Guard guard_;
};

}  // namespace rondo::detail
