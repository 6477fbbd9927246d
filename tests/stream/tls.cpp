#include "transports.hpp"

using namespace test;
namespace tls = rondo::tls;

namespace {

struct Outcomes {
  rondo::Settled<Stream> client;
  rondo::Settled<Stream> server;
};

Task<Outcomes> shake_hands(std::string host, tls::ClientOptions client, tls::ServerOptions server) {
  StreamPair pair = rondo::stream_pair();
  auto [near, far] = co_await rondo::all_settled(tls::client(std::move(pair.first), host, client),
                                                 tls::server(std::move(pair.second), server));
  co_return Outcomes{std::move(near), std::move(far)};
}

Task<std::string> clients_error(std::string host, tls::ClientOptions client, tls::ServerOptions server) {
  const Outcomes outcomes = co_await shake_hands(host, client, server);
  co_return describe(outcomes.client.error());
}

Task<Stream> serve_with(const tls::ServerOptions& options) {
  return tls::server(rondo::stream_pair().first, options);
}

/// Unlike a pipeline, it leaves `to` as it is when it is aborted.
Task<> forward(const Stream& from, const Stream& to) {
  while (const auto bytes = co_await from.read()) co_await to.write(*bytes);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tls_sessions, WithCertificates)

BOOST_AUTO_TEST_CASE(a_certificate_must_be_trusted_and_have_the_host_among_its_alternative_names) {
  rondo::run(simulated, [&]() -> Task<> {
    for (const char* host : {"localhost", "LOCALHOST.", "127.0.0.1", "a.example.test"}) {
      expect(co_await clients_error(host, trusting, serving), "none");
    }
    for (const char* host : {"other.test", "a.b.example.test", "server"}) {
      expect_in(co_await clients_error(host, trusting, serving),
                std::string(host) + " failed: hostname mismatch");
    }
    expect_in(co_await clients_error("127.0.0.2", trusting, serving), "IP address mismatch");
    for (const std::string& host :
         {std::string(), std::string(".example.test"), std::string("localhost\0.a", 12)}) {
      expect_in(co_await clients_error(host, trusting, serving), "cannot use this host name");
    }
    expect_in(co_await clients_error("localhost", {}, serving), "self-signed certificate");
    expect(co_await clients_error("other.test", {.verify = false}, serving), "none");
    const tls::ServerOptions common_name_only{.cert_file = pem("localhost.pem"),
                                              .key_file = pem("localhost.key")};
    const tls::ClientOptions trusting_it{.ca_file = pem("localhost.pem")};
    expect_in(co_await clients_error("localhost", trusting_it, common_name_only), "hostname mismatch");
  });
}

BOOST_AUTO_TEST_CASE(a_server_can_ask_for_a_client_certificate_and_learns_its_subject) {
  rondo::run(simulated, [&]() -> Task<> {
    tls::ServerOptions strict = serving;
    strict.client_ca_file = pem("client.pem");
    const Outcomes refused = co_await shake_hands("localhost", trusting, strict);
    expect_in(describe(refused.server.error()), "did not return a certificate");
    co_await fails_with(refused.client.value().read(), "certificate required");
    tls::ClientOptions known = trusting;
    known.cert_file = pem("client.pem");
    known.key_file = pem("client.key");
    const Outcomes accepted = co_await shake_hands("localhost", known, strict);
    expect(tls::session(accepted.server.value()).peer_subject, "CN=client");
    expect(tls::session(accepted.client.value()).version, "TLSv1.3");
    expect_in(error_from([] { return tls::session(rondo::stream_pair().first); }), "needs a stream from");
  });
}

BOOST_AUTO_TEST_CASE(alpn_picks_the_servers_favourite_or_refuses) {
  rondo::run(simulated, [&]() -> Task<> {
    tls::ClientOptions client = trusting;
    tls::ServerOptions server = serving;
    client.alpn = "http/1.1, h2";
    server.alpn = "h2,http/1.1";
    const Outcomes agreed = co_await shake_hands("localhost", client, server);
    expect(tls::session(agreed.client.value()).protocol, "h2");
    expect(tls::session(agreed.server.value()).protocol, "h2");
    client.alpn = "smtp";
    expect_in(co_await clients_error("localhost", client, server), "no application protocol");
  });
}

BOOST_AUTO_TEST_CASE(a_file_that_is_missing_or_wrong_is_named) {
  rondo::run(simulated, [&]() -> Task<> {
    const std::string cert = pem("server.pem");
    co_await fails_with(serve_with({cert, pem("client.key")}),
                        "client.key does not match the certificate in " + cert);
    co_await fails_with(serve_with({cert, pem("missing.key")}), "missing.key: No such file");
    co_await fails_with(serve_with({cert}), "cannot load the key in " + cert);
    co_await fails_with(serve_with({pem("client.key"), pem("client.key")}), "cannot load the certificate in");
    co_await fails_with(tls::connect("127.0.0.1", 1, {.ca_file = pem("missing.pem")}),
                        "missing.pem: No such file");
    expect_in(error_from([] { return serve_with({}); }), "needs a cert_file");
  });
}

BOOST_AUTO_TEST_CASE(a_peer_that_is_silent_or_speaks_no_tls_fails_the_handshake) {
  rondo::run(simulated, [&]() -> Task<> {
    StreamPair silent = rondo::stream_pair();
    co_await fails_with(tls::server(std::move(silent.first), serving), "took more than 10000 ms");
    co_await gives(silent.second.read(), "<end>");
    StreamPair plain = rondo::stream_pair();
    plain.second.write("GET / HTTP/1.1\r\n\r\n");
    co_await fails_with(tls::server(std::move(plain.first), serving), "http request");
  });
}

BOOST_AUTO_TEST_CASE(an_end_without_the_closing_notice_is_an_error) {
  rondo::run(simulated, [&]() -> Task<> {
    StreamPair near = rondo::stream_pair();
    StreamPair far = rondo::stream_pair();
    rondo::TaskScope relay;
    relay.add(forward(near.second, far.first));
    relay.add(forward(far.first, near.second));
    const StreamPair ends = co_await secured({std::move(near.first), std::move(far.second)});
    ends.second.write("the first half");
    co_await gives(ends.first.read(), "the first half");
    co_await relay.stop();
    near.second.end();
    co_await fails_with(ends.first.read(), "stream truncated");
  });
}

BOOST_AUTO_TEST_CASE(a_record_that_was_changed_is_named_as_the_fault_after_the_good_ones) {
  rondo::run(simulated, [&]() -> Task<> {
    StreamPair near = rondo::stream_pair();
    StreamPair far = rondo::stream_pair();
    rondo::TaskScope relay;
    relay.add(forward(near.second, far.first));
    relay.add(forward(far.first, near.second));
    const StreamPair ends = co_await secured({std::move(near.first), std::move(far.second)});
    co_await relay.stop();
    auto reading = ends.second.read_all();
    co_await ends.first.write("good");
    co_await ends.first.write("bad");
    co_await rondo::delay(1ms);
    std::string records = (co_await near.second.read()).value();
    records.back() ^= 1;
    far.first.write(records);
    co_await fails_with(std::move(reading), "bad record mac");
    co_await gives(ends.second.read(), "good");
  });
}

BOOST_AUTO_TEST_CASE(a_renewed_certificate_is_used_with_no_restart) {
  const Folder folder;
  const auto install = [&](const std::string& name, int hours) {
    std::ofstream(folder.file) << std::ifstream(pem(name + ".pem")).rdbuf()
                               << std::ifstream(pem(name + ".key")).rdbuf();
    std::filesystem::last_write_time(folder.file,
                                     std::filesystem::file_time_type::clock::now() + std::chrono::hours(hours));
  };
  rondo::run(simulated, [&]() -> Task<> {
    const tls::ServerOptions from_one_file{.cert_file = folder.file};
    install("localhost", -1);
    expect_in(co_await clients_error("localhost", trusting, from_one_file), "self-signed");
    install("server", 0);
    expect(co_await clients_error("localhost", trusting, from_one_file), "none");
  });
}

BOOST_AUTO_TEST_CASE(node_is_served_and_sees_the_closing_notice) {
  const char* const script = R"(
    const ca = require('node:fs').readFileSync(process.argv[2]);
    const socket = require('node:tls').connect({ host: '127.0.0.1', port: +process.argv[1], ca });
    socket.end('ping');
    socket.pipe(process.stdout);)";
  rondo::run([&]() -> Task<> {
    const auto listener = rondo::net::listen(0);
    auto node = rondo::process::run(
        rondo::process::Command("node", "-e", script, std::to_string(listener.port()), pem("server.pem")));
    rondo::net::Socket socket = co_await listener.accept();
    const Stream stream = co_await tls::server(std::move(socket), serving);
    expect(co_await rondo::pipeline(stream, stream), 4U);
    const auto result = co_await node;
    expect(result.out + result.err, "ping");
  });
}

BOOST_AUTO_TEST_SUITE_END()
