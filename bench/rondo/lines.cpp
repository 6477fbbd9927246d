#include <rondo/net.hpp>

#include "io_data.hpp"
#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using rondo::Task;

Task<> write_lines(std::uint16_t port, u64 n, u64 batch) {
  auto socket = co_await rondo::net::connect("127.0.0.1", port);
  for (u64 i = 0; i < n;) {
    for (const u64 last = std::min(i + batch, n) - 1; i < last; ++i) socket.write(line(i));
    co_await socket.write(line(i++));
  }
  co_await socket.end();
}

Task<> exchange_lines(u64 n, u64 batch) {
  const auto listener = rondo::net::listen(0);
  auto writing = write_lines(listener.port(), n, batch);
  auto socket = co_await listener.accept();
  while (const auto text = co_await socket.read_line()) {
    if (text->size() == line_bytes - 1) sum += value_at(*text, 0);
  }
  co_await std::move(writing);
}

}  // namespace

u64 lines_awaited(u64 n) {
  return measure([n] { return exchange_lines(n, 1); });
}

u64 lines_batched(u64 n) {
  return measure([n] { return exchange_lines(n, 100); });
}

}  // namespace workloads
