// The loop's phases around a real file read and a socket close. phase_order.js prints the same lines on Node.
#include <cstdio>
#include <print>
#include <rondo/fs.hpp>
#include <rondo/net.hpp>

using namespace std::chrono_literals;
using rondo::Task;

namespace {

Task<> show_phases(std::string path) {
  const auto listener = rondo::net::listen(0);
  const auto client = co_await rondo::net::connect("127.0.0.1", listener.port());
  const auto accepted = co_await listener.accept();

  const std::string text = co_await rondo::fs::read_file(path);
  std::println("poll: read {} bytes", text.size());
  rondo::set_timeout([] { std::puts("timers: timeout"); }, 0ms);
  client.on_close([] {
    std::puts("close: socket closed");
    rondo::queue_microtask([] { std::puts("close: microtask"); });
    rondo::next_tick([] { std::puts("close: next tick"); });
  });
  client.close();
  rondo::set_immediate([] {
    std::puts("check: immediate");
    rondo::set_immediate([] { std::puts("check: the next turn's immediate"); });
  });
  rondo::next_tick([] { std::puts("poll: next tick"); });
  rondo::queue_microtask([] { std::puts("poll: microtask"); });
  rondo::advance_clock(5ms);  // a long task, after which the timeout is due
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: phase_order FILE\n", stderr);
    return 2;
  }
  rondo::run([&] { return show_phases(argv[1]); });
}
