// What every stream does, whatever carries it.

#include "transports.hpp"

using namespace test;

namespace {

constexpr std::size_t large = std::size_t{3} << 20;

Task<> write_and_end(Stream out, std::string bytes) {
  co_await out.write(bytes);
  co_await out.end();
}

/// A stream with `bytes` to read, and then the end.
Task<Stream> filled(Wire wire, std::string bytes) {
  write_and_end(std::move(wire.out), std::move(bytes));
  return std::move(wire.in);
}

Task<std::string> all_from(Task<Stream> opening) {
  const Stream in = co_await opening;
  co_return co_await in.read_all(2 * flood);
}

Task<> fails(Task<std::string> reading, std::source_location where = std::source_location::current()) {
  const auto outcome = co_await reading.settled();
  expect(outcome.rejected(), true, where);
}

rondo::AsyncGenerator<std::string> half_then(Task<> rest) {
  co_yield "half";
  co_await rest;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(conformance)

BOOST_AUTO_TEST_CASE(reads_of_every_kind_are_answered_in_the_order_of_the_calls) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    const Stream in = co_await filled(std::move(wire), "one\r\n1234\nab\rc\nxylast");
    auto first = in.read_line();
    auto second = in.read_exactly(4);
    co_await gives(std::move(second), "1234");
    co_await gives(std::move(first), "one");
    co_await gives(in.read_line(), "");
    co_await fails_with(in.read_line(3), "sent a line of more than 3 bytes");
    co_await gives(in.read_line(), "ab\rc");
    co_await gives(in.read(1), "x");
    co_await fails_with(in.read_exactly(6), "ended the stream after 5 of 6 bytes");
    co_await fails_with(in.read_all(4), "sent more than 4 bytes");
    co_await gives(in.read_all(5), "ylast");
    co_await gives(in.read(), "<end>");
    co_await gives(in.read_all(), "");
  });
}

BOOST_AUTO_TEST_CASE(writes_that_nobody_awaits_arrive_in_order_after_their_stream_is_dropped) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    const std::string all = pattern(large);
    for (std::size_t start = 0, size = 0; start < all.size(); start += size) {
      size = (size * 31 + 7) % (start < large / 2 ? 2000 : 100'000);
      wire.out.write(all.substr(start, size));
    }
    wire.out = {};
    const std::string received = co_await all_from(std::move(wire.in));
    BOOST_TEST((received == all));
  });
}

BOOST_AUTO_TEST_CASE(chunks_and_pipeline_give_every_byte_and_the_end) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    const std::string all = pattern(large);
    auto copying = rondo::pipeline(rondo::to_stream([](std::string text) -> rondo::AsyncGenerator<std::string> {
                                     co_yield text.substr(0, 5);
                                     co_yield "";
                                     co_yield text.substr(5);
                                   }(all)),
                                   std::exchange(wire.out, {}));
    const Stream in = co_await wire.in;
    std::string received;
    co_await rondo::for_await(in.chunks(10'000), [&](const std::string& chunk) {
      BOOST_REQUIRE(chunk.size() <= 10'000U);
      received += chunk;
    });
    BOOST_TEST((received == all));
    expect(co_await copying, large);
  });
}

BOOST_AUTO_TEST_CASE(a_read_that_loses_a_race_or_is_aborted_takes_nothing) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    const Stream in = co_await filled(std::move(wire), "a\nb\nc\nd\n");
    co_await gives(rondo::race(in.read_line(), in.read_line()), "a");
    auto aborted = in.read_line();
    aborted.abort();
    auto loser = in.read_all();
    co_await rondo::delay(5ms);
    co_await rondo::race(Task<>::resolve(), loser);
    co_await gives(in.read_all(), "b\nc\nd\n");
  });
}

BOOST_AUTO_TEST_CASE(a_read_that_times_out_keeps_its_bytes) {
  on_each_transport(live, [](Wire wire, Transport) -> Task<> {
    const Stream in = co_await wire.in;
    co_await wire.out.write("half");
    co_await fails_with(rondo::with_timeout(in.read_line(), 10ms), "TimeoutError");
    wire.out.write(" a line\n");
    co_await gives(in.read_line(), "half a line");
  });
}

BOOST_AUTO_TEST_CASE(an_open_stream_that_nothing_waits_on_lets_the_loop_end) {
  static rondo::LoopLocal<std::vector<Stream>> until_teardown;
  on_each_transport(live, [](Wire wire, Transport) -> Task<> {
    std::vector<Stream>& kept = *until_teardown;
    kept.push_back(std::move(wire.out));
    kept.push_back(co_await wire.in);
    co_await fails_with(rondo::with_timeout(kept.back().read(), 2ms), "TimeoutError");
    rondo::set_timeout([] { throw std::runtime_error("the loop was kept running"); }, 20s).unref();
  });
}

BOOST_AUTO_TEST_CASE(a_write_waits_for_the_peer_to_read) {
  on_each_transport(live, [](Wire wire, Transport) -> Task<> {
    const std::size_t size = flood / 4;
    const Promise<> written = wire.out.write(std::string(size, 'x')).share();
    const Promise<> ended = wire.out.end().share();
    co_await fails_with(rondo::with_timeout(written, 20ms), "TimeoutError");
    BOOST_TEST(wire.out.queued_bytes() > 0U);
    const std::string received = co_await all_from(std::move(wire.in));
    co_await rondo::all(written, ended);
    expect(received.size(), size);
    expect(wire.out.queued_bytes(), 0U);
    BOOST_CHECK_THROW(wire.out.write("more"), rondo::UsageError);
  });
}

BOOST_AUTO_TEST_CASE(a_write_that_is_withdrawn_or_awaited_by_aborted_code_sends_nothing) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    auto reading = all_from(std::move(wire.in));
    const auto body = [&]() -> Task<> {
      co_await rondo::next_microtask();
      co_await wire.out.write("no");
    };
    auto task = body();
    task.abort();
    co_await fails_with(std::move(task), "AbortError");
    wire.out.write(std::string(flood / 4, 'x'));
    wire.out.write("withdrawn").abort();
    wire.out.write("kept");
    co_await wire.out.end();
    const std::string received = co_await reading;
    expect(received.find_first_not_of('x'), flood / 4);
    expect(received.substr(flood / 4), "kept");
  });
}

BOOST_AUTO_TEST_CASE(a_torn_write_closes_the_stream_and_does_not_look_like_an_end) {
  on_each_transport(live | shows_failure, [](Wire wire, Transport) -> Task<> {
    auto torn = rondo::with_timeout(wire.out.write(std::string(flood / 4, 'x')), 5ms);
    auto next = wire.out.write("must not follow half a message");
    co_await fails_with(std::move(torn), "TimeoutError");
    co_await fails_with(std::move(next), "a write was aborted partway");
    co_await fails(all_from(std::move(wire.in)));
  });
}

BOOST_AUTO_TEST_CASE(a_close_with_the_last_bytes_on_their_way_does_not_look_like_an_end) {
  on_each_transport(live | shows_failure, [](Wire wire, Transport) -> Task<> {
    const std::string step(30'000, 'x');
    for (bool is_taken = true; is_taken;) {
      const auto outcome = co_await rondo::with_timeout(wire.out.write(step).share(), 30ms).settled();
      is_taken = outcome.fulfilled();
    }
    wire.out.close();
    co_await fails(all_from(std::move(wire.in)));
  });
}

BOOST_AUTO_TEST_CASE(a_timeout_round_a_write_and_a_read_together_is_a_timeout) {
  on_each_transport(two_way, [](Wire wire, Transport) -> Task<> {
    auto both = rondo::all(wire.out.write(std::string(flood / 4, 'x')), wire.out.read());
    co_await fails_with(rondo::with_timeout(std::move(both), 5ms), "TimeoutError");
  });
}

BOOST_AUTO_TEST_CASE(a_pipeline_that_fails_is_aborted_or_is_let_go_does_not_look_like_an_end) {
  for (const int way : {0, 1, 2}) {
    on_each_transport(shows_failure, [way](Wire wire, Transport) -> Task<> {
      auto source = half_then(way == 0 ? fail_after(2ms, "the source failed") : rondo::never());
      auto copying = rondo::pipeline(rondo::to_stream(std::move(source)), std::exchange(wire.out, {}));
      co_await rondo::delay(5ms);
      if (way != 0) copying.abort();
      if (way == 2) copying = {};
      if (way != 2) co_await fails_with(std::move(copying), way == 0 ? "the source failed" : "AbortError");
      co_await fails(all_from(std::move(wire.in)));
    });
  }
}

BOOST_AUTO_TEST_CASE(close_after_awaited_writes_is_a_clean_end_and_fails_later_calls) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    Log log;
    wire.out.on_close([&](const std::exception_ptr& error) { log(describe(error)); });
    co_await wire.out.write("all of it");
    wire.out.close();
    BOOST_TEST(!wire.out.is_open());
    co_await fails_with(wire.out.write("more"), " is closed");
    co_await wire.out.closed();
    expect(log.text, "none");
    co_await gives(all_from(std::move(wire.in)), "all of it");
  });
}

BOOST_AUTO_TEST_CASE(a_half_closed_stream_still_reads_and_closes_when_both_sides_have_ended) {
  on_each_transport(two_way, [](Wire wire, Transport) -> Task<> {
    const Stream far = co_await wire.in;
    wire.out.write("question");
    wire.out.end();
    co_await gives(far.read_all(), "question");
    far.write("answer");
    far.end();
    co_await gives(wire.out.read_all(), "answer");
    co_await rondo::all(wire.out.closed(), far.closed());
  });
}

BOOST_AUTO_TEST_CASE(a_reply_arrives_whole_though_input_was_left_unread) {
  for (const bool closes : {false, true}) {
    on_each_transport(two_way, [closes](Wire wire, Transport) -> Task<> {
      const Stream far = co_await wire.in;
      co_await far.write("never read\n");
      co_await rondo::delay(2ms);
      wire.out.write(std::string(large, 'x')).then([out = std::move(wire.out), closes] {
        if (closes) out.close();
      });
      const std::string received = co_await far.read_all();
      expect(received.size(), large);
    });
  }
}

BOOST_AUTO_TEST_CASE(a_write_to_a_peer_that_has_gone_fails_and_raises_no_signal) {
  on_each_transport(live, [](Wire wire, Transport) -> Task<> {
    (co_await wire.in).close();
    while (wire.out.is_open()) {
      co_await wire.out.write("anybody there?").settled();
      co_await rondo::delay(1ms);
    }
    const auto outcome = co_await wire.out.closed().settled();
    BOOST_TEST(outcome.rejected());
  });
}

BOOST_AUTO_TEST_CASE(loops_of_reads_and_writes_that_never_have_to_wait_starve_nothing) {
  on_each_transport(any, [](Wire wire, Transport) -> Task<> {
    bool has_run = false;
    rondo::set_immediate([&] { has_run = true; });
    int writes = 0;
    for (; writes < 4000 && !has_run; ++writes) co_await wire.out.write(writes % 32 == 0 ? "x" : "");
    BOOST_TEST(has_run);
    const Stream in = co_await filled(std::move(wire), pattern(large));
    co_await in.read();
    has_run = false;
    rondo::set_immediate([&] { has_run = true; });
    std::size_t size = 0;
    while (const auto bytes = co_await in.read()) size += has_run ? 0 : bytes->size();
    BOOST_TEST(size < large / 2);
  });
}

BOOST_AUTO_TEST_CASE(teardown_with_waits_of_every_kind_pending_leaves_nothing_behind) {
  const WithCertificates made_beforehand;
  for (const Transport& transport : transports) {
    const Folder folder;
    const auto descriptors = open_descriptors();
    Wire kept;
    rondo::run([&] {
      rondo::spawn([&]() -> Task<> {
        kept = co_await transport.open(folder.file, 1);
        kept.out.on_close([] { BOOST_ERROR("teardown ran a listener"); });
        kept.out.write(std::string(flood / 4, 'x'));
        rondo::set_immediate([] { rondo::EventLoop::current().stop(); });
        const Stream in = co_await kept.in;
        co_await in.read_all();
      });
    });
    BOOST_TEST_INFO(transport.name);
    BOOST_TEST(!kept.out.is_open());
    kept = {};
    expect(open_descriptors(), descriptors);
  }
}

BOOST_AUTO_TEST_SUITE_END()
