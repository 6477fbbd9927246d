#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(task_scope)

class Service {
 public:
  explicit Service(Log& log) : log_(log), state_(log, "state") {}

  void start(const char* name) { scope.spawn(&Service::pump, this, name); }

  rondo::Channel<int> jobs{4};

 private:
  Task<> pump(const char* name) {
    const Witness local(log_, name);
    while (const auto job = co_await jobs.receive()) log_(*job);
  }

  Log& log_;
  Witness state_;

 public:
  rondo::TaskScope scope;
};

RONDO_TEST_CASE(the_destructor_lets_go_youngest_first_before_the_other_members) {
  Log log;
  auto service = std::make_unique<Service>(log);
  service->start("older");
  service->start("younger");
  expect(service->scope.size(), 2U);
  BOOST_TEST(service->jobs.try_send(1));
  service.reset();
  expect(log.text, "younger older state");
  co_return;
}

BOOST_AUTO_TEST_CASE(it_may_go_between_runs_at_teardown_or_after_the_loop) {
  for (int when = 0; when < 3; ++when) {
    Log log;
    auto service = std::make_shared<Service>(log);
    {
      rondo::EventLoop loop(simulated);
      loop.run([&] {
        service->start("pump");
        if (when == 1) rondo::set_timeout([owner = std::move(service)] {}, 1h).unref();
      });
      if (when == 0) service.reset();
    }
    service.reset();
    expect(log.text, "pump state");
  }
}

RONDO_TEST_CASE(stop_joins_slow_clean_up_and_what_is_added_meanwhile_and_then_the_scope_works_again) {
  Log log;
  rondo::TaskScope scope;
  co_await scope.stop();
  scope.add(clean_up_slowly(log, "first", 5ms).finally([&] { scope.add(clean_up_slowly(log, "added", 5ms)); }));
  co_await rondo::all(scope.stop(), scope.stop());
  expect(log.text, "first added");
  expect(now_ms(), 10);
  expect(scope.size(), 0U);
  scope.spawn([&]() -> Task<> { log(co_await after(1ms, 7)); });
  co_await rondo::delay(2ms);
  expect(log.text, "first added 7");
  expect(scope.size(), 0U);
}

RONDO_TEST_CASE(stop_joins_even_for_a_caller_that_is_aborted) {
  Log log;
  const auto owner = [&]() -> Task<> {
    const Witness state(log, "state");
    rondo::TaskScope scope;
    scope.add(clean_up_slowly(log, "flushed", 5ms));
    co_await scope.stop();
  };
  co_await rondo::with_timeout(owner(), 2ms);
  expect(log.text, "flushed state");
}

RONDO_TEST_CASE(a_failure_is_reported_at_once_with_its_async_locals_and_the_rest_go_on) {
  Log log;
  const rondo::AsyncLocal<int> local;
  rondo::on_unhandled_rejection([&](const rondo::ErrorReport& report) {
    log(describe(report.error));
    log(now_ms());
    log(*local.get());
  });
  rondo::TaskScope scope;
  scope.add(local.run(5, [] { return fail_after(2ms, "no"); }));
  scope.add(after(4ms, 0).then(log.later("went on")));
  co_await rondo::delay(9ms);
  expect(log.text, "std::runtime_error: no 2 5 went on");
  local.run(6, [] { rondo::TaskScope().add(Task<>::reject(1)); });
  expect(log.text, "std::runtime_error: no 2 5 went on int 9 6");
}

RONDO_TEST_CASE(a_task_may_destroy_or_stop_its_own_scope) {
  Log log;
  auto scope = std::make_unique<rondo::TaskScope>();
  scope->add(wait_for_abort(log, "sibling"));
  scope->spawn([&]() -> Task<> {
    const Witness local(log, "stopper");
    co_await rondo::delay(1ms);
    co_await scope->stop();
  });
  co_await rondo::delay(2ms);
  expect(scope->size(), 0U);
  scope->spawn([&]() -> Task<> {
    const Witness local(log, "destroyer");
    scope.reset();
    co_await rondo::never();
  });
  expect(log.text, "sibling stopper destroyer");
}

RONDO_TEST_CASE(an_abort_handle_reaches_a_task_that_was_given_away) {
  Log log;
  auto task = wait_for_abort(log, "aborted");
  const rondo::AbortHandle handle(task);
  auto limited = rondo::with_timeout(std::move(task), 1h);
  BOOST_TEST((handle.is_pending() && !handle.is_aborted()));
  handle.abort();
  expect(co_await outcome(limited), aborted);
  BOOST_TEST((!handle.is_pending() && handle.is_aborted()));
  rondo::AbortHandle().abort();
  rondo::TaskScope scope;
  expect_in(error_from([&] { scope.add(Task<>()); }), "empty Task");
  expect_in(error_from([&] { scope.add(std::move(limited)); }), "already been awaited");
  expect(scope.size(), 0U);
}

BOOST_AUTO_TEST_SUITE_END()
