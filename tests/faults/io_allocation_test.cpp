#include <rondo/fs.hpp>
#include <rondo/net.hpp>
#include <rondo/process.hpp>
#include <rondo/signals.hpp>

#include "fail_each_allocation.hpp"
#include "io/folder.hpp"
#ifdef RONDO_TEST_TLS
#include "stream/certificates.hpp"
#endif

using namespace test;
using rondo::Stream;

namespace {

/// Reads fail with what broke their own stream, but the other end's failure is a reset, so that is passed on.
Task<int> exchange(Stream out, Stream in) {
  const std::string large(100'000, 'x');
  const auto write = [&]() -> Task<> {
    try {
      co_await rondo::all(out.write("one\n"), out.write("two\n"), out.write(large), out.end());
    } catch (...) {
      out.abort();
      throw;
    }
  };
  const auto read = [&]() -> Task<int> {
    const Stream input = std::move(in);
    const auto first = co_await rondo::race(input.read_line(), input.read_line());
    const std::string rest = co_await input.read_all();
    co_return first == "one" && rest == "two\n" + large ? 1 : 0;
  };
  const auto [written, received] = co_await rondo::all_settled(write(), read());
  if (written.error_as<std::bad_alloc>()) written.value();
  co_return received.value();
}

rondo::AsyncGenerator<std::string> two_chunks() {
  co_yield "a chunk that is too long for a short string";
  co_yield "!";
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(io_allocations, Folder)

BOOST_AUTO_TEST_CASE(streams_in_memory) {
  fail_each_allocation(
      [] {
        rondo::StreamPair pair = rondo::stream_pair();
        return exchange(std::move(pair.first), std::move(pair.second));
      },
      1);
}

BOOST_AUTO_TEST_CASE(tcp_and_unix_sockets) {
  for (const bool is_tcp : {true, false}) {
    fail_each_allocation(
        [&]() -> Task<int> {
          const auto listener = is_tcp ? rondo::net::listen(0) : rondo::net::listen_unix(file);
          auto connecting =
              is_tcp ? rondo::net::connect("127.0.0.1", listener.port()) : rondo::net::connect_unix(file);
          Stream near = co_await connecting;
          Stream far = co_await listener.accept();
          co_return co_await exchange(std::move(near), std::move(far));
        },
        1);
  }
}

#ifdef RONDO_TEST_TLS
// OpenSSL has its own error for a lack of memory, and the peer sees a third.
BOOST_FIXTURE_TEST_CASE(tls_sessions, WithCertificates) {
  const auto script = [&]() -> Task<int> {
    rondo::StreamPair pair = rondo::stream_pair();
    try {
      auto [client, server] =
          co_await rondo::all(rondo::tls::client(std::move(pair.first), "localhost", trusting),
                              rondo::tls::server(std::move(pair.second), serving));
      co_return co_await exchange(std::move(client), std::move(server));
    } catch (const boost::system::system_error&) {
      if (allocations_until_failure >= 0) throw;
      throw std::bad_alloc();
    }
  };
  fail_each_allocation(script, 1);
}
#endif

BOOST_AUTO_TEST_CASE(udp_datagrams) {
  fail_each_allocation(
      []() -> Task<int> {
        const auto socket = rondo::net::udp(0);
        co_await socket.send_to(std::string(100, 'x'), socket.local_endpoint());
        const auto datagram = co_await socket.receive();
        co_return static_cast<int>(datagram.bytes.size());
      },
      100);
}

BOOST_AUTO_TEST_CASE(files_are_old_or_new) {
  fail_each_allocation(
      [&]() -> Task<int> {
        co_await rondo::fs::write_stream(file, two_chunks());
        const Stream original = co_await rondo::fs::open_read(file);
        const Stream copy = co_await rondo::fs::open_write(file);
        co_await rondo::pipeline(original, copy);
        const std::string bytes = co_await rondo::fs::read_file(file);
        co_return static_cast<int>(bytes.size());
      },
      44, [&] { BOOST_TEST((entries() == 0 || (entries() == 1 && contents().size() == 44))); });
}

BOOST_AUTO_TEST_CASE(children_are_reaped) {
  fail_each_allocation(
      []() -> Task<int> {
        const auto result = co_await rondo::process::run(rondo::process::Command("cat").input("text"));
        co_return static_cast<int>(result.out.size());
      },
      4, [] { BOOST_TEST(waitpid(-1, nullptr, WNOHANG) == -1); });
}

BOOST_AUTO_TEST_CASE(signal_waits) {
  fail_each_allocation(
      []() -> Task<int> {
        const auto subscription = rondo::on_signal(SIGUSR1, [] {});
        auto waiting = rondo::wait_for_signal(SIGUSR1);
        std::raise(SIGUSR1);
        co_return co_await waiting;
      },
      SIGUSR1);
}

BOOST_AUTO_TEST_SUITE_END()
