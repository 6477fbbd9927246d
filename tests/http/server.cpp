// The server that clients.py and soak.py put to work. It prints its port, and closes gracefully on /quit.
// With an argument, that many milliseconds are each of its time limits.
#include <cstdio>
#include <print>
#include <rondo/http/serve.hpp>
#include <rondo/loop/event_loop.hpp>
#include <rondo/loop/hooks.hpp>

using namespace std::chrono_literals;
namespace http = rondo::http;

namespace {

struct Site {
  std::optional<http::Server> server;
  long handled = 0;
  long aborted = 0;
  long reported = 0;

  rondo::Task<http::Response> handle(http::Request request) {
    ++handled;
    const std::string path = request.path();
    if (path == "/echo") co_return http::Response(std::move(request.body));
    if (path == "/bytes") co_return http::Response(std::string(std::stoul(request.query("n").value()), 'a'));
    if (path == "/throw") throw std::runtime_error("as asked");
    if (path == "/wait") co_await rondo::delay(1ms);
    if (path == "/hang") co_await hang();
    if (path == "/time-out") co_await rondo::with_timeout(hang(), 2ms);
    if (path == "/quit") server->close();
    if (path != "/counts") co_return http::Response("Hello, World!");
    co_return http::Response(std::to_string(handled) + ' ' + std::to_string(aborted) + ' ' +
                             std::to_string(reported));
  }

  rondo::Task<> hang() {
    try {
      co_await rondo::delay(24h);
    } catch (const rondo::AbortError&) {
      ++aborted;
      throw;
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  http::ServeOptions options{.max_body_bytes = std::size_t{8} << 20};
  if (argc > 1) {
    const std::chrono::milliseconds limit(std::stoi(argv[1]));
    options.idle_timeout = options.header_timeout = options.body_timeout = options.send_timeout = limit;
  }
  rondo::run([&]() -> rondo::Task<> {
    Site site;
    rondo::on_unhandled_rejection([&](const rondo::ErrorReport&) { ++site.reported; });
    site.server = http::serve([&](http::Request request) { return site.handle(std::move(request)); }, options);
    std::println("{}", site.server->port());
    std::fflush(stdout);
    co_await site.server->closed();
  });
}
