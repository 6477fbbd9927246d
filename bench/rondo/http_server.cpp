#include <rondo/http/serve.hpp>

#include "loop.hpp"
#include "workloads.hpp"

namespace http = rondo::http;

bench::u64 workloads::http_hello(u64 port) {
  loop().run([port] {
    const http::Server server = http::serve(
        [](const http::Request& /*request*/) -> rondo::Task<http::Response> {
          co_return http::Response("Hello, World!");
        },
        {.port = static_cast<std::uint16_t>(port)});
    bench::announce(server.port());
  });
  return 0;
}
