#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(generator_endings)

using Numbers = rondo::AsyncGenerator<int>;

Numbers slow(rondo::Delay pause, int limit) {
  for (int i = 0; i < limit; ++i) {
    co_await rondo::delay(pause);
    co_yield i;
  }
  throw std::range_error("at the end");
}

Numbers rows(Log& log, rondo::Delay pause = {}) {
  std::exception_ptr error;
  try {
    for (int i = 0;; ++i) {
      co_yield i;
      co_await rondo::delay(pause);
    }
  } catch (...) {
    error = std::current_exception();
  }
  co_await rondo::shield(rondo::delay(5ms));
  log("closed");
  std::rethrow_exception(error);
}

RONDO_TEST_CASE(a_timeout_withdraws_one_request_and_the_next_gets_the_item_or_the_error) {
  for (const auto idle : {0ms, 20ms}) {
    auto numbers = slow(10ms, 2);
    for (const char* expected : {"0", "1", "std::range_error: at the end"}) {
      auto early = numbers.next();
      if (*expected != 's') {
        expect_in(co_await outcome(rondo::with_timeout(early, 2ms)), "TimeoutError");
      } else {
        co_await rondo::race(Task<>::resolve(), early);
      }
      co_await rondo::delay(idle);
      expect(co_await outcome(numbers.next()), expected);
    }
    expect(co_await outcome(numbers.next()), "nullopt");
  }
}

RONDO_TEST_CASE(an_item_that_loses_a_race_comes_before_later_ones_even_if_those_were_handed_out) {
  auto numbers = slow(0ms, 9);
  auto first = numbers.next();
  auto second = numbers.next();
  co_await rondo::delay(10ms);
  co_await rondo::race(Task<>::resolve(), first);
  expect(co_await outcome(second), "0");
  expect(co_await outcome(numbers.next()), "1");
  expect(co_await outcome(numbers.next()), "2");
}

RONDO_TEST_CASE(an_error_that_no_request_gets_is_reported_when_the_generator_goes) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  auto numbers = []() -> Numbers {
    co_await fail_after(5ms, "unheard");
    co_yield 1;
  }();
  co_await rondo::with_timeout(numbers.next(), 1ms).settled();
  co_await rondo::delay(10ms);
  expect(log.text, "");
  numbers = {};
  co_await rondo::delay(1ms);
  expect(log.text, "std::runtime_error: unheard");
}

RONDO_TEST_CASE(each_way_to_leave_a_loop_waits_for_the_clean_up) {
  Log log;
  co_await rondo::for_await(rows(log), [](int row) { return row < 2; });
  expect(std::exchange(log.text, ""), "closed");
  expect(co_await outcome(rondo::for_await(rows(log), [](int row) { throw row; })), "int");
  expect(std::exchange(log.text, ""), "closed");
  expect_in(co_await outcome(rondo::with_timeout(rondo::for_await(rows(log, 1h), [](int) {}), 2ms)), "Timeout");
  expect(std::exchange(log.text, ""), "closed");
  const auto slow_body = [](int) { return rondo::shield(rondo::delay(4ms)); };
  expect_in(co_await outcome(rondo::with_timeout(rondo::for_await(rows(log), slow_body), 2ms)), "Timeout");
  expect(log.text, "closed");
}

RONDO_TEST_CASE(return_aborts_an_await_that_no_request_waits_for_and_otherwise_queues) {
  Log log;
  auto abandoned = rows(log, 1h);
  co_await abandoned.next();
  co_await rondo::with_timeout(abandoned.next(), 1ms).settled();
  expect(co_await outcome(abandoned.return_()), "nullopt");
  expect(now_ms(), 6);

  auto wanted = rows(log, 1h);
  co_await wanted.next();
  auto live = wanted.next();
  co_await wanted.return_();
  expect(co_await outcome(live), "1");
  expect(log.text, "closed closed");
}

RONDO_TEST_CASE(a_further_yield_destroys_the_frame_and_an_error_of_the_clean_up_comes_out) {
  Log log;
  const auto stubborn = [&](bool throws) -> Numbers {
    const Witness local(log, "destroyed");
    for (;;) {
      try {
        co_yield 1;
      } catch (const rondo::AbortError&) {
        log("caught");
        if (throws) throw std::range_error("clean-up");
      }
    }
  };
  for (const bool throws : {false, true}) {
    auto numbers = stubborn(throws);
    co_await numbers.next();
    expect(co_await outcome(numbers.return_()), throws ? "std::range_error: clean-up" : "nullopt");
    expect(std::exchange(log.text, ""), "caught destroyed");
    expect(co_await outcome(numbers.next()), "nullopt");
  }
}

RONDO_TEST_CASE(destroying_it_lets_it_go_whether_it_is_unstarted_idle_or_awaiting) {
  Log log;
  const auto counted = [](Witness /*parameter*/) -> Numbers {
    co_yield 1;
    co_await rondo::delay(1h);
  };
  for (int requests = 0; requests < 3; ++requests) {
    auto numbers = counted(Witness(log, "gone"));
    for (int i = 0; i < requests; ++i) co_await rondo::with_timeout(numbers.next(), 1ms).settled();
    numbers = {};
    expect(std::exchange(log.text, ""), "gone");
  }
}

RONDO_TEST_CASE(an_error_that_loses_a_race_inside_a_wrapper_does_not_become_the_end) {
  auto numbers = slow(0ms, 0);
  co_await rondo::race(Task<>::resolve(), rondo::with_timeout(numbers.next(), 1h));
  co_await rondo::delay(1ms);
  co_await rondo::race(Task<>::resolve(), numbers.next().settled());
  expect(co_await outcome(numbers.next()), "std::range_error: at the end");
}

RONDO_TEST_CASE(destroying_it_does_not_wait_for_a_return_and_a_loop_may_destroy_its_own_generator) {
  struct Owner {
    Numbers numbers;
    rondo::TaskScope scope;
  };
  Log log;
  const auto counted = [](Witness /*parameter*/) -> Numbers {
    for (;;) co_yield 1;
  };
  auto numbers = counted(Witness(log, "gone"));
  co_await numbers.next();
  numbers.return_();
  numbers = {};
  expect(log.text, "gone");
  for (const bool goes_on : {true, false}) {
    auto owner = std::make_unique<Owner>();
    owner->numbers = counted(Witness(log, "gone"));
    owner->scope.add(rondo::for_await(owner->numbers, [&](int) { return owner.reset(), goes_on; }));
    co_await rondo::delay(1ms);
  }
  expect(log.text, "gone gone gone");
}

BOOST_AUTO_TEST_CASE(shutdown_ends_a_generator_that_works_for_nobody) {
  Log log;
  Numbers numbers;
  rondo::run(simulated, [&]() -> Task<> {
    numbers = rows(log, 1h);
    co_await numbers.next();
    rondo::set_timeout([] { rondo::EventLoop::current().shutdown(); }, 1ms);
    co_await numbers.next();
  });
  expect(log.text, "closed");
}

Numbers nested(int depth, std::vector<int>& unwound) {
  co_await rondo::next_microtask();
  const std::shared_ptr<void> note(nullptr, [&](void*) { unwound.push_back(depth); });
  Numbers inner;
  if (depth > 0) {
    inner = nested(depth - 1, unwound);
    co_await inner.next();
  }
  co_yield depth;
}

BOOST_AUTO_TEST_CASE(nested_generators_unwind_innermost_first_and_in_bounded_stack) {
  for (const int depth : {100, 30'000}) {
    for (const bool is_teardown : {false, true}) {
      std::vector<int> unwound;
      Numbers outermost;
      rondo::run([&]() -> Task<> {
        outermost = nested(depth, unwound);
        co_await outermost.next();
        if (!is_teardown) outermost = {};
      });
      expect(std::ssize(unwound), depth + 1);
      BOOST_TEST((depth > 100 || std::is_sorted(unwound.begin(), unwound.end())));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
