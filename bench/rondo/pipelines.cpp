#include <rondo/fs.hpp>
#include <rondo/net.hpp>
#include <rondo/stream.hpp>
#ifdef RONDO_BENCH_TLS
#include <rondo/tls.hpp>
#endif

#include "receiver.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

template <class Connect>
u64 send_file(Connect connect) {
  Receiver& receiver = Receiver::instance();
  return loop().run([&]() -> rondo::Task<u64> {
    auto socket = co_await connect();
    auto file = co_await rondo::fs::open_read(fixture_file("large"));
    co_await rondo::pipeline(file, socket);
    co_return checksum_of(co_await receiver.next_report());
  });
}

}  // namespace

u64 pipeline_plain(u64 /*n*/) {
  return send_file([] { return rondo::net::connect(Receiver::host, Receiver::port()); });
}

#ifdef RONDO_BENCH_TLS
u64 pipeline_tls(u64 /*n*/) {
  const std::string certificate = fixture_file("cert.pem");
  return send_file(
      [&] { return rondo::tls::connect(Receiver::host, Receiver::port(), {.ca_file = certificate}); });
}
#endif

}  // namespace workloads
