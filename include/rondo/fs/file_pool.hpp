#pragma once

#include <filesystem>
#include <rondo/loop/timers.hpp>
#include <rondo/threads/offload.hpp>

namespace rondo::detail {

/// A job's claim on the threads that only files use, so that they never wait behind offloaded work. One thread
/// serves whenever it is free, since waking the same one each time costs a fifth less than taking turns.
class FileThreads {
 public:
  FileThreads() noexcept : has_first_(!is_first_busy.exchange(true)) {}
  FileThreads(FileThreads&& other) noexcept : has_first_(std::exchange(other.has_first_, false)) {}
  FileThreads& operator=(FileThreads&&) = delete;
  ~FileThreads() {
    if (has_first_) is_first_busy = false;
  }

  boost::asio::thread_pool& pool() const { return has_first_ ? first.get(1) : others.get(4); }

 private:
  RONDO_VISIBLE static inline constinit std::atomic<bool> is_first_busy = false;
  RONDO_VISIBLE static inline constinit ProcessPool<> first;
  RONDO_VISIBLE static inline constinit ProcessPool<> others;

  bool has_first_;
};

/// As `offload`, for work that owns its data.
template <class Work>
auto on_file_thread(Work work) {
  FileThreads claim;
  boost::asio::thread_pool& pool = claim.pool();
  auto job = [claim = std::move(claim), work = std::move(work)](const std::stop_token& stop) mutable {
    if constexpr (std::invocable<Work&>) {
      return work();
    } else {
      return work(stop);
    }
  };
  return offload(std::move(job), {.borrows = false, .pool = &pool});
}

/// The same for work that begins by opening a file. While another process gives up its lease on that, the work
/// is tried again at intervals, so that no thread has to wait.
template <std::copy_constructible Work>
Task<OffloadResult<Work>> open_on_file_thread(Work work) {
  for (;;) {
    try {
      co_return co_await on_file_thread(work);
    } catch (const std::filesystem::filesystem_error& failure) {
      if (failure.code() != std::errc::operation_would_block) throw;
    }
    co_await delay(std::chrono::milliseconds(5));
  }
}

}  // namespace rondo::detail
