#include "loopback.hpp"

using test::connected, test::Ends, test::gives;
namespace net = rondo::net;

namespace {

Task<std::vector<Ends>> many_connected(std::size_t count) {
  std::vector<Ends> all(count);
  for (Ends& ends : all) ends = co_await connected();
  co_return std::move(all);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(read_polling)

BOOST_AUTO_TEST_CASE(each_of_many_sockets_that_are_ready_at_once_gets_a_checkpoint_of_its_own) {
  constexpr std::size_t count = 300;
  std::string order;
  std::string expected;
  rondo::run([&]() -> Task<> {
    const auto all = co_await many_connected(count);
    std::vector<Task<>> reads;
    for (const Ends& ends : all) {
      reads.push_back(ends.near.read().then([&] {
        order += 'r';
        rondo::next_tick([&] { order += 't'; });
      }));
      ends.far.write("x");
      expected += "rt";
    }
    co_await rondo::all(std::move(reads));
  });
  BOOST_TEST(order == expected);
}

BOOST_AUTO_TEST_CASE(sockets_that_a_stop_an_error_or_a_close_cuts_off_in_mid_batch_come_to_no_harm) {
  rondo::EventLoop loop;
  const auto all = loop.run([] { return many_connected(5); });
  int reads = 0;
  const auto on_read = [&] {
    if (++reads == 1) loop.stop();
    if (reads == 2) throw std::runtime_error("fatal");
    if (reads != 3) return;
    for (const Ends& ends : all) ends.near.close();
  };
  loop.run([&] {
    for (const Ends& ends : all) {
      ends.near.read().then(on_read, [](const rondo::ClosedError&) {});
      ends.far.write("x");
    }
  });
  BOOST_TEST(reads == 1);
  BOOST_TEST(test::contains(test::error_from([&] { loop.run(); }), "fatal"));
  BOOST_TEST(reads == 2);
  loop.run();
  BOOST_TEST(reads == 3);
}

BOOST_AUTO_TEST_CASE(an_urgent_mark_stalls_no_read) {
  rondo::run([]() -> Task<> {
    const auto listener = net::listen(0);
    auto client = test::plain_client(listener);
    const net::Socket socket = co_await listener.accept();
    client.set_option(boost::asio::ip::tcp::no_delay(true));
    client.send(boost::asio::buffer("ab!", 3), boost::asio::socket_base::message_out_of_band);
    client.send(boost::asio::buffer("cd\n", 3));
    co_await gives(socket.read_line(), "abcd");
  });
}

BOOST_AUTO_TEST_CASE(reads_work_when_no_descriptor_is_left_for_the_poller) {
  rondo::run(test::simulated, []() -> Task<> {
    const Ends ends = co_await connected();
    const test::DescriptorLimit none_left(0);
    auto aborted = ends.near.read();
    aborted.abort();
    auto line = ends.near.read_line();
    ends.far.write("hal");
    co_await rondo::delay(1ms);
    ends.far.write("f\n");
    co_await gives(std::move(line), "half");
    ends.far.end();
    co_await gives(ends.near.read(), "<end>");
  });
}

BOOST_AUTO_TEST_SUITE_END()
