#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(aborting)

Task<> await_in_turn(Log& log, Task<> inner) {
  const Witness local(log, "outer");
  co_await inner;
}

RONDO_TEST_CASE(abort_travels_down_awaits_and_chains) {
  Log log;
  auto task =
      await_in_turn(log, wait_for_abort(log, "inner").then(log.later("then"))).finally(log.later("finally"));
  task.abort();
  expect(co_await outcome(task), aborted);
  expect(log.text, "inner outer finally");
  expect(now_ms(), 0);
}

Task<int> await_shared(Promise<int> shared) { co_return co_await shared; }

BOOST_AUTO_TEST_CASE(a_shared_promise_is_only_no_longer_waited_for_in_every_profile) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::node10, rondo::Profile::browser}) {
    rondo::run({.profile = profile, .clock = rondo::ClockMode::simulated}, []() -> Task<> {
      auto shared = after(10ms, 1).share();
      for (int ticks = 0; ticks < 3; ++ticks) {
        auto waiting = await_shared(shared);
        auto adopting = Task<>::resolve().then([&] { return shared; });
        for (int i = 0; i < ticks; ++i) co_await rondo::next_microtask();
        waiting.abort();
        adopting.abort();
        expect(co_await outcome(waiting), aborted);
        expect(co_await outcome(adopting), aborted);
      }
      expect(now_ms(), 0);
      expect(co_await shared, 1);
    });
  }
}

Task<> log_each_await(Log& log, Task<int> first) {
  log(co_await first);
  try {
    co_await Task<>::resolve();
  } catch (const rondo::AbortError&) {
    log("sticky");
  }
  try {
    co_await clean_up_slowly(log, "operand", 3ms);
  } catch (const rondo::AbortError&) {
    log("sticky");
  }
  log(co_await rondo::shield(after(1ms, 2)));
  co_await rondo::next_microtask();
  log("not reached");
}

RONDO_TEST_CASE(the_await_in_progress_gets_its_real_outcome_and_every_later_one_throws) {
  Log log;
  auto operand = Task<int>::with_resolvers();
  auto task = log_each_await(log, std::move(operand.promise));
  operand.resolve(1);
  task.abort();
  expect(co_await outcome(task), aborted);
  expect(log.text, "1 sticky operand sticky 2");
}

Task<> swallow_standard_errors(int& rounds) {
  for (;; ++rounds) {
    try {
      co_await rondo::delay(1ms);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

RONDO_TEST_CASE(a_loop_that_catches_standard_exceptions_does_not_swallow_an_abort) {
  int rounds = 0;
  auto task = swallow_standard_errors(rounds);
  rondo::set_timeout([&] { task.abort(); }, 5ms);
  expect(co_await outcome(task), aborted);
  BOOST_TEST(rounds >= 4);
}

RONDO_TEST_CASE(a_task_can_abort_itself) {
  Log log;
  Task<> self;
  self = rondo::spawn([&]() -> Task<> {
    co_await rondo::next_microtask();
    self.abort();
    log("ran on");
    co_await Promise<>::resolve();
    log("not reached");
  });
  expect(co_await outcome(self), aborted);
  expect(log.text, "ran on");
}

RONDO_TEST_CASE(a_shield_keeps_an_abort_from_a_task_or_promise) {
  const auto guarded = [](auto operand) -> Task<int> { co_return co_await rondo::shield(std::move(operand)); };
  auto over_task = guarded(after(5ms, 1));
  auto over_promise = guarded(after(5ms, 2).share());
  over_task.abort();
  over_promise.abort();
  expect(co_await over_task, 1);
  expect(co_await over_promise, 2);
}

RONDO_TEST_CASE(an_abort_does_not_interrupt_the_clean_up_of_finally) {
  Log log;
  auto task = rondo::delay(1h).finally([&] { return rondo::delay(5ms).then(log.later("cleaned")); });
  task.abort();
  expect(co_await outcome(task), aborted);
  expect(log.text, "cleaned");
}

RONDO_TEST_CASE(a_dropped_task_runs_on_unless_an_exception_unwinds_its_owner) {
  Log log;
  rondo::delay(5ms).then(log.later("dropped"));
  try {
    const auto owned = wait_for_abort(log, "unwound");
    throw 1;
  } catch (int) {
    log("caught");
  }
  co_await rondo::delay(10ms);
  expect(log.text, "unwound caught dropped");
}

RONDO_TEST_CASE(a_task_that_a_destructor_starts_during_unwinding_runs_on) {
  struct Flusher {
    Log& log;
    ~Flusher() {
      after(1ms, 1).then(log.later("chain"));
      [](Log& to) -> Task<> { to(co_await after(2ms, 2)); }(log);
    }
  };
  Log log;
  error_from([&] {
    const Flusher flusher{log};
    throw 1;
  });
  co_await rondo::delay(5ms);
  expect(log.text, "chain 2");
}

RONDO_TEST_CASE(a_task_that_nothing_will_settle_can_be_aborted) {
  auto orphan = rondo::never<int>().then([](int value) { return value; });
  auto pending = Task<int>::with_resolvers();
  orphan.abort();
  pending.promise.abort();
  pending.resolve(1);
  expect(co_await outcome(orphan), aborted);
  expect(co_await outcome(pending.promise), aborted);
}

BOOST_AUTO_TEST_CASE(a_requested_abort_is_never_reported) {
  Log log;
  rondo::run(simulated, [&] {
    rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
    wait_for_abort(log, "dropped").abort();
    auto copied = rondo::delay(1h).catch_([](rondo::AbortError copy) { throw copy; });
    copied.abort();
    copied.share().then([] {});
  });
  expect(log.text, "dropped");
}

BOOST_AUTO_TEST_SUITE_END()
