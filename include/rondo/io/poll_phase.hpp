#pragma once

#include <rondo/loop/executor.hpp>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// A Task that is fulfilled in the poll phase. Unlike an Asio operation's, it ends at once if it is let go.
inline Task<> next_poll() {
  const LoopExecutor loop = internal_executor(current<LoopCore>("I/O"));
  Task<> polled([&](Resolve<> resolve) {
    loop.require(boost::asio::execution::blocking.never).execute(std::move(resolve));
  });
  return polled;
}

}  // namespace rondo::detail
