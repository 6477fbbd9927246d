#pragma once

#include <rondo/fs.hpp>

#include "certificates.hpp"
#include "io/loopback.hpp"
#include "slow_transport.hpp"

namespace test {

using rondo::Stream, rondo::StreamPair;

/// What is written to `out` is read from `in`, which for a file comes only after the writing.
struct Wire {
  Stream out;
  Task<Stream> in;
};

/// What a test needs of a transport, or a transport has.
enum Feature : std::uint8_t { any = 0, live = 1, two_way = 2, shows_failure = 4 };

struct Transport {
  const char* name;
  int features;
  Task<Wire> (*open)(std::filesystem::path free_path, unsigned seed);
};

inline Wire wire_of(Stream out, Stream in) { return {std::move(out), Task<Stream>::resolve(std::move(in))}; }

inline Task<StreamPair> secured(StreamPair plain) {
  const WithCertificates with;
  auto [client, server] =
      co_await rondo::all(rondo::tls::client(std::move(plain.first), "localhost", with.trusting),
                          rondo::tls::server(std::move(plain.second), with.serving));
  co_return StreamPair{std::move(client), std::move(server)};
}

inline Task<Wire> open_tcp(std::filesystem::path /*path*/, unsigned /*seed*/) {
  Ends ends = co_await connected();
  co_return wire_of(std::move(ends.near), std::move(ends.far));
}

inline Task<Wire> open_unix(std::filesystem::path path, unsigned /*seed*/) {
  const auto listener = rondo::net::listen_unix(path);
  Stream out = co_await rondo::net::connect_unix(path);
  Stream in = co_await listener.accept();
  co_return wire_of(std::move(out), std::move(in));
}

inline Task<Wire> open_tls(std::filesystem::path /*path*/, unsigned /*seed*/) {
  Ends ends = co_await connected();
  StreamPair pair = co_await secured({std::move(ends.near), std::move(ends.far)});
  co_return wire_of(std::move(pair.first), std::move(pair.second));
}

inline Task<Wire> open_slow_tls(std::filesystem::path /*path*/, unsigned seed) {
  StreamPair pair = co_await secured(SlowTransport::make_pair(seed));
  co_return wire_of(std::move(pair.second), std::move(pair.first));
}

inline Task<Wire> open_pipe(std::filesystem::path path, unsigned /*seed*/) {
  BOOST_REQUIRE(mkfifo(path.c_str(), S_IRWXU) == 0);
  Stream in = co_await rondo::fs::open_read(path);
  Stream out = co_await rondo::fs::open_write(path);
  co_return wire_of(std::move(out), std::move(in));
}

inline Task<Wire> open_file(std::filesystem::path path, unsigned /*seed*/) {
  Stream out = co_await rondo::fs::open_write(path);
  Task<Stream> in = out.closed().then([path] { return rondo::fs::open_read(path); });
  co_return Wire{std::move(out), std::move(in)};
}

inline Task<Wire> open_memory(std::filesystem::path /*path*/, unsigned /*seed*/) {
  StreamPair pair = rondo::stream_pair();
  co_return wire_of(std::move(pair.first), std::move(pair.second));
}

inline Task<Wire> open_asio(std::filesystem::path /*path*/, unsigned /*seed*/) {
  boost::asio::ip::tcp::acceptor acceptor(rondo::EventLoop::current().executor(),
                                          {boost::asio::ip::address_v4::loopback(), 0});
  boost::asio::ip::tcp::socket client(acceptor.get_executor());
  client.connect(acceptor.local_endpoint());
  co_return wire_of(rondo::to_stream(std::move(client)), rondo::to_stream(acceptor.accept()));
}

inline Task<Wire> open_custom(std::filesystem::path /*path*/, unsigned seed) {
  StreamPair pair = SlowTransport::make_pair(seed);
  co_return wire_of(std::move(pair.first), std::move(pair.second));
}

inline constexpr int everything = live | two_way | shows_failure;

inline constexpr std::array<Transport, 9> transports = {{
    {"TCP", everything, open_tcp},
    {"Unix", live | two_way, open_unix},
    {"TLS", everything, open_tls},
    {"TLS over a user's", everything, open_slow_tls},
    {"pipe", live, open_pipe},
    {"file", shows_failure, open_file},
    {"memory", everything, open_memory},
    {"Asio", everything, open_asio},
    {"a user's", everything, open_custom},
}};

/// Runs `script(wire, transport)` on each transport that has `features`. It must finish, report nothing, and
/// leave no descriptor open.
inline void on_each_transport(int features, const std::function<Task<>(Wire, Transport)>& script,
                              unsigned seed = 1) {
  const WithCertificates made_beforehand;
  for (const Transport& transport : transports) {
    if ((transport.features & features) != features) continue;
    BOOST_TEST_CONTEXT(transport.name << ", seed " << seed) {
      const Folder folder;
      const auto descriptors = open_descriptors();
      Log reports;
      expect(error_from([&] {
               rondo::run([&]() -> Task<> {
                 collect_reports(reports);
                 Wire wire = co_await transport.open(folder.file, seed);
                 co_await rondo::with_timeout(script(std::move(wire), transport), 60s);
               });
             }),
             "none");
      expect(reports.text, "");
      expect(open_descriptors(), descriptors);
    }
  }
}

}  // namespace test
