// Passes Tasks of one loop through two shared libraries, with rondo's names beside Asio's and POSIX's.
#include <poll.h>
#include <spawn.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <rondo/browser.hpp>

using namespace rondo;
namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;

Task<int> first_library(Task<int> input, const AsyncLocal<int>& local);
Task<int> second_library(Task<int> input, const AsyncLocal<int>& local);

Task<bool> use_both(const AsyncLocal<int>& local) {
  timeval no_wait{};
  Channel<int> channel(1);
  channel.send(select(0, nullptr, nullptr, nullptr, &no_wait) + static_cast<int>(sleep(0)));
  const auto zero = co_await select(channel);
  asio::steady_timer timer(EventLoop::current().executor(), Clock::now());
  co_await timer.async_wait(use_task);

  auto aborted = first_library(Task<int>::resolve(0), local);
  aborted.abort();
  const auto outcome = co_await aborted.settled();
  const int sum = co_await second_library(first_library(Task<int>::resolve(std::get<0>(*zero)), local), local);
  co_return sum == 10 && outcome.error_as<AbortError>() != nullptr;
}

int main() {
  const AsyncLocal<int> local;
  return run([&] { return local.run(5, [&] { return use_both(local); }); }) ? 0 : 1;
}
