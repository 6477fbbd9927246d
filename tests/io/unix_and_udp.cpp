#include "folder.hpp"
#include "loopback.hpp"

using test::error_from, test::expect, test::expect_in, test::fails_with, test::gives;
namespace net = rondo::net;

BOOST_FIXTURE_TEST_SUITE(unix_sockets, test::Folder)

BOOST_AUTO_TEST_CASE(a_listener_serves_streams_and_removes_its_file) {
  rondo::run([&]() -> Task<> {
    for (const std::filesystem::path& path : {file, std::filesystem::path('\0' + file.string())}) {
      const auto listener = net::listen_unix(path);
      listener.serve([](rondo::Stream stream) { return rondo::pipeline(stream, stream); });
      const net::Socket client = co_await net::connect_unix(path);
      client.write("echo");
      client.end();
      co_await gives(client.read_all(), "echo");
      expect_in(error_from([&] { return client.remote_endpoint(); }), "has no IP address");
      expect_in(error_from([&] { return listener.port(); }), "has no IP address");
      listener.close();
      expect(entries(), 0);
    }
  });
}

BOOST_AUTO_TEST_CASE(a_path_that_is_taken_missing_or_too_long_is_named) {
  std::ofstream(file) << "somebody's";
  rondo::run([&]() -> Task<> {
    expect_in(error_from([&] { net::listen_unix(file); }), file.string() + ": Address already in use");
    const std::filesystem::path too_long = folder / std::string(120, 'x');
    expect_in(error_from([&] { net::listen_unix(too_long); }), "xx, as a socket's path has at most 107 bytes");
    co_await fails_with(net::connect_unix(too_long), "at most 107 bytes");
    co_await fails_with(net::connect_unix(folder / "missing"), "missing: No such file");
    co_await fails_with(net::connect_unix(""), "must not be empty");
    const auto listener = net::listen_unix(folder / "moved");
    std::filesystem::copy_file(file, folder / "other");
    std::filesystem::rename(folder / "other", folder / "moved");
  });
  expect(contents(), "somebody's");
  expect(entries(), 2);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(udp)

BOOST_AUTO_TEST_CASE(datagrams_arrive_whole_with_their_sender_and_a_race_loses_none) {
  rondo::run([]() -> Task<> {
    const auto server = net::udp(0);
    const auto client = net::udp(0);
    const auto addresses = co_await net::lookup("127.0.0.1", server.port());
    co_await fails_with(rondo::with_timeout(server.receive(), 2ms), "TimeoutError");
    for (const std::size_t size : {0, 65'507, 3}) client.send_to(std::string(size, 'x'), addresses.front());
    for (const std::size_t size : {0, 65'507, 3}) {
      const net::Datagram datagram = co_await rondo::race(server.receive(), server.receive());
      expect(datagram.bytes.size(), size);
      expect(datagram.from, client.local_endpoint());
    }
    auto waiting = server.receive();
    server.close();
    co_await fails_with(std::move(waiting), "the UDP socket is closed");
    co_await fails_with(server.send_to("x", client.local_endpoint()), "the UDP socket is closed");
  });
}

BOOST_AUTO_TEST_CASE(a_datagram_that_is_given_back_comes_before_one_that_a_later_receive_holds) {
  rondo::run([]() -> Task<> {
    const auto socket = net::udp(0);
    auto dropped = socket.receive();
    auto held = rondo::with_timeout(socket.receive(), 1h);
    for (const char* text : {"1", "2"}) socket.send_to(text, socket.local_endpoint());
    co_await rondo::delay(5ms);
    dropped = {};
    const net::Datagram first = co_await held;
    const net::Datagram second = co_await socket.receive();
    expect(first.bytes + second.bytes, "12");
  });
}

BOOST_AUTO_TEST_CASE(a_send_that_fails_says_why_and_ends_nothing) {
  test::Log reports;
  rondo::run([&]() -> Task<> {
    test::collect_reports(reports);
    const auto socket = net::udp(0);
    expect_in(error_from([&] { net::udp(socket.port()); }),
              std::to_string(socket.port()) + ": Address already in use");
    co_await fails_with(socket.send_to(std::string(65'508, 'x'), socket.local_endpoint()),
                        "a datagram of 65508 bytes");
    expect(reports.text, "");
    socket.send_to(std::string(70'000, 'x'), socket.local_endpoint());
    socket.send_to("next", socket.local_endpoint());
    const net::Datagram datagram = co_await socket.receive();
    expect(datagram.bytes, "next");
  });
  expect_in(reports.text, "Message too long");
}

BOOST_AUTO_TEST_CASE(a_loop_of_sends_starves_nothing_and_queued_ones_outlive_the_socket) {
  rondo::run([]() -> Task<> {
    const auto ignored = net::udp(0);
    const auto server = net::udp(0);
    std::optional client = net::udp(0);
    bool has_run = false;
    rondo::set_immediate([&] { has_run = true; });
    for (int sends = 0; sends < 1000 && !has_run; ++sends)
      co_await client->send_to("", ignored.local_endpoint());
    BOOST_TEST(has_run);
    for (int sends = 0; sends < 300; ++sends) client->send_to("", ignored.local_endpoint());
    client->send_to("withdrawn", server.local_endpoint()).abort();
    client->send_to("last", server.local_endpoint());
    client.reset();
    const net::Datagram datagram = co_await server.receive();
    expect(datagram.bytes, "last");
  });
}

BOOST_AUTO_TEST_SUITE_END()
