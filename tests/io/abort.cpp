#include <rondo/fs.hpp>

#include "loopback.hpp"

BOOST_AUTO_TEST_SUITE(socket_conservation)

using test::connected, test::Ends, test::expect, test::gives;

Task<std::optional<std::string>> read_through_wrapper(const rondo::net::Socket& socket) {
  rondo::delay(1ms).then([] {});
  co_return co_await socket.read();
}

BOOST_AUTO_TEST_CASE(an_aborted_coroutine_moves_no_byte_unless_it_shields_or_discards_the_write) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    co_await ends.far.write("unread");
    co_await rondo::delay(2ms);
    const auto body = [&]() -> Task<> {
      co_await Task<>::resolve();
      try {
        co_await rondo::all(ends.near.write("no"), read_through_wrapper(ends.near), ends.near.end());
      } catch (const rondo::AbortError&) {
        ends.near.write("discarded ");
      }
      co_await rondo::shield(ends.near.write("shielded "));
      ends.near.write("last");
      ends.near.end();
    };
    auto task = body();
    task.abort();
    co_await task;
    co_await gives(test::read_to_end(ends.far), "discarded shielded last");
    co_await gives(ends.near.read(), "unread");
  });
}

BOOST_AUTO_TEST_CASE(bytes_that_lose_a_race_come_before_those_that_later_reads_hold) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    auto first = ends.near.read_line();
    auto second = ends.near.read_line();
    auto third = rondo::with_timeout(ends.near.read_line(), 1h);
    co_await ends.far.write("1\n2\n3\n");
    co_await rondo::delay(5ms);
    co_await rondo::race(Task<>::resolve(), first);
    co_await gives(std::move(second), "1");
    co_await gives(std::move(third), "2");
    auto dropped = ends.near.read_line();
    auto held = ends.near.read_line();
    co_await ends.far.write("4\n");
    co_await rondo::delay(5ms);
    dropped = {};
    auto later = ends.near.read_line();
    co_await rondo::delay(1ms);
    co_await gives(std::move(held), "3");
    co_await gives(std::move(later), "4");
  });
}

BOOST_AUTO_TEST_CASE(a_connection_that_loses_a_race_goes_to_the_next_accept_even_one_that_waits) {
  rondo::run([]() -> Task<> {
    const auto listener = rondo::net::listen(0);
    for (const bool next_waits : {false, true}) {
      const auto client = test::plain_client(listener);
      auto loser = listener.accept();
      co_await rondo::delay(5ms);
      Task<rondo::net::Socket> next;
      if (next_waits) next = listener.accept();
      co_await rondo::race(Task<>::resolve(), loser);
      if (!next_waits) next = listener.accept();
      const auto socket = co_await rondo::with_timeout(next, 5s);
      expect(socket.remote_endpoint(), client.local_endpoint());
    }
  });
}

BOOST_AUTO_TEST_CASE(frames_with_sockets_may_outlast_their_host_while_another_loop_holds_their_wait) {
  test::Log log;
  auto other = std::make_unique<rondo::EventLoop>();
  auto io = std::make_unique<boost::asio::io_context>();
  const rondo::EventLoop loop(io->get_executor());
  loop.post([&]() -> Task<> {
    const test::Witness local(log, "frame");
    const auto listener = rondo::net::listen(0);
    const Ends ends = co_await connected();
    auto waiting = rondo::async_wait(*other, rondo::never<>, rondo::use_task);
    io->stop();
    co_await waiting;
  });
  io->run();
  io.reset();
  expect(log.text, "");
  other.reset();
  expect(log.text, "frame");
}

BOOST_AUTO_TEST_CASE(a_file_job_that_is_let_go_keeps_its_data_and_its_turn) {
  const auto path = std::filesystem::temp_directory_path() / ("rondo-let-go-" + std::to_string(getpid()));
  rondo::run([&]() -> Task<> {
    auto large = rondo::fs::append_file(path, std::string(std::size_t{8} << 20, 'a'));
    auto small = rondo::fs::append_file(path, "b");
    co_await rondo::delay(1ms);
    large.abort();
    large = {};
    co_await small;
    const std::string bytes = co_await rondo::fs::read_file(path);
    expect(bytes.find('b'), bytes.size() - 1);
  });
  std::filesystem::remove(path);
}

BOOST_AUTO_TEST_SUITE_END()
