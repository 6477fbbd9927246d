#pragma once

#include <filesystem>
#include <map>
#include <rondo/concurrency/semaphore.hpp>
#include <rondo/io/abort_check.hpp>
#include <rondo/threads/offload.hpp>

namespace rondo::detail {

/// A place in the line of a loop's changes to one path. The thread pool alone would let them overtake each
/// other.
class PathTicket {
  struct Line {
    Mutex mutex;
    std::size_t tickets = 0;
  };
  using Lines = std::map<std::filesystem::path, Line>;

 public:
  explicit PathTicket(const std::filesystem::path& path)
      : lines_(current<LoopCore>("a file operation").local<Lines>()),
        line_(lines_.try_emplace(path.lexically_normal()).first) {
    ++line_->second.tickets;
  }
  PathTicket(const PathTicket&) = delete;
  PathTicket& operator=(const PathTicket&) = delete;
  ~PathTicket() {
    if (--line_->second.tickets == 0) lines_.erase(line_);
  }

  Task<Mutex::Guard> turn() const { return line_->second.mutex.lock(); }

 private:
  Lines& lines_;
  Lines::iterator line_;
};

/// Calls `change(path, bytes, stop_token)` on the thread pool, after the loop's earlier changes to `path`.
inline Task<> change_in_turn(std::filesystem::path path, std::string bytes,
                             void (*change)(const std::filesystem::path&, std::string_view,
                                            const std::stop_token&)) {
  const PathTicket ticket(path);
  const Mutex::Guard turn = co_await ticket.turn();
  co_await unless_aborted();
  auto changing = offload([&](const std::stop_token& stop) { change(path, bytes, stop); });
  co_await changing;
}

}  // namespace rondo::detail
