#pragma once

#include <rondo/threads/offload.hpp>

namespace rondo::detail {

/// Files have threads of their own, so that they never wait behind offloaded work.
RONDO_VISIBLE inline boost::asio::thread_pool& file_pool() {
  constexpr std::size_t threads = 4;
  static constinit ProcessPool<> pool;
  return pool.get(threads);
}

/// `work` must own its data.
template <class Work>
auto on_file_thread(Work work) {
  return offload(std::move(work), {.borrows = false, .pool = &file_pool()});
}

}  // namespace rondo::detail
