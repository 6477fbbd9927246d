#include "loopback.hpp"

using test::connected, test::Ends, test::fails_with, test::gives;
namespace net = rondo::net;

BOOST_AUTO_TEST_SUITE(socket_reads)

BOOST_AUTO_TEST_CASE(reads_of_every_kind_share_one_stream_in_the_order_of_the_calls) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    auto first = ends.near.read_line();
    auto second = ends.near.read_exactly(4);
    ends.far.write("one\r\n1234\nab\rc\nxylast");
    ends.far.end();
    co_await gives(std::move(second), "1234");
    co_await gives(std::move(first), "one");
    co_await gives(ends.near.read_line(), "");
    co_await gives(ends.near.read_line(), "ab\rc");
    co_await gives(ends.near.read_exactly(0), "");
    co_await gives(ends.near.read(2), "xy");
    co_await fails_with(ends.near.read_exactly(5), "ended the stream after 4 of 5 bytes");
    co_await gives(ends.near.read_line(), "last");
    co_await gives(ends.near.read_line(), "<end>");
    co_await gives(ends.near.read_exactly(1), "<end>");
    co_await gives(ends.near.read(), "<end>");
  });
}

BOOST_AUTO_TEST_CASE(an_end_that_arrives_together_with_the_last_bytes_is_seen) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    auto all = test::read_to_end(ends.near);
    co_await rondo::delay(2ms);
    ends.far.write("bye");
    ends.far.end();
    co_await gives(std::move(all), "bye");
  });
}

BOOST_AUTO_TEST_CASE(a_trickled_line_is_refused_as_soon_as_it_passes_the_limit) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    auto fits = ends.near.read_line(3);
    auto too_long = ends.near.read_line(3);
    for (const char byte : std::string("abc\r\ndefg")) {
      co_await ends.far.write(std::string(1, byte));
      co_await rondo::delay(1ms);
    }
    co_await gives(std::move(fits), "abc");
    co_await fails_with(std::move(too_long), "sent a line of more than 3 bytes");
    co_await gives(ends.near.read(), "defg");
  });
}

BOOST_AUTO_TEST_CASE(an_aborted_read_keeps_its_bytes_and_lets_the_loop_end) {
  Ends ends;
  rondo::EventLoop loop;
  loop.run([&]() -> Task<> {
    ends = co_await connected();
    ends.far.write("half");
    co_await fails_with(rondo::with_timeout(ends.near.read_line(), 20ms), "TimeoutError");
    ends.far.write(" a line\n");
    co_await gives(ends.near.read_line(), "half a line");
    co_await fails_with(rondo::with_timeout(ends.near.read(), 5ms), "TimeoutError");
  });
  BOOST_TEST(ends.near.is_open());
}

BOOST_AUTO_TEST_CASE(a_read_by_an_aborted_coroutine_takes_nothing) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    ends.far.write("ab");
    co_await gives(ends.near.read(1), "a");
    auto aborted = [](const net::Socket& socket) -> Task<> {
      co_await rondo::next_microtask();
      co_await socket.read().settled();
    }(ends.near);
    aborted.abort();
    co_await fails_with(std::move(aborted), "AbortError");
    co_await gives(ends.near.read(), "b");
  });
}

BOOST_AUTO_TEST_CASE(bytes_that_nobody_took_go_back_to_their_places) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    std::vector<Task<std::optional<std::string>>> dropped(3);
    for (auto& read : dropped) read = ends.near.read_line();
    ends.far.write("a\r\nb\nc\n-rest");
    ends.far.end();
    co_await gives(ends.near.read(1), "-");
    for (const std::size_t index : {1, 0, 2}) dropped[index] = {};
    co_await gives(test::read_to_end(ends.near), "a\r\nb\nc\nrest");
  });
}

BOOST_AUTO_TEST_CASE(the_loser_of_a_race_loses_no_line) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    ends.far.write("a\nb\n");
    co_await gives(rondo::race(ends.near.read_line(), ends.near.read_line()), "a");
    co_await gives(ends.near.read_line(), "b");
  });
}

BOOST_AUTO_TEST_CASE(a_pending_read_keeps_its_socket_open) {
  rondo::run([]() -> Task<> {
    Ends ends = co_await connected();
    auto read = std::exchange(ends.near, {}).read();
    ends.far.write("late");
    co_await gives(std::move(read), "late");
    co_await gives(ends.far.read(), "<end>");
  });
}

BOOST_AUTO_TEST_CASE(a_read_can_be_aborted_after_its_socket_is_gone) {
  rondo::run([]() -> Task<> {
    Ends ends = co_await connected();
    auto read = std::exchange(ends.near, {}).read();
    co_await rondo::delay(2ms);
    read.abort();
    co_await fails_with(std::move(read), "AbortError");
    co_await gives(ends.far.read(), "<end>");
  });
}

BOOST_AUTO_TEST_CASE(a_reset_in_mid_line_is_an_error_and_not_a_line) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    auto client = test::plain_client(listener);
    const net::Socket socket = co_await listener.accept();
    const std::string peer = "127.0.0.1:" + std::to_string(client.local_endpoint().port());
    client.send(boost::asio::buffer("whole\nhal", 9));
    co_await gives(socket.read_line(), "whole");
    test::reset(client);
    co_await fails_with(socket.read_line(), "cannot read from " + peer + ": Connection reset");
    co_await gives(socket.read(), "hal");
    co_await fails_with(socket.write("x"), "Connection reset");
    co_await fails_with(socket.closed(), "Connection reset");
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(socket_writes)

BOOST_AUTO_TEST_CASE(writes_that_nobody_awaits_arrive_in_order_after_their_socket_is_destroyed) {
  rondo::run([]() -> Task<> {
    Ends ends = co_await connected({.max_queued_bytes = 2 * test::flood});
    const std::string all = test::pattern(test::flood);
    for (std::size_t start = 0, size = 0; start < all.size(); start += size) {
      size = (size * 31 + 7) % 100'000;
      ends.near.write(all.substr(start, size));
    }
    BOOST_TEST(ends.near.queued_bytes() > 0U);
    ends.near = {};
    const bool is_intact = all == co_await test::read_to_end(ends.far);
    BOOST_TEST(is_intact);
  });
}

BOOST_AUTO_TEST_CASE(a_write_and_the_end_behind_it_wait_for_the_peer_to_read) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    const Promise<> written = ends.near.write(std::string(test::flood, 'x')).share();
    const Promise<> ended = ends.near.end().share();
    co_await fails_with(rondo::with_timeout(written, 10ms), "TimeoutError");
    const std::string all = co_await test::read_to_end(ends.far);
    co_await rondo::all(written, ended);
    BOOST_TEST(all.size() == test::flood);
    BOOST_TEST(ends.near.queued_bytes() == 0U);
  });
}

BOOST_AUTO_TEST_CASE(a_half_closed_socket_still_reads_and_closes_when_both_sides_have_ended) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    ends.near.write("question");
    co_await ends.near.end();
    BOOST_CHECK_THROW(ends.near.write("more"), rondo::UsageError);
    co_await gives(test::read_to_end(ends.far), "question");
    ends.far.write("answer");
    ends.far.end();
    co_await gives(test::read_to_end(ends.near), "answer");
    co_await rondo::all(ends.near.closed(), ends.far.closed());
    co_await ends.near.end();
  });
}

BOOST_AUTO_TEST_CASE(a_peer_that_never_reads_is_cut_off_at_the_write_timeout) {
  rondo::run(test::simulated, []() -> Task<> {
    const Ends ends = co_await connected();
    co_await fails_with(ends.near.write(std::string(test::flood, 'x')), "took no bytes for 60000 ms");
    BOOST_TEST(test::now_ms() >= 60'000);
    BOOST_TEST(!ends.near.is_open());
  });
}

BOOST_AUTO_TEST_CASE(a_slow_peer_is_not_cut_off) {
  rondo::run(test::simulated, []() -> Task<> {
    const Ends ends = co_await connected();
    auto written = ends.near.write(std::string(test::flood, 'x'));
    for (int step = 0; step < 8; ++step) {
      co_await rondo::delay(40s);
      co_await ends.far.read_exactly(test::flood / 8);
    }
    co_await written;
  });
}

BOOST_AUTO_TEST_CASE(a_queue_past_its_limit_closes_the_connection_and_is_reported_once) {
  test::Log reports;
  rondo::run([&]() -> Task<> {
    test::collect_reports(reports);
    const Ends ends = co_await connected({.max_queued_bytes = 1000});
    ends.near.write(std::string(test::flood, 'x'));
    int writes = 0;
    for (; ends.near.is_open(); ++writes) ends.near.write("x");
    BOOST_TEST(writes == 9);
    BOOST_TEST(ends.near.queued_bytes() == 0U);
    co_await rondo::delay(1ms);
    ends.near.write("x");
  });
  BOOST_TEST(test::contains(reports.text, "more than 1000 bytes are queued for 127.0.0.1:"));
  BOOST_TEST(reports.text.find("queued") == reports.text.rfind("queued"));
}

BOOST_AUTO_TEST_CASE(what_the_peer_sent_before_a_write_failed_can_still_be_read) {
  rondo::run([]() -> Task<> {
    const auto listener = rondo::net::listen(0);
    auto client = test::plain_client(listener);
    const auto socket = co_await listener.accept();
    client.send(boost::asio::buffer(std::string_view("over quota\n")));
    client.close();
    while (socket.is_open()) co_await socket.write("more").settled();
    co_await test::gives(socket.read_all(), "over quota\n");
  });
}

BOOST_AUTO_TEST_CASE(a_reset_under_writes_that_nobody_awaits_is_printed_and_ends_nothing) {
  for (const bool has_listener : {false, true}) {
    std::string heard = "none";
    const std::string printed = test::stderr_of([&] {
      rondo::run([&]() -> Task<> {
        const auto listener = net::listen(0);
        auto client = test::plain_client(listener);
        const net::Socket socket = co_await listener.accept();
        if (has_listener)
          socket.on_close([&](const std::exception_ptr& error) { heard = test::describe(error); });
        test::reset(client);
        while (socket.is_open()) {
          socket.write("anybody there?");
          co_await rondo::delay(1ms);
        }
      });
    });
    BOOST_TEST(test::contains(has_listener ? heard : printed, "cannot write to 127.0.0.1:"));
    BOOST_TEST(printed.empty() == has_listener);
  }
}

BOOST_AUTO_TEST_CASE(an_abort_withdraws_a_write_that_has_not_begun) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    ends.near.write(std::string(test::flood, 'x'));
    ends.near.write("withdrawn").abort();
    ends.near.write("kept");
    ends.near.end();
    co_await ends.far.read_exactly(test::flood);
    co_await gives(test::read_to_end(ends.far), "kept");
  });
}

BOOST_AUTO_TEST_CASE(an_abort_in_mid_write_closes_the_connection) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    auto torn = rondo::with_timeout(ends.near.write(std::string(test::flood, 'x')), 5ms);
    auto next = ends.near.write("must not follow half a message");
    co_await fails_with(std::move(torn), "TimeoutError");
    co_await fails_with(std::move(next), "a write was aborted partway");
    co_await fails_with(ends.far.read_all(test::flood), "Connection reset");
    const auto all = co_await ends.far.read(test::flood);
    BOOST_TEST(all->find_first_not_of('x') == std::string::npos);
  });
}

BOOST_AUTO_TEST_CASE(a_loop_of_writes_that_never_wait_starves_nothing) {
  rondo::run([]() -> Task<> {
    const Ends ends = co_await connected();
    bool has_run = false;
    rondo::set_immediate([&] { has_run = true; });
    for (int writes = 0; writes < 10'000 && !has_run; ++writes) co_await ends.near.write("");
    BOOST_TEST(has_run);
  });
}

BOOST_AUTO_TEST_SUITE_END()
