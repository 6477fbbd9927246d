#include <boost/asio/ip/tcp.hpp>
#include <rondo/testing.hpp>

#include "helpers.hpp"

namespace {

namespace testing = rondo::testing;
using test::contains;

template <class Script>
std::string verdict_on(Script script, rondo::LoopOptions options = {},
                       std::chrono::milliseconds limit = testing::default_time_limit) {
  return test::error_from([&] { testing::run(options, script, limit); });
}

constexpr int line_of_forever = __LINE__ + 1;
Task<> forever() { co_await Promise<>::with_resolvers().promise; }

Task<> nap() { co_await rondo::delay(1h); }

std::string place_of_forever() { return "testing_test.cpp:" + std::to_string(line_of_forever); }

}  // namespace

struct Fixture {
  int answer = 42;
};

BOOST_AUTO_TEST_SUITE(test_support)

RONDO_TEST_CASE(a_test_case_runs_on_the_simulated_clock) {
  co_await nap();
  BOOST_TEST(test::now_ms() == 3'600'000);
}

BOOST_FIXTURE_TEST_SUITE(with_a_fixture, Fixture)
RONDO_TEST_CASE(a_test_case_sees_the_fixture_of_its_suite) {
  co_await nap();
  BOOST_TEST(answer == 42);
}
BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(run_gives_the_value_of_any_kind_of_script) {
  BOOST_TEST(testing::run([] { return 1; }) == 1);
  BOOST_TEST(testing::run([] { return Promise<int>::resolve(2); }) == 2);
  BOOST_TEST(*testing::run([] { return test::after(1h, std::make_unique<int>(3)); }) == 3);
}

BOOST_AUTO_TEST_CASE(options_choose_the_profile_but_not_the_clock) {
  testing::run({.profile = rondo::Profile::browser}, []() -> Task<> {
    co_await nap();
    BOOST_CHECK_THROW(rondo::next_tick([] {}), rondo::UsageError);
  });
}

BOOST_AUTO_TEST_CASE(the_error_of_the_script_comes_out_unchanged) {
  BOOST_TEST(verdict_on([] { return test::fail_after(1s, "own"); }) == "std::runtime_error: own");
  BOOST_TEST(verdict_on([] { throw std::range_error("at once"); }) == "std::range_error: at once");
}

BOOST_AUTO_TEST_CASE(a_stalled_test_fails_and_says_where_it_waits) {
  const std::string verdict = verdict_on(forever);
  BOOST_TEST(contains(verdict, "TestFailure: the test stalled"));
  BOOST_TEST(contains(verdict, place_of_forever()));
}

BOOST_AUTO_TEST_CASE(a_task_that_outlives_the_script_fails_the_test_before_it_can_resume) {
  bool has_resumed = false;
  const std::string verdict = verdict_on([&]() -> Task<> {
    rondo::spawn([&]() -> Task<> {
      co_await rondo::delay(1ms);
      has_resumed = true;
    });
    co_return;
  });
  BOOST_TEST(contains(verdict, "left a task alive\nLive tasks:\ntask waits at "));
  BOOST_TEST(!has_resumed);
}

BOOST_AUTO_TEST_CASE(a_plain_script_fails_only_for_tasks_that_outlive_the_loop) {
  BOOST_TEST(verdict_on([] { nap(); }) == "none");
  BOOST_TEST(contains(verdict_on([] { forever(); }), place_of_forever()));
}

RONDO_TEST_CASE(a_task_that_was_aborted_is_given_time_to_end) {
  nap().abort();
  co_return;
}

BOOST_AUTO_TEST_CASE(a_dropped_rejection_fails_the_test_in_every_profile) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::node10, rondo::Profile::browser}) {
    const auto script = []() -> Task<int> {
      test::fail_after(1s, "dropped");
      co_await nap();
      co_return 1;
    };
    const std::string verdict = verdict_on(script, {.profile = profile});
    BOOST_TEST(contains(verdict, "left an error unhandled: std::runtime_error: dropped"));
    BOOST_TEST(contains(verdict, "Live tasks:"));
  }
}

RONDO_TEST_CASE(a_rejection_that_the_test_hooks_is_not_a_failure) {
  int count = 0;
  rondo::on_unhandled_rejection([&](const std::exception_ptr&) { ++count; });
  test::fail_after(1s, "expected");
  co_await nap();
  BOOST_TEST(count == 1);
}

BOOST_AUTO_TEST_CASE(a_stall_behind_an_interval_ends_at_the_time_limit) {
  const auto script = [] {
    rondo::set_interval([] {}, 1s);
    return forever();
  };
  const std::string verdict = verdict_on(script, {}, 20ms);
  BOOST_TEST(contains(verdict, "still running after 20 ms"));
  BOOST_TEST(contains(verdict, place_of_forever()));
}

BOOST_AUTO_TEST_CASE(a_stall_on_a_socket_ends_at_the_time_limit) {
  const auto script = []() -> Task<> {
    namespace ip = boost::asio::ip;
    ip::tcp::acceptor acceptor(rondo::EventLoop::current().executor(), {ip::address_v4::loopback(), 0});
    co_await acceptor.async_accept(rondo::use_task);
  };
  BOOST_TEST(contains(verdict_on(script, {}, 20ms), "still running after 20 ms"));
}

BOOST_AUTO_TEST_SUITE_END()
