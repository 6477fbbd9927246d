#include <list>
#include <ranges>

#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(combinators)

RONDO_TEST_CASE(all_gives_values_in_input_order) {
  const auto values =
      co_await rondo::all(after(9ms, 1), after(1ms, std::string("b")).share(), rondo::delay(5ms));
  expect(values == std::tuple(1, std::string("b"), std::monostate()), true);
  std::list<Task<int>> tasks;
  for (const int ms : {3, 1, 2}) tasks.push_back(after(ms * 1ms, ms));
  expect(co_await outcome(rondo::all(tasks)), "[3,1,2]");
  static_assert(std::same_as<decltype(rondo::all(rondo::delay(1ms), Promise<>())), Task<>>);
  static_assert(std::same_as<decltype(rondo::all(std::vector<Promise<>>())), Promise<>>);
  expect(co_await outcome(rondo::all()), "done");
}

RONDO_TEST_CASE(a_view_that_starts_tasks_is_evaluated_once) {
  int calls = 0;
  const auto started =
      std::views::iota(0, 3) | std::views::transform([&](int i) { return after(1ms, i + ++calls); });
  expect(co_await outcome(rondo::all(started)), "[1,3,5]");
  expect(calls, 3);
}

RONDO_TEST_CASE(all_settled_gives_every_outcome) {
  const auto outcomes = co_await rondo::all_settled(fail_after(1ms, "a"), after(2ms, 2));
  expect(text_of(std::get<0>(outcomes)), "std::runtime_error: a");
  expect(text_of(std::get<1>(outcomes)), "2");
}

RONDO_TEST_CASE(race_over_different_types_gives_a_variant) {
  const auto winner = co_await rondo::race(after(5ms, 1), rondo::delay(9ms), after(2ms, std::string("text")));
  expect(std::get<2>(winner), "text");
  expect(co_await outcome(rondo::race(after(5ms, 1), fail_after<int>(1ms, "first"))),
         "std::runtime_error: first");
}

RONDO_TEST_CASE(any_skips_errors_and_collects_them_in_input_order) {
  expect(co_await rondo::any(fail_after<int>(1ms, "a"), after(2ms, 2)), 2);
  const auto none = co_await rondo::any(fail_after(2ms, "a"), fail_after(1ms, "b")).settled();
  expect(describe(none.error_as<rondo::AggregateError>()->errors().at(0)), "std::runtime_error: a");
  expect_in(describe(none.error()), "2 errors: std::runtime_error: a; std::runtime_error: b");
}

Task<> join_with_locals(Log& log) {
  const Witness local(log, "locals");
  co_await rondo::all(clean_up_slowly(log, "slow", 7ms), fail_after(1ms, "boom"), wait_for_abort(log, "quick"));
}

RONDO_TEST_CASE(when_one_joined_task_fails_the_others_are_stopped_and_joined_before_the_callers_locals_die) {
  Log log;
  expect(co_await outcome(join_with_locals(log)), "std::runtime_error: boom");
  expect(log.text, "quick slow locals");
  expect(now_ms(), 8);
}

RONDO_TEST_CASE(losing_tasks_are_aborted_and_losing_promises_run_on) {
  Log log;
  const auto promise = rondo::delay(20ms).then(log.later("promise")).share();
  co_await rondo::race(rondo::delay(1ms), clean_up_slowly(log, "task", 2ms), promise);
  log("decided");
  co_await promise;
  expect(log.text, "task decided promise");
}

RONDO_TEST_CASE(aborting_a_combinator_aborts_and_joins_its_tasks) {
  Log log;
  const auto never = Promise<>::with_resolvers();
  auto joined = rondo::all(clean_up_slowly(log, "a", 2ms), never.promise, wait_for_abort(log, "b"));
  joined.abort();
  expect(co_await outcome(joined), aborted);
  expect(log.text, "b a");
  auto raced = rondo::race(std::vector<Task<>>());
  raced.abort();
  expect(co_await outcome(raced), aborted);
}

RONDO_TEST_CASE(an_aborted_race_still_gives_a_value_that_arrived) {
  auto raced = rondo::race(after(1h, 1), rondo::shield(after(5ms, 2)));
  raced.abort();
  expect(co_await raced, 2);
}

RONDO_TEST_CASE(a_combinator_that_refuses_one_input_leaves_the_others_usable) {
  auto first = after(1ms, 1);
  expect_in(error_from([&] { rondo::all(first, Task<int>()); }), "all() was used on an empty Task");
  expect_in(error_from([&] { rondo::all(first, first); }), "already been awaited");
  expect(co_await first, 1);
}

RONDO_TEST_CASE(a_decided_race_lets_go_of_a_long_lived_promise) {
  const auto forever = Promise<std::shared_ptr<int>>::with_resolvers();
  const auto token = std::make_shared<int>();
  for (int i = 0; i < 100; ++i) {
    const auto raced = rondo::race(forever.promise, Promise<std::shared_ptr<int>>::resolve(token));
    co_await raced;
  }
  expect(token.use_count(), 1);
}

BOOST_AUTO_TEST_SUITE_END()
