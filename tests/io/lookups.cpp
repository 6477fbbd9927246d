#include <netdb.h>

#include <atomic>
#include <rondo/fs.hpp>

#include "loopback.hpp"

using test::fails_with;
namespace net = rondo::net;

namespace {

std::atomic<int> lookups = 0;
std::atomic<int> stuck_lookups = 0;
std::atomic<bool> is_stuck = false;
std::atomic<int> first_port = 0;  // "two.test" has two loopback addresses: this port, then the one asked for

/// Holds each lookup of "stuck.test" for as long as it lives.
struct StuckServer {
  StuckServer() { is_stuck = true; }
  ~StuckServer() {
    is_stuck = false;
    is_stuck.notify_all();
    while (stuck_lookups != 0) std::this_thread::yield();
  }

  static Task<> until_holding(int count) {
    while (stuck_lookups < count) co_await rondo::delay(1ms);
  }
};

struct Answer : addrinfo {
  Answer(int port, Answer* next)
      : addrinfo(), endpoint(boost::asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port)) {
    ai_family = endpoint.protocol().family();
    ai_addr = endpoint.data();
    ai_addrlen = static_cast<socklen_t>(endpoint.size());
    ai_next = next;
  }

  boost::asio::ip::tcp::endpoint endpoint;
};

/// Takes a port for the first address of "two.test". It refuses connections until it listens.
boost::asio::ip::tcp::acceptor first_address() {
  boost::asio::ip::tcp::acceptor first(rondo::EventLoop::current().executor(), boost::asio::ip::tcp::v4());
  first.bind({boost::asio::ip::address_v4::loopback(), 0});
  first_port = first.local_endpoint().port();
  return first;
}

}  // namespace

// These two take the place of the C library's in this program, so no test reaches a name server.
extern "C" int getaddrinfo(const char* name, const char* port, const addrinfo* /*hints*/, addrinfo** answers) {
  ++lookups;
  if (std::string_view(name) == "two.test") {
    *answers = new Answer(first_port, new Answer(std::stoi(port), nullptr));
    return 0;
  }
  if (std::string_view(name) == "stuck.test") {
    ++stuck_lookups;
    is_stuck.wait(true);
    --stuck_lookups;
  }
  return EAI_NONAME;
}

extern "C" void freeaddrinfo(addrinfo* answers) noexcept {
  while (answers) delete static_cast<Answer*>(std::exchange(answers, answers->ai_next));
}

BOOST_AUTO_TEST_SUITE(name_lookups)

BOOST_AUTO_TEST_CASE(connect_tries_each_address_of_a_name_and_names_the_host_that_refuses) {
  rondo::run([]() -> Task<> {
    const auto refusing = first_address();
    const auto listener = net::listen(0);
    const net::Socket client = co_await net::connect("two.test", listener.port());
    BOOST_TEST(client.remote_endpoint() == listener.local_endpoint());
    const std::uint16_t port = refusing.local_endpoint().port();
    co_await fails_with(net::connect("two.test", port),
                        "cannot connect to two.test port " + std::to_string(port) + ": Connection refused");
    co_await fails_with(net::connect("missing.test", port), "cannot look up missing.test");
  });
}

BOOST_AUTO_TEST_CASE(connect_moves_on_from_an_address_that_is_silent) {
  rondo::run(test::simulated, []() -> Task<> {
    auto silent = first_address();
    silent.listen(0);  // Linux ignores every caller after the one that fills this backlog
    const net::Socket filler = co_await net::connect("127.0.0.1", silent.local_endpoint().port());
    silent.wait(boost::asio::socket_base::wait_read);
    const auto listener = net::listen(0);
    const net::Socket client = co_await net::connect("two.test", listener.port());
    BOOST_TEST(client.remote_endpoint() == listener.local_endpoint());
    BOOST_TEST(test::now_ms() == 1000);
  });
}

BOOST_AUTO_TEST_CASE(literals_and_impossible_names_are_not_looked_up) {
  const int before = lookups;
  rondo::run([]() -> Task<> {
    const auto endpoints = co_await net::lookup("::1", 80);
    BOOST_TEST(endpoints.at(0).address().is_v6());
    co_await fails_with(net::lookup("", 80), "1 to 255 bytes");
    co_await fails_with(net::lookup(std::string(256, 'a'), 80), "1 to 255 bytes");
    co_await fails_with(net::lookup(std::string("127.0.0.1") + '\0' + ".test", 80), "no NUL");
  });
  BOOST_TEST(lookups == before);
}

BOOST_AUTO_TEST_CASE(neither_an_abort_nor_teardown_waits_for_a_stuck_lookup) {
  const StuckServer server;
  rondo::run([]() -> Task<> {
    auto connecting = net::connect("stuck.test", 80);
    net::lookup("stuck.test", 80);
    co_await StuckServer::until_holding(2);
    connecting.abort();
    co_await fails_with(std::move(connecting), "AbortError");
    rondo::EventLoop::current().stop();
  });
  BOOST_TEST(stuck_lookups == 2);
}

BOOST_AUTO_TEST_CASE(stuck_lookups_hold_up_neither_other_names_nor_files) {
  const StuckServer server;
  rondo::run([]() -> Task<> {
    std::vector<Task<std::vector<boost::asio::ip::tcp::endpoint>>> stuck(15);
    for (auto& lookup : stuck) lookup = net::lookup("stuck.test", 80);
    co_await StuckServer::until_holding(15);
    const auto endpoints = co_await net::lookup("two.test", 80);
    BOOST_TEST(endpoints.size() == 2U);
    co_await test::gives(rondo::fs::read_file("/dev/null"), "");
    for (const auto& lookup : stuck) lookup.abort();
  });
}

BOOST_AUTO_TEST_SUITE_END()
