#include <rondo/browser.hpp>

#include "helpers.hpp"

using namespace test;

namespace {
constexpr rondo::LoopOptions browser{.profile = rondo::Profile::browser, .clock = rondo::ClockMode::simulated};

/// Logs the time of each of `frames` frames, and calls `work(number)` in each.
template <class Work>
void animate(Log& log, int frames, Work work) {
  rondo::request_animation_frame([&log, frames, work](const rondo::FrameInfo& frame) {
    log(now_ms());
    work(frame.rendered);
    if (frames > 1) animate(log, frames - 1, work);
  });
}
}  // namespace

BOOST_AUTO_TEST_SUITE(frames)

BOOST_AUTO_TEST_CASE(frames_come_at_sixty_hertz_and_the_render_hook_ends_each) {
  Log log;
  rondo::run(browser, [&] {
    rondo::on_render(log.later("render"));
    animate(log, 3, [&](auto) { rondo::queue_microtask(log.later("microtask")); });
  });
  expect(log.text, "16 microtask render 33 microtask render 49 microtask render");
}

BOOST_AUTO_TEST_CASE(frames_missed_in_a_long_task_are_dropped_and_counted) {
  Log log;
  rondo::run(browser, [&]() -> Task<> {
    rondo::set_frame_rate(100);
    animate(log, 5, [](std::uint64_t number) { rondo::advance_clock(number == 1 ? 35ms : 0ms); });
    rondo::set_timeout([] { rondo::advance_clock(20ms); }, 55ms);
    co_await rondo::delay(1s);
    expect(rondo::last_frame().rendered, 5U);
    expect(rondo::last_frame().dropped, 3U);
  });
  expect(log.text, "10 45 50 75 80");
}

BOOST_AUTO_TEST_CASE(an_idle_loop_does_not_wake_for_frames_and_counts_none_as_dropped) {
  Log log;
  rondo::EventLoop loop(browser);
  loop.run([&] {
    rondo::set_frame_rate(100);
    rondo::on_render([&](const rondo::FrameInfo& frame) { log(static_cast<long long>(frame.dropped)); });
    rondo::cancel_animation_frame(rondo::request_animation_frame(log.later("cancelled")));
  });
  expect(loop.run(now_ms), 0);
  loop.run([&] { rondo::set_timeout([&] { animate(log, 1, [](auto) {}); }, 1005ms); });
  expect(log.text, "1010 0");
}

BOOST_AUTO_TEST_CASE(a_due_frame_comes_between_two_queued_tasks) {
  Log log;
  rondo::run(browser, [&] {
    rondo::request_animation_frame(log.later("frame"));
    rondo::set_timeout([&] { log("long"), rondo::advance_clock(20ms); });
    rondo::set_timeout(log.later("next"));
  });
  expect(log.text, "long frame next");
}

BOOST_AUTO_TEST_CASE(frames_work_in_node_and_teardown_frees_their_callbacks) {
  Log log;
  rondo::run([&] {
    expect_in(error_from([] { rondo::set_frame_rate(0); }), "from 0.001 to 1000");
    rondo::request_animation_frame([&] {
      rondo::request_animation_frame([witness = Witness(log, "freed")] { BOOST_ERROR("ran"); });
      rondo::EventLoop::current().stop();
    });
  });
  expect(log.text, "freed");
}

BOOST_AUTO_TEST_CASE(a_stop_ends_a_frame_and_teardown_drops_its_callbacks_before_any_coroutine) {
  Log log;
  rondo::run(simulated, [&]() -> Task<> {
    const Witness local(log, "local");
    rondo::request_animation_frame([] { rondo::EventLoop::current().stop(); });
    rondo::request_animation_frame([&log, witness = Witness(log, "callback")] { log("ran"); });
    co_await rondo::delay(1h);
  });
  expect(log.text, "callback local");
}

BOOST_AUTO_TEST_CASE(a_new_rate_applies_to_a_frame_that_was_requested_before) {
  Log log;
  rondo::run(simulated, [&] {
    rondo::set_frame_rate(0.01);
    rondo::request_animation_frame([&] { log(now_ms()); });
    rondo::set_frame_rate(100);
  });
  expect(log.text, "10");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(mutation_observer)

RONDO_TEST_CASE(changes_come_in_one_batch_with_their_old_values) {
  Log log;
  rondo::Observable<int> number(1);
  rondo::Observable<std::string> text("a");
  rondo::MutationObserver observer([&](const rondo::MutationRecords& records) {
    for (const auto& record : records) {
      if (record.is_for(number)) log(*record.old_value(number));
      if (record.is_for(text)) log(record.old_value(text) ? *record.old_value(text) : "updated");
    }
    log("|");
  });
  observer.observe(number);
  observer.observe(number);
  observer.observe(text);
  number.set(2);
  text.set("b");
  text.update([](std::string& value) { value += "c"; });
  number.set(3);
  co_await rondo::next_microtask();
  expect(log.text, "1 a updated 2 |");
  expect(text.get(), "bc");
}

RONDO_TEST_CASE(records_that_were_taken_or_disconnected_are_not_delivered) {
  Log log;
  rondo::Observable<int> number;
  std::optional<rondo::MutationObserver> second;
  rondo::MutationObserver first([&](const auto&) { log("first"), second.reset(); });
  second.emplace([&](const auto&) { log("second"); });
  first.observe(number);
  second->observe(number);
  number.set(1);
  co_await rondo::next_microtask();
  number.set(2);
  expect(first.take_records().size(), 1U);
  first.disconnect();
  number.set(3);
  co_await rondo::delay(1ms);
  expect(log.text, "first");
}

BOOST_AUTO_TEST_CASE(an_observer_that_throws_is_reported_and_the_others_still_run) {
  Log log;
  rondo::run([&]() -> Task<> {
    rondo::on_uncaught_exception([&](const std::exception_ptr& error) { log(describe(error)); });
    rondo::Observable<int> number;
    rondo::MutationObserver first([](const auto&) { throw 1; });
    rondo::MutationObserver second([&](const auto&) { log("second"); });
    first.observe(number);
    second.observe(number);
    number.set(1);
    co_await rondo::delay(1ms);
  });
  expect(log.text, "second int");
}

BOOST_AUTO_TEST_SUITE_END()
