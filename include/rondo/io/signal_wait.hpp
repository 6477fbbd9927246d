#pragma once

#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <rondo/interop/use_task.hpp>
#include <vector>

namespace rondo {
namespace detail {

inline Task<int> wait_for_any_signal(std::vector<int> numbers) {
  boost::asio::signal_set signals(current<LoopCore>("wait_for_signal()").host.io());
  for (const int number : numbers) {
    boost::system::error_code error;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    signals.add(number, error);
    if (!error) continue;
    throw boost::system::system_error(error.value(), error.category(),
                                      "cannot wait for signal " + std::to_string(number));
  }
  co_return co_await signals.async_wait(use_task);
}

}  // namespace detail

/// Gives the number of the first of these signals to arrive; with no arguments, of SIGINT or SIGTERM.
///
/// The signals are caught from the call on, and every pending wait of every loop gets them. Once none is
/// pending they have their default action, so a second Ctrl-C ends a shutdown that is stuck.
template <std::same_as<int>... Numbers>
Task<int> wait_for_signal(Numbers... numbers) {
  detail::current<detail::Realm>("wait_for_signal()");
  return detail::wait_for_any_signal(sizeof...(numbers) == 0 ? std::vector<int>{SIGINT, SIGTERM}
                                                             : std::vector<int>{numbers...});
}

}  // namespace rondo
