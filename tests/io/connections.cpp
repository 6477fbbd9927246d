#include <thread>

#include "loopback.hpp"

using test::connected, test::Ends, test::fails_with, test::gives;
namespace net = rondo::net;

namespace {

Task<> echo_lines(net::Socket socket) {
  while (const auto line = co_await socket.read_line()) {
    if (*line == "throw") throw std::runtime_error("the handler failed");
    co_await socket.write(*line + '\n');
  }
}

Task<> check_echo(const net::Socket& socket) {
  socket.write("ping\n");
  co_await gives(socket.read_line(), "ping");
}

/// Leaves a wait of every kind pending, with the sockets in `ends`.
Task<> wait_for_everything(Ends& ends, std::function<void()> when_waiting) {
  ends = co_await connected();
  ends.near.on_close([] { BOOST_ERROR("teardown ran a listener"); });
  ends.near.write(std::string(test::flood, 'x'));
  net::listen(0).serve(echo_lines);
  rondo::set_timeout(std::move(when_waiting), 2ms);
  co_await rondo::all(ends.near.read(), ends.near.closed());
}

bool has_ipv6(boost::unit_test::test_unit_id /*test*/) {
  return rondo::run([] { return test::error_from([] { net::listen(0, {.address = "::1"}); }) == "none"; });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(socket_close)

BOOST_AUTO_TEST_CASE(the_close_event_follows_that_turns_immediates_and_precedes_its_timers) {
  test::Log log;
  rondo::run([&]() -> Task<> {
    const Ends ends = co_await connected();
    ends.far.write("x");
    co_await ends.near.read();
    ends.near.on_close(log.later("close"));
    rondo::set_timeout(log.later("timeout"));
    rondo::advance_clock(2ms);
    ends.near.close();
    ends.near.close();
    rondo::set_immediate([&] {
      log("immediate");
      rondo::set_immediate(log.later("next-immediate"));
    });
  });
  BOOST_TEST(log.text == "immediate close timeout next-immediate");
}

BOOST_AUTO_TEST_CASE(close_fails_the_waits_and_no_listener_misses_it) {
  test::Log log;
  rondo::run([&]() -> Task<> {
    test::collect_reports(log);
    rondo::on_uncaught_exception([&](const std::exception_ptr&) { log("thrown"); });
    const Ends ends = co_await connected();
    auto read = ends.near.read();
    auto write = ends.near.write(std::string(test::flood, 'x'));
    ends.near.write("dropped on purpose, so not reported");
    ends.near.on_close([] { throw std::runtime_error("from a listener"); });
    ends.near.on_close([&](const std::exception_ptr& error) { log(test::describe(error)); });
    ends.near.close();
    co_await fails_with(std::move(read), "the socket is closed");
    co_await fails_with(std::move(write), "the socket is closed");
    co_await ends.near.closed();
    co_await fails_with(ends.near.end(), "the socket is closed");
    ends.near.on_close(log.later("late"));
  });
  BOOST_TEST(log.text == "thrown none late");
}

BOOST_AUTO_TEST_CASE(a_socket_that_is_destroyed_between_runs_closes) {
  rondo::EventLoop loop;
  Ends ends = loop.run([] { return connected(); });
  ends.near = {};
  loop.run([&] { return gives(ends.far.read(), "<end>"); });
}

BOOST_AUTO_TEST_CASE(a_dropped_socket_lingers_for_a_limited_time_and_an_aborted_one_not_at_all) {
  const auto lingering = [](bool is_aborted, bool peer_talks) {
    boost::asio::io_context other;
    boost::asio::ip::tcp::socket peer(other, boost::asio::ip::tcp::v4());
    peer.set_option(boost::asio::socket_base::receive_buffer_size(1));
    peer.set_option(boost::asio::ip::tcp::no_delay(true));
    rondo::EventLoop loop(test::simulated);
    loop.run([&]() -> Task<> {
      const auto listener = net::listen(0);
      peer.connect(listener.local_endpoint());
      const net::Socket socket = co_await listener.accept();
      co_await socket.write(std::string(10'000, 'x'));
      if (is_aborted) socket.abort();
      if (peer_talks) rondo::set_interval([&] { peer.send(boost::asio::buffer("x")); }, 700ms).unref();
    });
    return loop.run(test::now_ms);
  };
  BOOST_TEST(lingering(true, false) == 0);
  BOOST_TEST(lingering(false, false) / 1000 == 5);
  BOOST_TEST(lingering(false, true) == 30'000);
}

BOOST_AUTO_TEST_CASE(every_socket_is_close_on_exec) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    const auto datagrams = net::udp(0);
    const Ends ends = co_await connected();
    int sockets = 0;
    for (int descriptor = STDERR_FILENO + 1; descriptor < 100; ++descriptor) {
      struct stat status{};
      if (fstat(descriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) continue;
      sockets += fcntl(descriptor, F_GETFD) == FD_CLOEXEC ? 1 : 0;
    }
    BOOST_TEST(sockets == 4);
  });
}

BOOST_AUTO_TEST_CASE(a_socket_may_outlive_its_loop_and_the_io_context_in_either_order) {
  Ends ends;
  rondo::run([&] { wait_for_everything(ends, [] { rondo::EventLoop::current().stop(); }); });
  BOOST_TEST(!ends.near.is_open());
  for (const bool loop_goes_first : {true, false}) {
    auto io = std::make_unique<boost::asio::io_context>();
    auto loop = std::make_unique<rondo::EventLoop>(io->get_executor());
    loop->post([&] { wait_for_everything(ends, [&] { io->stop(); }); });
    io->run();
    if (loop_goes_first) {
      loop.reset();
      io->restart();
      io->run();
    }
    io.reset();
    BOOST_TEST(!ends.near.is_open());
  }
}

BOOST_AUTO_TEST_CASE(sockets_work_on_a_strand_that_many_threads_run) {
  boost::asio::io_context io;
  const rondo::EventLoop loop(boost::asio::make_strand(io));
  const std::string sent = test::pattern(test::flood / 4);
  std::string received;
  loop.post([&]() -> Task<> {
    const Ends ends = co_await connected();
    ends.near.write(sent);
    ends.near.end();
    received = co_await test::read_to_end(ends.far);
  });
  std::thread other([&] { io.run(); });
  io.run();
  other.join();
  BOOST_TEST((received == sent));
}

BOOST_AUTO_TEST_CASE(a_host_runs_out_of_work_when_its_loop_is_stopped_amid_traffic) {
  for (int round = 0; round < 30; ++round) {
    boost::asio::io_context io;
    rondo::EventLoop loop(boost::asio::make_strand(io));
    int echoes = 0;
    loop.post([&]() -> Task<> {
      Ends ends = co_await connected();
      echo_lines(std::move(ends.far));
      for (;;) {
        ends.near.write("ping\n");
        co_await ends.near.read_line();
        if (++echoes == 1 + round) loop.stop();
      }
    });
    std::thread other([&] { io.run_for(20s); });
    io.run_for(20s);
    other.join();
    BOOST_REQUIRE(io.stopped());
  }
}

BOOST_AUTO_TEST_CASE(a_shutdown_waits_for_a_socket_that_lingers) {
  boost::asio::io_context other;
  boost::asio::ip::tcp::socket peer(other, boost::asio::ip::tcp::v4());
  peer.set_option(boost::asio::socket_base::receive_buffer_size(1));
  long long end = 0;
  rondo::run(test::simulated, [&] {
    rondo::set_interval([&] { end = test::now_ms(); }, 1s);
    rondo::spawn([&]() -> Task<> {
      const auto listener = net::listen(0);
      peer.connect(listener.local_endpoint());
      const net::Socket socket = co_await listener.accept();
      co_await socket.write(std::string(10'000, 'x'));
      rondo::EventLoop::current().shutdown();
    });
  });
  BOOST_TEST(end >= 4000);
}

BOOST_AUTO_TEST_CASE(misuse_of_a_socket_or_listener_names_the_cause) {
  using test::contains, test::error_from;
  rondo::EventLoop loop;
  const Ends ends = loop.run([] { return connected(); });
  auto listener = loop.run([] { return net::listen(0); });
  BOOST_TEST(contains(error_from([&] { return ends.near.read(); }), "read() needs a running loop"));
  BOOST_TEST(contains(error_from([] { net::listen(0); }), "listen() needs a running loop"));
  rondo::run([&] {
    BOOST_TEST(contains(error_from([&] { ends.near.write("x"); }), "Socket of another loop"));
    BOOST_TEST(contains(error_from([&] { listener.accept(); }), "listener of another loop"));
    BOOST_TEST(contains(error_from([] { net::Socket().close(); }), "empty Socket"));
    BOOST_TEST(contains(error_from([&] { return ends.near.read(0); }), "at least one byte"));
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(listeners)

BOOST_AUTO_TEST_CASE(a_listener_is_on_loopback_and_has_its_port_to_itself_unless_told_otherwise) {
  rondo::run([] {
    const auto listener = net::listen(0);
    BOOST_TEST(listener.local_endpoint().address().to_string() == "127.0.0.1");
    BOOST_TEST(test::contains(test::error_from([&] { net::listen(listener.port()); }),
                              "cannot listen on 127.0.0.1:" + std::to_string(listener.port())));
    BOOST_CHECK_THROW(net::listen(0, {.address = "localhost"}), std::invalid_argument);
    const auto shared = net::listen(0, {.reuse_port = true});
    BOOST_TEST(net::listen(shared.port(), {.reuse_port = true}).port() == shared.port());
  });
}

BOOST_AUTO_TEST_CASE(ipv6_works_as_ipv4_does, *boost::unit_test::precondition(has_ipv6)) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0, {.address = "::1"});
    listener.serve(echo_lines);
    const net::Socket client = co_await net::connect("::1", listener.port());
    BOOST_TEST(client.remote_endpoint().address().is_v6());
    co_await check_echo(client);
    listener.close();
  });
}

BOOST_AUTO_TEST_CASE(an_aborted_accept_takes_no_connection_and_close_fails_a_pending_one) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    auto first = test::plain_client(listener);
    auto second = test::plain_client(listener);
    co_await listener.accept();
    listener.accept().abort();
    const net::Socket accepted = co_await listener.accept();
    BOOST_TEST(accepted.remote_endpoint() == second.local_endpoint());
    auto pending = listener.accept();
    co_await rondo::delay(1ms);
    listener.close();
    co_await fails_with(std::move(pending), "the listener is closed");
  });
}

BOOST_AUTO_TEST_CASE(a_connection_passes_many_accepts_that_were_dropped) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    for (int i = 0; i < 20'000; ++i) listener.accept();
    const auto client = test::plain_client(listener);
    const net::Socket accepted = co_await listener.accept();
    BOOST_TEST(accepted.remote_endpoint() == client.local_endpoint());
  });
}

BOOST_AUTO_TEST_CASE(serve_survives_resets_and_failing_handlers_and_drains_after_close) {
  test::Log reports;
  rondo::run([&]() -> Task<> {
    test::collect_reports(reports);
    const auto listener = net::listen(0);
    const Promise<> served = listener.serve(echo_lines).share();
    auto rude = test::plain_client(listener);
    test::reset(rude);
    const net::Socket failing = co_await net::connect("127.0.0.1", listener.port());
    failing.write("throw\n");
    co_await gives(failing.read(), "<end>");
    const net::Socket client = co_await net::connect("127.0.0.1", listener.port());
    co_await check_echo(client);
    listener.close();
    co_await fails_with(rondo::with_timeout(served, 5ms), "TimeoutError");
    co_await check_echo(client);
    client.end();
    co_await served;
  });
  BOOST_TEST(test::contains(reports.text, "the handler failed"));
  BOOST_TEST(test::contains(reports.text, "Connection reset"));
}

BOOST_AUTO_TEST_CASE(aborting_serve_closes_its_connections) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    auto served = listener.serve([greeting = std::string(40, 'g')](const net::Socket& socket) -> Task<> {
      co_await rondo::delay(1ms);
      socket.write(greeting);
      co_await socket.read();
    });
    const net::Socket client = co_await net::connect("127.0.0.1", listener.port());
    co_await gives(client.read_exactly(40), std::string(40, 'g'));
    served.abort();
    co_await fails_with(std::move(served), "AbortError");
    co_await gives(client.read(), "<end>");
  });
}

BOOST_AUTO_TEST_CASE(without_descriptors_accept_reports_once_sleeps_and_recovers) {
  // The simulated clock moves only when the loop is idle, so a spin would never get past the delay.
  rondo::run(test::simulated, []() -> Task<> {
    std::vector<std::exception_ptr> reports;
    rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { reports.push_back(error); });
    const auto listener = net::listen(0);
    auto client = test::plain_client(listener);
    auto accepting = listener.accept();
    {
      const test::DescriptorLimit none_left(0);
      co_await rondo::delay(30s);
    }
    const net::Socket accepted = co_await accepting;
    BOOST_TEST(accepted.remote_endpoint() == client.local_endpoint());
    BOOST_TEST(test::now_ms() <= 30'100);
    BOOST_REQUIRE(reports.size() == 1U);
    BOOST_TEST(test::contains(test::describe(reports[0]), "Too many open files"));
  });
}

BOOST_AUTO_TEST_CASE(both_ends_agree_on_their_addresses_and_a_listener_knows_that_it_is_closed) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    BOOST_TEST(ends.near.local_endpoint() == ends.far.remote_endpoint());
    BOOST_TEST(ends.near.remote_endpoint() == ends.far.local_endpoint());
    auto listener = net::listen(0);
    BOOST_TEST(listener.is_open());
    listener.close();
    BOOST_TEST(!listener.is_open());
  });
}

BOOST_AUTO_TEST_SUITE_END()
