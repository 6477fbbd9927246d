#pragma once

#include <filesystem>
#include <map>
#include <rondo/concurrency/semaphore.hpp>
#include <rondo/loop/loop_local.hpp>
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
      : lines_(*lines), line_(lines_.try_emplace(path.lexically_normal()).first) {
    ++line_->second.tickets;
  }
  PathTicket(const PathTicket&) = delete;
  PathTicket& operator=(const PathTicket&) = delete;
  ~PathTicket() {
    if (--line_->second.tickets == 0) lines_.erase(line_);
  }

  Task<Mutex::Guard> turn() const { return line_->second.mutex.lock(); }

 private:
  RONDO_VISIBLE static inline constinit LoopLocal<Lines> lines;

  Lines& lines_;
  Lines::iterator line_;
};

/// Calls `change(path, bytes, stop_token)` on the thread pool, after the loop's earlier changes to `path`.
inline Task<> change_in_turn(std::filesystem::path path, std::string bytes,
                             void (*change)(const std::filesystem::path&, std::string_view,
                                            const std::stop_token&)) {
  auto ticket = std::make_unique<PathTicket>(path);
  Mutex::Guard turn = co_await ticket->turn();
  // The job keeps the turn, since it may outlive this coroutine. The guard has to go before the ticket.
  struct Job {
    std::unique_ptr<PathTicket> ticket;
    Mutex::Guard turn;
  };
  auto job = [change, path = std::move(path), bytes = std::move(bytes),
              kept = Job{std::move(ticket), std::move(turn)}](const std::stop_token& stop) {
    change(path, bytes, stop);
  };
  auto changing = offload(std::move(job), {.borrows = false});
  co_await changing;
}

}  // namespace rondo::detail
