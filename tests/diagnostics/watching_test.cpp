#include <latch>
// The Explainer, the HealthMonitor and the Watchdog.
#include <fstream>
#include <rondo/browser.hpp>
#include <rondo/testing.hpp>
#include <rondo/trace.hpp>
#include <sstream>

#include "helpers.hpp"
#include "places.hpp"

namespace {

using rondo::EventLoop, rondo::Stall;
using test::at, test::contains, test::nothing, test::places;

template <class Script>
std::string explanation_of(Script script, rondo::Profile profile = rondo::Profile::node) {
  std::ostringstream out;
  EventLoop loop({.profile = profile, .clock = rondo::ClockMode::simulated});
  const rondo::Explainer explainer(loop, out);
  loop.run(script);
  return places.in(out.str());
}

/// Collects the stalls of one kind that were scheduled further down the test. A busy machine may cause others.
class Culprit {
 public:
  explicit Culprit(Stall::Kind kind, std::source_location where = std::source_location::current())
      : kind_(kind), after_line_(where.line()) {}

  auto listener() {
    return [this](const Stall& stall) {
      if (stall.kind != kind_ || stall.where.line() <= after_line_) return;
      if (++count == 1) description = stall.description;
    };
  }

  std::atomic<int> count = 0;
  std::string description;

 private:
  Stall::Kind kind_;
  unsigned after_line_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(explainer)

BOOST_AUTO_TEST_CASE(each_callback_is_shown_with_its_phase_its_queue_its_place_and_what_then_waits) {
  const std::string text = explanation_of([] {
    rondo::set_timeout([] { rondo::queue_microtask(at("late", nothing)); }, at("late", 5ms));
    rondo::set_immediate(at("immediate", nothing));
    Promise<>::resolve().then(at("then", nothing));
    rondo::next_tick(at("tick", nothing));
  });
  BOOST_TEST(text == R"([1] script phase: script
    | next_tick: callback at <tick>
    | microtask: promise handler at <then>
    | timer: timeout at <late> (in 5 ms)
    | immediate: immediate at <immediate>
[2] script phase, next_tick queue: callback at <tick>
    | microtask: promise handler at <then>
    | timer: timeout at <late> (in 5 ms)
    | immediate: immediate at <immediate>
[3] script phase, microtask queue: promise handler at <then>
    | timer: timeout at <late> (in 5 ms)
    | immediate: immediate at <immediate>
[4] immediates phase, immediate queue: immediate at <immediate>
    | timer: timeout at <late> (in 5 ms)
[5] timers phase, timer queue: timeout at <late>
    | microtask: callback at <late>
[6] timers phase, microtask queue: callback at <late>
    | all queues are empty
)");
}

BOOST_AUTO_TEST_CASE(an_await_that_could_have_gone_straight_on_is_shown_too) {
  const std::string text = explanation_of([] {
    []() -> Task<> {
      co_await at("first", rondo::delay(1s));
      co_await at("second", Promise<>::resolve());
    }();
  });
  BOOST_TEST(contains(text, "[2] timers phase, timer queue: delay at <first>\n"));
  BOOST_TEST(contains(text, "[4] timers phase, microtask queue: co_await at <second>\n"));
}

BOOST_AUTO_TEST_CASE(the_rest_of_a_batch_of_immediates_is_still_listed) {
  const std::string text = explanation_of([] {
    rondo::set_immediate([] { rondo::set_immediate(at("third", nothing)); });
    rondo::set_immediate(at("second", nothing));
  });
  BOOST_TEST(contains(text, "| immediate: immediate at <second>, immediate at <third>\n[3]"));
}

BOOST_AUTO_TEST_CASE(asio_handlers_browser_tasks_and_frames_have_phases_of_their_own) {
  const auto script = [] {
    EventLoop::current().post(nothing);
    rondo::set_timeout(at("timeout", nothing));
    rondo::request_animation_frame(at("frame", nothing));
    rondo::on_render(nothing);
  };
  const std::string text = explanation_of(script, rondo::Profile::browser);
  BOOST_TEST(contains(text, "poll phase: Asio handler\n"));
  BOOST_TEST(contains(text, "task phase, task queue: timeout at <timeout>\n"));
  BOOST_TEST(contains(text, "render phase, frame queue: callback at <frame>\n"));
  BOOST_TEST(contains(text, "render phase, frame queue: render hook\n"));
}

BOOST_AUTO_TEST_CASE(only_the_earliest_of_many_timers_are_listed) {
  const std::string text = explanation_of([] {
    for (int i = 300; i > 0; --i) rondo::set_timeout(nothing, at("t", i * 1s));
    EventLoop::current().stop();
  });
  std::string expected = "| timer: ";
  for (int i = 1; i <= 6; ++i) expected += "timeout at <t> (in " + std::to_string(i) + "000 ms), ";
  BOOST_TEST(contains(text, expected + "and more\n"));
}

BOOST_AUTO_TEST_CASE(a_waiting_job_keeps_its_place_however_many_others_come_and_go) {
  const std::string text = explanation_of([] {
    const auto [promise, resolve, reject] = Promise<>::with_resolvers();
    promise.then(at("then", nothing));
    rondo::set_timeout(resolve, at("timeout", 1s));
    std::vector<rondo::Timer> cleared(20'000);
    for (rondo::Timer& timer : cleared) rondo::clear_timeout(timer = rondo::set_timeout(nothing));
  });
  BOOST_TEST(contains(text, "[2] timers phase, timer queue: timeout at <timeout>\n"));
  BOOST_TEST(contains(text, "[3] timers phase, microtask queue: promise handler at <then>\n"));
}

RONDO_TEST_CASE(diagnostics_may_come_and_go_in_the_middle_of_a_callback) {
  std::ostringstream first;
  std::ostringstream second;
  auto explainer = std::make_unique<rondo::Explainer>(EventLoop::current(), first);
  co_await rondo::next_microtask();
  explainer.reset();
  explainer = std::make_unique<rondo::Explainer>(EventLoop::current(), second);
  co_await at("later", rondo::next_microtask());
  BOOST_TEST(std::ranges::count(first.str(), '\n') == 1);
  BOOST_TEST(places.in(second.str()) == "[1] current phase, microtask queue: co_await at <later>\n");
}

BOOST_AUTO_TEST_CASE(a_stream_that_throws_switches_off_the_explainer_and_nothing_else) {
  std::ofstream unopened;
  unopened.exceptions(std::ios::badbit);
  EventLoop loop;
  const rondo::Explainer explainer(loop, unopened);
  const rondo::HealthMonitor monitor(loop);
  BOOST_TEST(contains(test::stderr_of([&] { loop.run([] { rondo::next_tick(nothing); }); }), "switched off"));
  BOOST_TEST(monitor.read().callbacks == 2U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(health)

BOOST_AUTO_TEST_CASE(a_long_task_shows_as_lag_hold_and_utilization) {
  EventLoop loop(test::simulated);
  rondo::HealthMonitor monitor(loop);
  loop.run([] {
    for (int i = 2; i <= 10; ++i) rondo::set_timeout(nothing, i * 100ms);
    const auto long_task = [] {
      rondo::advance_clock(100ms);
      rondo::queue_microtask([] { rondo::advance_clock(50ms); });
    };
    rondo::set_timeout(long_task, 100ms);
  });
  const rondo::Health health = monitor.read_and_reset();
  BOOST_TEST(health.period == 1000);
  BOOST_TEST(health.utilization == 0.15);
  BOOST_TEST(health.callbacks == 12U);
  BOOST_TEST(health.lag.samples == 10U);
  BOOST_TEST(health.lag.p90 == 0);
  BOOST_TEST(health.lag.p99 == 50);
  BOOST_TEST(health.hold.samples == 11U);
  BOOST_TEST(health.hold.max == 150);

  const rondo::Health next = monitor.read();
  BOOST_TEST((next.period == 0 && next.utilization == 0 && next.lag.samples == 0 && next.lag.max == 0));
}

RONDO_TEST_CASE(a_callback_that_spans_two_periods_is_shared_between_them) {
  rondo::HealthMonitor monitor(EventLoop::current());
  co_await rondo::delay(30ms);
  rondo::advance_clock(10ms);
  BOOST_TEST(monitor.read_and_reset().utilization == 0.25);
  rondo::advance_clock(10ms);
  co_await rondo::delay(10ms);
  BOOST_TEST(monitor.read().utilization == 0.5);
}

RONDO_TEST_CASE(each_queue_is_counted) {
  const rondo::HealthMonitor monitor(EventLoop::current());
  Task<int> waiting = test::after(1s, 0);
  for (int i = 0; i < 2; ++i) rondo::next_tick(nothing);
  for (int i = 0; i < 3; ++i) rondo::queue_microtask(nothing);
  for (int i = 0; i < 4; ++i) rondo::set_immediate(nothing);
  const rondo::Health health = monitor.read();
  BOOST_TEST(health.queues.timers == 1U);
  BOOST_TEST(health.queues.next_ticks == 2U);
  BOOST_TEST(health.queues.microtasks == 3U);
  BOOST_TEST(health.queues.immediates == 4U);
  BOOST_TEST(health.suspended_coroutines == 1U);
  co_await waiting;
}

BOOST_AUTO_TEST_CASE(a_percentile_is_never_too_low_and_at_most_a_thirty_second_too_high) {
  for (std::int64_t value = 1; value < std::int64_t{1} << 62; value += (value / 7) + 1) {
    rondo::detail::Histogram histogram;
    histogram.add(std::chrono::nanoseconds(value));
    histogram.add(std::chrono::nanoseconds::max());
    const double ratio = histogram.summary().p50 / (static_cast<double>(value) / 1e6);
    BOOST_TEST((ratio >= 1 && ratio <= 1.032), value << " ns is off by a factor of " << ratio);
  }
}

BOOST_AUTO_TEST_CASE(a_monitor_can_be_read_from_another_thread_and_after_its_loop) {
  boost::asio::io_context io;
  auto loop = std::make_unique<EventLoop>(io.get_executor());
  const rondo::HealthMonitor monitor(*loop);
  loop->post([] { rondo::set_interval(nothing, 1ms); });
  std::jthread host([&] { io.run(); });
  while (monitor.read().lag.samples < 3) std::this_thread::yield();
  loop.reset();
  host.join();
  BOOST_TEST(monitor.read().lag.samples >= 3U);
  BOOST_TEST(monitor.read().period == monitor.read().period);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(watchdog)

BOOST_AUTO_TEST_CASE(a_callback_that_blocks_is_named_once_while_it_still_blocks) {
  Culprit culprit(Stall::Kind::blocked);
  {
    EventLoop loop;
    const rondo::Watchdog watchdog(loop, 5ms, culprit.listener());
    const auto blocks = [&] {
      while (culprit.count == 0) std::this_thread::sleep_for(1ms);
      std::this_thread::sleep_for(20ms);
    };
    loop.run([&] { rondo::set_timeout(at("culprit", blocks)); });
  }
  BOOST_TEST(culprit.count == 1);
  BOOST_TEST(contains(places.in(culprit.description), "ms by the timeout at <culprit>, in the timers phase"));
}

BOOST_AUTO_TEST_CASE(a_chain_that_starves_the_loop_is_named_once_while_it_still_runs) {
  for (const std::string queue : {"microtask", "next_tick"}) {
    Culprit culprit(Stall::Kind::starved);
    {
      EventLoop loop;
      const rondo::Watchdog watchdog(loop, 5ms, culprit.listener());
      int extra_links = 1000;
      std::function<void()> link = [&] {
        if (culprit.count != 0 && --extra_links == 0) return;
        queue == "microtask" ? rondo::queue_microtask(at("culprit", link)) : rondo::next_tick(link);
      };
      loop.run(link);
    }
    BOOST_TEST(culprit.count == 1);
    BOOST_TEST(contains(culprit.description, "ms by a " + queue + " chain of "));
    BOOST_TEST(contains(places.in(culprit.description), "the latest being the callback at <culprit>"));
  }
}

BOOST_AUTO_TEST_CASE(waiting_is_no_stall_and_neither_is_work_that_lets_the_loop_turn) {
  std::atomic<int> starved = 0;
  std::atomic<int> long_blocks = 0;
  {
    EventLoop loop;
    // A busy machine can hold up a callback, but it cannot have done so for longer than the callbacks took.
    const rondo::HealthMonitor monitor(loop);
    {
      const rondo::Watchdog watchdog(loop, 20ms, [&](const Stall& stall) {
        ++(stall.kind == Stall::Kind::starved ? starved : long_blocks);
      });
      loop.run([]() -> Task<> {
        co_await rondo::delay(60ms);
        for (int i = 0; i < 30; ++i) {
          co_await rondo::delay(1ms);
          rondo::advance_clock(1ms);
        }
      });
    }
    BOOST_TEST((starved + long_blocks == 0 || monitor.read().hold.max >= 20));
  }
}

BOOST_AUTO_TEST_CASE(without_a_listener_a_stall_is_printed) {
  const std::string printed = test::stderr_of([] {
    EventLoop loop;
    const rondo::Watchdog watchdog(loop, 1ms);
    loop.run([] { rondo::advance_clock(5ms); });
  });
  BOOST_TEST(printed.starts_with("rondo: the loop has been blocked for "));
  BOOST_TEST(printed.ends_with(" ms by the script, in the script phase\n"));
}

BOOST_AUTO_TEST_CASE(a_limit_of_zero_is_refused) {
  BOOST_TEST(contains(test::error_from([] { rondo::Watchdog(EventLoop(), 0ms); }), "at least 1 ms"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(two_loops_may_watch_each_other) {
  std::array<rondo::EventLoop, 2> loops;
  std::array<double, 2> periods{};
  std::latch both_are_inside(2);
  const auto watch = [&](std::size_t own) {
    loops.at(own).run([&] {
      both_are_inside.arrive_and_wait();
      const rondo::HealthMonitor monitor(loops.at(1 - own));
      periods.at(own) = monitor.read().period;
    });
  };
  std::jthread other(watch, 1);
  watch(0);
  other.join();
  BOOST_TEST((periods[0] > 0 && periods[1] > 0));
}
