#include "helpers.hpp"

using namespace test;

namespace {
auto thrower(const char* message) {
  return [message] { throw std::runtime_error(message); };
}

/// What is printed for an error that began at `line` of this file.
std::string printed_for(const std::string& error, int line) {
  return "rondo: unhandled error: " + error + "\n    from " __FILE__ ":" + std::to_string(line) + '\n';
}
}  // namespace

BOOST_AUTO_TEST_SUITE(unhandled_errors)

/// Puts a callback that throws ahead of a good one in every queue.
void fill_queues(Log& log) {
  rondo::next_tick(thrower("tick"));
  rondo::next_tick(log.later("tick"));
  rondo::queue_microtask(thrower("microtask"));
  rondo::queue_microtask(log.later("microtask"));
  rondo::set_immediate(thrower("immediate"));
  rondo::set_immediate(log.later("immediate"));
  rondo::set_timeout(thrower("timeout"), 5ms);
  rondo::set_timeout(log.later("timeout"), 5ms);
}

BOOST_AUTO_TEST_CASE(a_throwing_callback_leaves_the_queues_whole_for_the_next_run) {
  Log log;
  rondo::EventLoop loop(simulated);
  std::string error = error_from([&] { loop.run([&] { fill_queues(log); }); });
  for (; error != "none"; error = error_from([&] { loop.run(); })) log("!");
  expect(log.text, "! tick ! microtask ! immediate ! timeout");
}

BOOST_AUTO_TEST_CASE(the_hook_receives_what_callbacks_throw_and_the_loop_goes_on) {
  Log log;
  rondo::run(simulated, [&] {
    rondo::on_uncaught_exception([&](const std::exception_ptr&) { log("!"); });
    fill_queues(log);
    Promise<>::reject(1);
  });
  expect(log.text, "! tick ! microtask ! ! immediate ! timeout");
}

BOOST_AUTO_TEST_CASE(an_interval_survives_its_own_exception) {
  int errors = 0;
  rondo::run(simulated, [&] {
    const auto interval = rondo::set_interval(thrower("each"), 1ms);
    rondo::on_uncaught_exception([&errors, interval](const std::exception_ptr&) {
      if (++errors == 3) rondo::clear_interval(interval);
    });
  });
  expect(errors, 3);
}

BOOST_AUTO_TEST_CASE(what_a_hook_throws_leaves_run) {
  const auto script = [] {
    rondo::on_unhandled_rejection([](const std::exception_ptr&) { throw std::runtime_error("first hook"); });
    rondo::on_uncaught_exception([](const rondo::ErrorReport& report) {
      rondo::on_uncaught_exception(nullptr);
      throw std::logic_error(describe(report.error));
    });
    Promise<>::reject(1);
  };
  expect(error_from([&] { rondo::run(script); }), "std::logic_error: std::runtime_error: first hook");
}

BOOST_AUTO_TEST_CASE(run_throws_the_first_unhandled_rejection_and_teardown_prints_the_rest) {
  constexpr int line = __LINE__;
  const auto script = [] {
    Promise<>::reject(std::runtime_error("first"));
    Promise<>::reject(std::runtime_error("second"));
  };
  const auto printed =
      stderr_of([&] { expect(error_from([&] { rondo::run(script); }), "std::runtime_error: first"); });
  expect(printed, printed_for("std::runtime_error: first", line + 2) +
                      printed_for("std::runtime_error: second", line + 3));
}

BOOST_AUTO_TEST_CASE(a_browser_loop_prints_errors_and_goes_on) {
  constexpr int line = __LINE__;
  Log log;
  const auto printed = stderr_of([&] {
    rondo::run({.profile = rondo::Profile::browser}, [&] {
      rondo::set_timeout(thrower("thrown"));
      Promise<>::reject(std::string("rejected"));
      rondo::set_timeout(log.later("alive"), 1ms);
    });
  });
  expect(printed,
         printed_for("std::runtime_error: thrown", line + 4) + printed_for("std::string: rejected", line + 5));
  expect(log.text, "alive");
}

BOOST_AUTO_TEST_CASE(a_tasks_failure_counts_from_when_its_handle_is_dropped) {
  Log log;
  rondo::run(simulated, [&]() -> Task<> {
    rondo::on_unhandled_rejection([&](const std::exception_ptr&) { log(now_ms()); });
    auto held = fail_after(1ms, "held");
    auto awaited = fail_after(1ms, "awaited");
    fail_after(2ms, "dropped");
    co_await rondo::delay(10ms);
    co_await awaited.settled();
  });
  expect(log.text, "2 10");
}

BOOST_AUTO_TEST_CASE(a_failed_task_that_is_dropped_after_its_loop_is_printed) {
  Task<> kept;
  rondo::run(simulated, [&] { kept = fail_after(1ms, "kept"); });
  expect_in(stderr_of([&] { kept = {}; }), "std::runtime_error: kept");
}

BOOST_AUTO_TEST_CASE(a_browser_loop_that_stops_before_its_report_task_prints_the_rejection_at_teardown) {
  constexpr int line = __LINE__;
  const auto printed = stderr_of([] {
    rondo::run({.profile = rondo::Profile::browser}, [] {
      Promise<>::reject(std::runtime_error("late"));
      rondo::EventLoop::current().stop();
    });
  });
  expect(printed, printed_for("std::runtime_error: late", line + 3));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(misuse)

BOOST_AUTO_TEST_CASE(everything_that_needs_a_loop_says_so) {
  const auto nothing = [] {};
  expect(error_from([&] { rondo::set_timeout(nothing); }),
         "rondo::UsageError: rondo: set_timeout() needs a running loop; call it inside rondo::run() or "
         "loop.post()");
  Promise<> stale;
  rondo::run([&] { stale = Promise<>::resolve(); });
  const std::vector<std::function<void()>> calls{[&] { rondo::set_immediate(nothing); },
                                                 [&] { rondo::next_tick(nothing); },
                                                 [&] { rondo::queue_microtask(nothing); },
                                                 [] { static_cast<void>(rondo::delay(1ms)); },
                                                 [] { rondo::now(); },
                                                 [] { after(1ms, 1); },
                                                 [] { Promise<>::resolve(); },
                                                 [] { rondo::all(); },
                                                 [] { rondo::EventLoop::current(); },
                                                 [&] { stale.then(nothing); }};
  for (const auto& call : calls) expect_in(error_from(call), "needs a running loop");
}

BOOST_AUTO_TEST_CASE(a_handle_of_another_loop_is_refused_and_stays_usable_at_home) {
  rondo::EventLoop home(simulated);
  rondo::WithResolvers<Promise<int>> pending;
  Promise<int> ready;
  rondo::Timer timer;
  home.run([&] {
    pending = Promise<int>::with_resolvers();
    ready = Promise<int>::resolve(1);
    timer = rondo::set_timeout([] {}, 1h).unref();
  });
  rondo::run([&]() -> Task<> {
    expect_in(error_from([&] { pending.resolve(1); }), "another loop");
    expect_in(error_from([&] { pending.promise.then([] {}); }), "another loop");
    expect_in(error_from([&] { rondo::clear_timeout(timer); }), "another loop");
    auto awaiting = rondo::spawn([&]() -> Task<> {
      co_await rondo::next_microtask();
      co_await ready;
    });
    expect_in(co_await outcome(awaiting), "co_await was used on a Task or Promise of another loop");
  });
  expect(home.run([&] { return pending.resolve(2), pending.promise; }), 2);
}

RONDO_TEST_CASE(an_empty_or_spent_handle_is_refused) {
  const auto await = [](Task<int>& task) -> Task<int> {
    co_await rondo::next_microtask();
    co_return co_await task;
  };
  auto task = Task<int>::resolve(1);
  auto moved = std::move(task);
  expect_in(co_await outcome(await(task)), "moved from");  // NOLINT(*-use-after-move)
  expect_in(error_from([&] { task.abort(); }), "moved from");
  expect(co_await await(moved), 1);
  expect_in(co_await outcome(await(moved)), "already been awaited");
  expect_in(error_from([&] { moved.share(); }), "already been awaited");
  expect_in(error_from([] { rondo::Timer().refresh(); }), "empty Timer");
  expect_in(error_from([] { Promise<>::reject(std::exception_ptr()); }), "exception_ptr is null");
  task = await(task);
  co_await rondo::delay(1ms);
  expect_in(co_await outcome(task), "cannot await its own");
}

RONDO_TEST_CASE(run_cannot_be_nested) {
  expect_in(error_from([] { rondo::run([] {}); }), "cannot be called inside a running loop");
  expect_in(error_from([] { rondo::EventLoop::current().run(); }), "cannot be called inside a running loop");
  co_return;
}

BOOST_AUTO_TEST_CASE(a_script_that_can_never_finish_says_where_it_waits) {
  const int line = __LINE__ + 1;
  const auto script = []() -> Task<> { co_await Promise<>::with_resolvers().promise; };
  const std::string error = error_from([&] { rondo::run(script); });
  expect_in(error, "the script can never finish");
  expect_in(error, "errors_test.cpp:" + std::to_string(line));
}

BOOST_AUTO_TEST_CASE(the_browser_profile_has_no_node_queues) {
  rondo::run({.profile = rondo::Profile::browser}, [] {
    expect_in(error_from([] { rondo::next_tick([] {}); }), "next_tick() does not exist in the browser profile");
    expect_in(error_from([] { rondo::set_immediate([] {}); }), "set_immediate() does not exist in the browser");
  });
}

// Without -Werror, this compiles.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type"
Task<std::string> forgetful(bool returns) {
  co_await rondo::next_microtask();
  if (returns) co_return "value";
}  // NOLINT(clang-diagnostic-return-type)
#pragma GCC diagnostic pop

RONDO_TEST_CASE(a_coroutine_that_ends_without_its_value_fails) {
  expect(co_await outcome(forgetful(true)), "value");
  expect_in(co_await outcome(forgetful(false)), "without co_return");
}

BOOST_AUTO_TEST_SUITE_END()
