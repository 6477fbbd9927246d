#pragma once

#include <atomic>
#include <boost/asio/thread_pool.hpp>
#include <memory>
#include <rondo/support/process_id.hpp>

namespace rondo::detail {

/// A thread pool for the whole process, made at its first use and again in the child of a `fork`, which has
/// none of the threads. It is never destroyed, since loops that are themselves static may need it. A template
/// only so that programs which use no pool do not compile one.
template <class Pool = boost::asio::thread_pool>
class ProcessPool {
 public:
  Pool& get(std::size_t threads) {
    for (Instance* seen = latest_;;) {
      if (seen && seen->process == process_id()) return seen->pool;
      auto made = std::make_unique<Instance>(threads, seen);
      if (latest_.compare_exchange_strong(seen, made.get())) return made.release()->pool;
    }
  }

 private:
  struct Instance {
    Instance(std::size_t threads, Instance* of_parent) : pool(threads), inherited(of_parent) {}

    Pool pool;
    pid_t process = process_id();
    Instance* inherited;  // which cannot be destroyed without its threads
  };

  std::atomic<Instance*> latest_ = nullptr;
};

}  // namespace rondo::detail
