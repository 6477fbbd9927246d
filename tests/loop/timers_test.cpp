#include <limits>
#include <random>

#include "helpers.hpp"

using namespace test;
using Milliseconds = std::chrono::duration<double, std::milli>;

BOOST_AUTO_TEST_SUITE(timers)

BOOST_AUTO_TEST_CASE(the_scripts_zero_timeout_precedes_its_immediate_on_the_real_clock) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::node10}) {
    for (int run = 0; run < 200; ++run) {
      Log log;
      rondo::run({.profile = profile}, [&] {
        rondo::set_immediate(log.later("immediate"));
        rondo::set_timeout(log.later("timeout"), 0ms);
      });
      BOOST_REQUIRE_EQUAL(log.text, "timeout immediate");
    }
  }
}

BOOST_AUTO_TEST_CASE(no_timer_fires_early_on_the_real_clock) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::browser}) {
    std::mt19937 random(7);
    int fired = 0;
    int early = 0;
    const auto set_one = [&] {
      const auto delay = std::chrono::microseconds(random() % 6000);
      const auto due = std::chrono::steady_clock::now() + delay;
      rondo::set_timeout([&, due] { ++fired, early += std::chrono::steady_clock::now() < due ? 1 : 0; }, delay);
    };
    rondo::run({.profile = profile}, [&]() -> Task<> {
      for (int round = 0; round < 20; ++round) {
        for (int i = 0; i < 500; ++i) set_one();
        co_await rondo::delay(1ms);
      }
    });
    expect(fired, 10'000);
    expect(early, 0);
  }
}

RONDO_TEST_CASE(odd_delays_neither_overflow_nor_fire_early) {
  Log log;
  const auto note = [&] { log(now_ms()); };
  rondo::set_timeout(note, -5s);
  rondo::set_timeout(note, std::chrono::hours::min());
  rondo::set_timeout(note, Milliseconds(std::numeric_limits<double>::quiet_NaN()));
  rondo::set_timeout(note, 1'000'001ns);
  rondo::set_timeout(note, 2.5ms);
  rondo::set_timeout(note, std::chrono::days(30));
  const std::array huge{rondo::set_timeout(note, std::chrono::hours::max()),
                        rondo::set_timeout(note, std::chrono::milliseconds::max()),
                        rondo::set_timeout(note, std::chrono::duration<std::uint64_t>::max()),
                        rondo::set_timeout(note, Milliseconds(std::numeric_limits<double>::infinity()))};
  co_await rondo::delay(std::chrono::years(60));
  expect(log.text, "1 1 1 2 3 2592000000");
  for (const auto& timer : huge) rondo::clear_timeout(timer);
}

RONDO_TEST_CASE(the_simulated_clock_stops_at_the_end_of_time) {
  for (int i = 0; i < 6; ++i) co_await rondo::delay(std::chrono::hours::max());
  BOOST_TEST((rondo::now() == rondo::TimePoint::max()));
}

BOOST_AUTO_TEST_CASE(a_huge_timer_does_not_disturb_others_on_the_real_clock) {
  Log log;
  rondo::run([&] {
    const auto huge = rondo::set_timeout(log.later("huge"), std::chrono::hours::max());
    rondo::set_immediate(
        [&log, huge] { rondo::delay(2ms).then([&log, huge] { log("short"), rondo::clear_timeout(huge); }); });
  });
  expect(log.text, "short");
}

BOOST_AUTO_TEST_CASE(an_unreferenced_timer_fires_but_does_not_hold_the_loop_on_the_real_clock) {
  Log log;
  rondo::EventLoop loop;
  for (int run = 0; run < 2; ++run) {
    loop.run([&] {
      rondo::set_timeout(log.later("never"), 1h).unref();
      const auto held = rondo::set_timeout(log.later("never"), 1h).unref().ref();
      expect(held.has_ref(), true);
      rondo::set_timeout([&log, held] { log("fired"), held.unref(); }, 2ms).unref();
    });
  }
  expect(log.text, "fired fired");
}

RONDO_TEST_CASE(clearing_frees_the_callback_at_once_even_if_that_owns_the_handle) {
  Log log;
  auto holder = std::make_shared<rondo::Timer>();
  rondo::Timer& timer = *holder;
  timer = rondo::set_interval([holder = std::move(holder), witness = Witness(log, "freed")] {}, 1ms);
  rondo::clear_interval(timer);
  rondo::clear_immediate(rondo::Timer());
  expect(log.text, "freed");
  co_return;
}

RONDO_TEST_CASE(distinct_durations_cleared_in_random_order_leave_the_rest_in_order) {
  std::mt19937 random(3);
  std::vector<int> durations(20'000);
  std::iota(durations.begin(), durations.end(), 1);
  std::shuffle(durations.begin(), durations.end(), random);
  std::vector<rondo::Timer> doomed;
  int next = 1;
  for (const int ms : durations) {
    const auto timer =
        rondo::set_timeout([&next, ms] { next += next == ms && now_ms() == ms ? 2 : 0; }, ms * 1ms);
    if (ms % 2 == 0) doomed.push_back(timer);
  }
  std::shuffle(doomed.begin(), doomed.end(), random);
  for (const auto& timer : doomed) rondo::clear_timeout(timer);
  co_await rondo::delay(1h);
  expect(next, 20'001);
}

BOOST_AUTO_TEST_CASE(endless_immediates_starve_neither_timers_nor_posted_work) {
  Log log;
  rondo::run([&]() -> Task<> {
    rondo::set_timeout([&] { rondo::EventLoop::current().post(log.later("posted")); }, 3ms);
    while (log.text.empty()) {
      const Promise<> turn([](auto resolve) { rondo::set_immediate(resolve); });
      co_await turn;
    }
  });
  expect(log.text, "posted");
}

BOOST_AUTO_TEST_SUITE_END()
