#include "helpers.hpp"

BOOST_AUTO_TEST_SUITE(reports)

using test::expect, test::expect_in;

const rondo::AsyncLocal<int> request;

[[noreturn]] void boom() { throw std::runtime_error("boom"); }

/// Calls `start` under a request, and checks that one error is reported, from the caller's line and with that.
template <class Start>
void expect_report(Start start, std::source_location where = std::source_location::current()) {
  test::Log log;
  rondo::run(test::simulated, [&] {
    rondo::on_uncaught_exception([&](const rondo::ErrorReport& report) {
      const std::string from = report.describe().substr(report.describe().find("from "));
      log(from.substr(0, from.find('\n')));
      log(request.get() ? *request.get() : 0);
    });
    request.run(7, [&] { start(); });
  });
  expect(log.text, std::string("from ") + where.file_name() + ':' + std::to_string(where.line()) + " 7", where);
}

Task<> failing() { return Task<>::reject(1); }
constexpr int line_of_failing = __LINE__ - 1;

BOOST_AUTO_TEST_CASE(each_has_its_place_and_the_async_locals_of_the_code_that_failed) {
  expect_report([]() -> Task<> { co_return boom(); });
  expect_report([]() -> Task<> { co_await rondo::fail(1); });
  expect_report([] { Promise<>::reject(1); });
  expect_report([] { Promise<>([](auto, auto reject) { reject(1); }); });
  expect_report([] { Promise<>([](auto) { boom(); }); });
  expect_report([] { Promise<>::resolve().then(boom).then([] {}); });
  expect_report([] { rondo::delay(1ms).finally(boom); });
  expect_report([] { rondo::any(Task<>::reject(1), failing()); });
  expect_report([] { rondo::queue_microtask(boom); });
  expect_report([] { rondo::next_tick(boom); });
  expect_report([] { rondo::set_timeout(boom); });
  expect_report([] { rondo::set_immediate(boom); });
  expect_report([] { rondo::EventLoop::current().post(boom); });
  expect_report([] { rondo::offload(boom); });
  expect_report([] { rondo::with_timeout(rondo::never(), 1ms); });
  expect_report([] { rondo::Channel<int>(0).send(1); });
  expect_report([] { rondo::with_thread_safe_resolver<>().resolver.reject(1); });
  expect_report([] { rondo::MessageChannel<int>().port1.on_close(boom); });
  expect_report([] { rondo::report_error(1); });
  expect_report([] { rondo::with_group([](rondo::TaskGroup&) { boom(); }); });
  expect_report([] { rondo::retry([]() -> Task<> { boom(); }); });
  expect_report([] { rondo::TaskScope().add(Task<>::reject(1)); });
  expect_report([] { rondo::map_concurrent(std::array{1}, 1, [](int) { return Task<>::reject(1); }); });
  expect_report([] { static_cast<void>(rondo::Watch<int>().subscribe().changed()); });
}

RONDO_TEST_CASE(offloaded_work_and_what_it_posts_see_the_async_locals_of_its_caller) {
  auto& loop = rondo::EventLoop::current();
  int posted = 0;
  const auto work = [&] {
    loop.post([&] { posted = *request.get(); });
    return *request.get();
  };
  auto working = request.run(7, [&] { return rondo::offload(work); });
  expect(co_await working, 7);
  expect(posted, 7);
  expect(co_await rondo::offload([] { return request.get() == nullptr; }), true);
}

RONDO_TEST_CASE(current_error_has_the_trail_of_the_exception_being_handled) {
  expect_in(test::error_from([] { rondo::current_error(); }), "call it in a catch block");
  try {
    co_await failing();
  } catch (...) {
    const rondo::ErrorReport report = rondo::current_error();
    expect(report.origin.line(), static_cast<unsigned>(line_of_failing));
    expect(report.awaits.at(0).line(), __LINE__ - 4U);
  }
}

BOOST_AUTO_TEST_CASE(report_error_goes_on_skips_an_abort_and_prints_from_inside_a_hook) {
  const std::string printed = test::stderr_of([] {
    rondo::run([] {
      rondo::report_error(rondo::AbortError());
      rondo::on_unhandled_rejection([](const rondo::ErrorReport& report) { rondo::report_error(report); });
      rondo::report_error(std::range_error("passed on"));
    });
  });
  BOOST_TEST(printed.starts_with("rondo: unhandled error: std::range_error: passed on\n    from "));
  expect(std::count(printed.begin(), printed.end(), '\n'), 2);
}

RONDO_TEST_CASE(a_self_await_names_its_own_line) {
  Task<> self;
  const auto body = [&]() -> Task<> {
    co_await rondo::next_microtask();
    co_await self;
  };
  const std::string place = "reports_test.cpp:" + std::to_string(__LINE__ - 2);
  self = body();
  co_await rondo::delay(1ms);
  expect_in(co_await test::outcome(self), place);
}

BOOST_AUTO_TEST_CASE(a_test_fails_for_a_failed_task_that_is_still_held_unless_it_was_handled_or_aborted) {
  Task<> held;
  const auto verdict_on = [&](auto script) {
    std::string verdict = test::error_from([&] { rondo::testing::run(script); });
    test::stderr_of([&] { held = {}; });
    return verdict;
  };
  expect_in(verdict_on([&] { held = test::fail_after(1ms, "held"); }), "still held: std::runtime_error: held");
  expect(verdict_on([&] { held = failing(), held.catch_([] {}); }), "none");
  expect(verdict_on([&] { held = rondo::never(), held.abort(); }), "none");
}

BOOST_AUTO_TEST_CASE(the_time_limit_ends_an_endless_chain_of_microtasks) {
  const auto spin = []() -> Task<> {
    for (;;) co_await rondo::next_microtask();
  };
  expect_in(test::error_from([&] { rondo::testing::run({}, spin, 20ms); }), "still running after 20 ms");
}

BOOST_AUTO_TEST_SUITE_END()
