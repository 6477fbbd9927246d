#include <boost/asio/read_until.hpp>
#include <boost/asio/readable_pipe.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "transports.hpp"

using namespace test;
namespace asio = boost::asio;

namespace {

/// Takes every send at once, and keeps a record of its calls.
class Recorder final : public rondo::Transport {
 public:
  explicit Recorder(Log& log) : Transport({.gathers_writes = true}), log_(log) {}

  void receive() override { throw std::runtime_error("receive failed"); }
  Sent send(std::span<const std::string_view> parts) override {
    std::string bytes;
    for (const std::string_view part : parts) bytes += part;
    log_(bytes);
    return {bytes.size()};
  }
  bool end() override { return true; }
  void cork(bool is_corked) override { log_(is_corked ? "(" : ")"); }
  void close(Closing how) noexcept override { log_(how == Closing::broken ? "broken" : "closed"); }

 private:
  Log& log_;
};

rondo::AsyncGenerator<std::string> for_ever(Log& log) {
  const Witness witness(log, "unwound");
  for (;;) co_yield "again";
}

}  // namespace

BOOST_AUTO_TEST_SUITE(gathering)

RONDO_TEST_CASE(writes_of_a_burst_share_a_send_and_awaited_ones_share_a_cork) {
  Log log;
  const Stream stream(std::make_shared<Recorder>(log));
  for (const char* word : {"a", "b", "c", "d"}) stream.write(word);
  expect(log.text, "a");
  co_await rondo::delay(1ms);
  expect(log.text, "a bcd");
  log = {};
  for (const char* word : {"e", "f", "g"}) co_await stream.write(word);
  co_await rondo::delay(1ms);
  expect(log.text, "( e f g )");
  stream.write("-");
  stream.write("-");
  co_await rondo::delay(1ms);
  log = {};
  stream.write("h");
  stream.write("i");
  stream.close();
  expect(log.text, "hi closed");
}

BOOST_AUTO_TEST_CASE(gathered_writes_go_out_even_if_an_error_ends_the_loop) {
  Log log;
  stderr_of([&] {
    error_from([&] {
      rondo::run([&] {
        const Stream stream(std::make_shared<Recorder>(log));
        for (const char* word : {"a", "b", "c"}) stream.write(word);
        throw std::runtime_error("fatal");
      });
    });
  });
  expect(log.text, "a bc closed");
}

RONDO_TEST_CASE(what_a_transport_throws_closes_its_stream) {
  Log log;
  const auto transport = std::make_shared<Recorder>(log);
  const Stream stream(transport);
  expect_in(error_from([&] { return Stream(transport); }), "null or in use");
  co_await fails_with(stream.read(), "receive failed");
  co_await fails_with(stream.closed(), "receive failed");
  expect(log.text, "broken");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(adapters)

RONDO_TEST_CASE(a_generators_stream_can_only_be_read_and_lets_it_go_when_it_closes) {
  Log log;
  const Stream stream = rondo::to_stream(for_ever(log));
  co_await gives(stream.read_exactly(7), "againag");
  expect_in(error_from([&] { stream.write("x"); }), "can only be read");
  expect_in(error_from([&] { rondo::pipeline(rondo::stream_pair().first, stream); }), "can be written");
  stream.close();
  expect(log.text, "unwound");
}

RONDO_TEST_CASE(a_pipeline_from_a_silent_source_ends_when_its_destination_closes) {
  const StreamPair source = rondo::stream_pair();
  const StreamPair destination = rondo::stream_pair();
  auto copying = rondo::pipeline(source.first, destination.first);
  co_await rondo::delay(1s);
  destination.first.abort(std::make_exception_ptr(std::runtime_error("gone away")));
  co_await fails_with(std::move(copying), "gone away");
  BOOST_TEST(source.first.is_open());
}

RONDO_TEST_CASE(a_pair_that_is_not_read_times_out) {
  const StreamPair pair = rondo::stream_pair({.write_timeout = 5s});
  co_await fails_with(pair.first.write(std::string(100'000, 'x')), "took no bytes for 5000 ms");
  expect(now_ms(), 5000);
}

RONDO_TEST_CASE(many_reads_that_are_dropped_in_any_order_give_their_bytes_back) {
  constexpr std::size_t count = 20'000;
  const StreamPair pair = rondo::stream_pair();
  const std::string all = pattern(count * 3);
  pair.first.write(all);
  pair.first.end();
  for (const std::size_t stride : {std::size_t{1}, count - 1, std::size_t{7919}}) {
    std::vector<Task<std::optional<std::string>>> reads(count);
    for (auto& read : reads) read = pair.second.read_exactly(3);
    co_await rondo::delay(1ms);
    for (std::size_t i = 0; i < count; ++i) reads[i * stride % count] = {};
  }
  const std::string received = co_await pair.second.read_all();
  BOOST_TEST((received == all));
}

RONDO_TEST_CASE(asios_operations_work_on_a_stream_and_can_be_aborted) {
  const StreamPair pair = rondo::stream_pair();
  auto adapter = rondo::as_asio(pair.first);
  std::string line;
  const auto read_line = [&] {
    return asio::async_read_until(adapter, asio::dynamic_buffer(line), '\n', rondo::use_task);
  };
  co_await fails_with(rondo::with_timeout(read_line(), 1s), "TimeoutError");
  pair.second.write("hello\n");
  pair.second.end();
  expect(co_await read_line(), 6U);
  auto writing = asio::async_write(adapter, asio::buffer(line), rondo::use_task);
  co_await gives(pair.second.read_line(), "hello");
  expect(co_await writing, 6U);
  line.clear();
  co_await fails_with(read_line(), "End of file");
}

RONDO_TEST_CASE(destroying_an_adapter_ends_its_read_and_takes_no_bytes) {
  const StreamPair pair = rondo::stream_pair();
  std::array<char, 4> room{};
  auto reading = rondo::as_asio(pair.first).async_read_some(asio::buffer(room), rondo::use_task);
  pair.second.write("late");
  co_await fails_with(std::move(reading), "Operation canceled");
  co_await gives(pair.first.read(), "late");
}

RONDO_TEST_CASE(a_wrapped_read_of_bytes_that_are_there_keeps_its_place_or_is_withdrawn) {
  const StreamPair pair = rondo::stream_pair();
  const Stream& in = pair.second;
  pair.first.write("0\n1\n2\n3\n");
  co_await in.read_line();
  auto aborted_at_once = rondo::with_timeout(in.read_line(), 1h);
  aborted_at_once.abort();
  auto dropped = in.read_line();
  auto wrapped = rondo::with_timeout(in.read_line(), 1h);
  co_await rondo::delay(1s);
  dropped = {};
  co_await gives(in.read_line(), "2");
  co_await gives(std::move(wrapped), "1");
  co_await fails_with(std::move(aborted_at_once), "AbortError");
  co_await gives(in.read_line(), "3");
}

RONDO_TEST_CASE(reads_that_are_dropped_and_taken_in_turn_keep_the_order) {
  constexpr int count = 10'000;
  const StreamPair pair = rondo::stream_pair();
  std::vector<Task<std::optional<std::string>>> reads(count);
  for (auto& read : reads) read = pair.second.read_line();
  for (int i = 0; i < count; ++i) pair.first.write(std::to_string(i) + '\n');
  co_await rondo::delay(1s);
  for (int i = 0; i < count; i += 2) {
    reads[i] = {};
    const auto line = co_await reads[i + 1];
    BOOST_REQUIRE(line == std::to_string(i / 2));
  }
}

BOOST_AUTO_TEST_CASE(an_asio_socket_is_not_cut_off_while_its_peer_takes_bytes) {
  rondo::run(simulated, []() -> Task<> {
    Wire wire = co_await open_asio({}, 0);
    const Stream in = co_await wire.in;
    auto written = wire.out.write(std::string(flood / 4, 'x'));
    for (int step = 0; step < 6; ++step) {
      co_await rondo::delay(40s);
      co_await in.read_exactly(200'000);
    }
    BOOST_TEST(wire.out.is_open());
    co_await fails_with(std::move(written), "took no bytes for 60000 ms");
  });
}

BOOST_AUTO_TEST_CASE(an_asio_pipe_becomes_a_stream_with_one_direction) {
  rondo::run([]() -> Task<> {
    std::array<int, 2> ends{};
    BOOST_REQUIRE(pipe(ends.data()) == 0);
    const Stream in = rondo::to_stream(asio::readable_pipe(rondo::EventLoop::current().executor(), ends[0]));
    BOOST_CHECK_THROW(in.write("x"), rondo::UsageError);
    BOOST_REQUIRE(write(ends[1], "text", 4) == 4);
    close(ends[1]);
    co_await gives(in.read_all(), "text");
    BOOST_REQUIRE(pipe(ends.data()) == 0);
    close(ends[0]);
    const Stream out = rondo::to_stream(asio::writable_pipe(rondo::EventLoop::current().executor(), ends[1]));
    co_await fails_with(out.write("x"), "Broken pipe");
  });
}

BOOST_FIXTURE_TEST_CASE(asios_tls_over_a_stream_is_a_stream_that_half_closes, WithCertificates) {
  asio::ssl::context context(asio::ssl::context::tls_client);
  rondo::run([&]() -> Task<> {
    StreamPair pair = rondo::stream_pair();
    asio::ssl::stream<rondo::AsioAdapter> session(rondo::as_asio(pair.first), context);
    auto accepting = rondo::tls::server(std::move(pair.second), serving);
    co_await session.async_handshake(asio::ssl::stream_base::client, rondo::use_task);
    const Stream server = co_await accepting;
    const Stream client = rondo::to_stream(std::move(session));
    client.write("question");
    co_await client.end();
    co_await gives(server.read_all(), "question");
    server.write("answer");
    server.end();
    co_await gives(client.read_all(), "answer");
  });
}

BOOST_FIXTURE_TEST_CASE(asios_tls_sends_its_closing_notice_when_its_stream_is_dropped, WithCertificates) {
  asio::ssl::context context(asio::ssl::context::tls_client);
  rondo::run([&]() -> Task<> {
    StreamPair pair = rondo::stream_pair();
    asio::ssl::stream<rondo::AsioAdapter> session(rondo::as_asio(pair.first), context);
    auto accepting = rondo::tls::server(std::move(pair.second), serving);
    co_await session.async_handshake(asio::ssl::stream_base::client, rondo::use_task);
    const Stream server = co_await accepting;
    rondo::to_stream(std::move(session)).write("all");
    co_await gives(server.read_all(), "all");
  });
}

BOOST_AUTO_TEST_SUITE_END()
