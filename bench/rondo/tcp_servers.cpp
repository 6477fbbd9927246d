#include <rondo/net.hpp>

#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using rondo::Task;

template <class Protocol>
Task<> answer(rondo::net::Socket socket) {
  Protocol protocol;
  while (const auto request = co_await socket.read()) {
    co_await socket.write(protocol.reply(request->data(), request->size()));
  }
}

template <class Protocol>
u64 serve(u64 port) {
  loop().run([port] {
    rondo::on_unhandled_rejection([](const rondo::ErrorReport&) {});  // the load ends by resetting connections
    const auto listener = rondo::net::listen(static_cast<std::uint16_t>(port));
    bench::announce(listener.port());
    return listener.serve(answer<Protocol>);
  });
  return 0;
}

}  // namespace

u64 tcp_echo(u64 port) { return serve<bench::Echo>(port); }
u64 http_canned(u64 port) { return serve<bench::CannedHttp>(port); }

}  // namespace workloads
