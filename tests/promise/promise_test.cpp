#include "helpers.hpp"

using namespace test;

// The clauses of Promises/A+ that a typed promise can break, under their numbers.
BOOST_AUTO_TEST_SUITE(promises_a_plus)

RONDO_TEST_CASE(clause_2_1_a_settled_promise_keeps_its_state_and_value) {
  const auto fulfilled = Promise<int>::with_resolvers();
  fulfilled.resolve(1);
  fulfilled.reject(std::runtime_error("late"));
  fulfilled.resolve(2);
  const auto rejected = Promise<int>::with_resolvers();
  rejected.reject(std::runtime_error("first"));
  rejected.resolve(1);
  rejected.reject(std::runtime_error("second"));
  expect(co_await outcome(rejected.promise), "std::runtime_error: first");
  expect(co_await outcome(fulfilled.promise), "1");
}

RONDO_TEST_CASE(clauses_2_2_2_and_2_2_3_only_the_matching_handler_runs_and_only_once_settled) {
  Log log;
  const auto first = Promise<int>::with_resolvers();
  const auto second = Promise<int>::with_resolvers();
  for (const auto& each : {first.promise, second.promise}) {
    each.then([&](int value) { log(value); }, [&](int reason) { log(-reason); });
  }
  co_await rondo::delay(5ms);
  expect(log.text, "");
  first.resolve(1);
  first.resolve(3);
  second.reject(2);
  second.reject(4);
  co_await rondo::delay(5ms);
  expect(log.text, "1 -2");
}

RONDO_TEST_CASE(clauses_2_2_4_and_2_2_6_handlers_run_later_and_in_the_order_attached) {
  Log log;
  const auto pending = Promise<>::with_resolvers();
  pending.promise.then(log.later("a"));
  pending.promise.then([] { throw 1; }).catch_([](int) {});
  pending.promise.then(log.later("b"));
  pending.resolve();
  pending.promise.then(log.later("c"));
  log("caller");
  co_await pending.promise;
  expect(log.text, "caller a b c");
}

RONDO_TEST_CASE(clause_2_2_7_then_gives_a_promise_of_the_handlers_outcome) {
  const auto one = Promise<int>::resolve(1);
  const auto failed = Promise<int>::reject(std::runtime_error("no"));
  expect(co_await outcome(failed.then([](int value) { return value; })), "std::runtime_error: no");
  expect(co_await outcome(failed.catch_([] { return 7; })), "7");
  expect(co_await outcome(one.catch_([] { return 7; })), "1");
  expect(co_await outcome(one.then([](int value) { return std::to_string(value + 1); })), "2");
  expect(co_await outcome(one.then([]() -> int { throw std::logic_error("oops"); })), "std::logic_error: oops");
}

RONDO_TEST_CASE(clause_2_3_1_a_promise_resolved_with_itself_is_rejected) {
  const auto direct = Promise<int>::with_resolvers();
  direct.resolve(direct.promise);
  expect_in(co_await outcome(direct.promise), "cannot be resolved with itself");
  Promise<int> chained;
  chained = Promise<>::resolve().then([&] { return chained; });
  expect_in(co_await outcome(chained), "cannot be resolved with itself");
}

RONDO_TEST_CASE(clause_2_3_2_a_promise_adopts_the_state_of_another) {
  const auto inner = Promise<int>::with_resolvers();
  const auto outer = Promise<int>::with_resolvers();
  Log log;
  outer.resolve(inner.promise);
  outer.resolve(5);
  outer.promise.then(log.later("settled"));
  co_await rondo::delay(5ms);
  expect(log.text, "");
  inner.resolve(after(1ms, 9));
  expect(co_await outcome(outer.promise), "9");
  expect(co_await outcome(outer.promise.then([] { return fail_after(1ms, "x"); })), "std::runtime_error: x");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(promise)

RONDO_TEST_CASE(an_executor_that_throws_rejects_unless_it_has_resolved) {
  const Promise<int> thrown([](auto /*resolve*/) { throw std::runtime_error("early"); });
  expect(co_await outcome(thrown), "std::runtime_error: early");
  const Promise<int> resolved([](auto resolve, auto /*reject*/) {
    resolve(1);
    throw std::runtime_error("late");
  });
  expect(co_await outcome(resolved), "1");
}

RONDO_TEST_CASE(catch_picks_by_parameter_type_and_passes_other_errors_on) {
  const auto recover = [](auto error) {
    return outcome(Promise<std::string>::reject(error)
                       .catch_([](const std::out_of_range&) { return "range"; })
                       .catch_([](const std::exception& any) noexcept { return any.what(); })
                       .catch_([](int code) mutable { return std::to_string(code); })
                       .catch_([](const char* text) { return text; })
                       .catch_([](const auto& other) { return describe(other); }));
  };
  expect(co_await recover(std::out_of_range("")), "range");
  expect(co_await recover(std::runtime_error("base")), "base");
  expect(co_await recover(42), "42");
  expect(co_await recover("literal"), "literal");
  expect(co_await recover(1.5), "double");
}

RONDO_TEST_CASE(a_catch_handler_that_gives_nothing_makes_the_result_void) {
  const Promise<> logged = Promise<int>::reject(1).catch_([](int) {});
  expect(co_await outcome(logged), "done");
}

RONDO_TEST_CASE(finally_keeps_the_outcome_unless_the_clean_up_fails) {
  const auto one = Promise<int>::resolve(1);
  expect(co_await outcome(one.finally([] { return after(5ms, 2); })), "1");
  expect(now_ms(), 5);
  expect(co_await outcome(Promise<int>::reject(3).finally([] {})), "int");
  expect(co_await outcome(one.finally([] { return fail_after(1ms, "clean"); })), "std::runtime_error: clean");
}

RONDO_TEST_CASE(settled_gives_the_outcome_without_throwing) {
  const auto failed = co_await fail_after<int>(1ms, "why").settled();
  expect(failed.rejected(), true);
  expect(failed.error_as<std::exception>()->what(), std::string("why"));
  expect(failed.error_as<std::runtime_error>()->what(), std::string("why"));
  expect(failed.error_as<int>() == nullptr, true);
  expect(error_from([&] { failed.value(); }), "std::runtime_error: why");
  const auto fine = co_await after(1ms, 4).settled();
  expect(fine.value(), 4);
  expect(fine.error() == nullptr && fine.error_as<int>() == nullptr, true);
}

RONDO_TEST_CASE(each_consumer_of_a_promise_gets_its_own_copy) {
  const std::string text(100, 'x');
  const auto shared = after(1ms, text).share();
  const auto first = shared.then([](std::string copy) { return copy.append("!"); });
  expect(co_await first, text + "!");
  expect(co_await shared, text);
  expect(co_await shared, text);
}

RONDO_TEST_CASE(a_task_carries_move_only_values_through_every_step) {
  using Box = std::unique_ptr<int>;
  auto chain = after(1ms, std::make_unique<int>(1))
                   .then([](Box box) { return after(1ms, std::move(box)); })
                   .catch_([] { return Box(); })
                   .finally([] {});
  auto both = co_await rondo::all(chain, after(1ms, std::vector<Box>(2)));
  auto& [box, more] = both;
  expect(*box, 1);
  expect(more.size(), 2U);
  auto pending = Task<Box>::with_resolvers();
  pending.resolve(std::move(box));
  expect(*(co_await pending.promise.settled()).value(), 1);
}

struct alignas(64) Awkward {
  explicit Awkward(int given) : number(given) {}
  const int number;
};

RONDO_TEST_CASE(a_value_needs_no_default_constructor_or_assignment_and_may_be_overaligned) {
  const auto number_of = [](const std::vector<Awkward>& values) { return values.front().number; };
  std::vector<Promise<Awkward>> inputs;
  inputs.push_back(Promise<int>::resolve(3).then([](int number) { return Awkward(number); }));
  expect(co_await rondo::all(inputs).then(number_of), 3);
}

struct ThrowsWhenCopied {
  ThrowsWhenCopied() = default;
  ThrowsWhenCopied(ThrowsWhenCopied&&) = default;
  ThrowsWhenCopied(const ThrowsWhenCopied& /*other*/) { throw std::runtime_error("copy"); }
};

struct ThrowsWhenMoved {
  explicit ThrowsWhenMoved(int allowed_moves) : moves(allowed_moves) {}
  ThrowsWhenMoved(ThrowsWhenMoved&& other) : moves(other.moves - 1) {  // NOLINT(*-noexcept-move-*)
    if (moves < 0) throw std::runtime_error("move");
  }
  int moves;
  std::unique_ptr<int> leak_check = std::make_unique<int>();
};

RONDO_TEST_CASE(a_value_whose_copy_throws_rejects_that_consumer) {
  const auto source = Promise<ThrowsWhenCopied>::resolve(ThrowsWhenCopied());
  const auto ignore = [] {};
  expect(co_await outcome(source.then([](ThrowsWhenCopied) {})), "std::runtime_error: copy");
  expect(co_await outcome(source.finally(ignore).then(ignore)), "std::runtime_error: copy");
  expect(co_await outcome(rondo::all(source).then(ignore)), "std::runtime_error: copy");
  expect(co_await outcome(source.then(ignore)), "done");
}

RONDO_TEST_CASE(a_value_whose_move_throws_at_any_step_rejects_the_chain) {
  const auto produce = [](int moves) -> Task<ThrowsWhenMoved> { co_return ThrowsWhenMoved(moves); };
  std::string result;
  int moves = 0;
  for (; result != "done"; ++moves) {
    auto chain =
        rondo::with_timeout(rondo::race(produce(moves).finally([] {})), 1s).then([](ThrowsWhenMoved) {});
    result = co_await outcome(chain);
    BOOST_REQUIRE(result == "done" || result == "std::runtime_error: move");
  }
  BOOST_TEST(moves > 4);
}

Task<int> adopt_by_return(Promise<int> other) { co_return other; }
Task<> adopt_by_await(Promise<> other) { co_await rondo::adopt(other); }

BOOST_AUTO_TEST_CASE(adopt_takes_the_ticks_of_returning_a_promise_in_every_profile) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::node10, rondo::Profile::browser}) {
    Log log;
    rondo::run({.profile = profile}, [&] {
      adopt_by_return(Promise<int>::resolve(1)).then(log.later("before"));
      adopt_by_await(Promise<>::resolve()).then(log.later("adopt"));
      adopt_by_return(Promise<int>::resolve(1)).then(log.later("after"));
      Promise<>::resolve().then(log.later("1")).then(log.later("2")).then(log.later("3"));
    });
    expect(log.text, "1 2 before adopt after 3");
  }
}

Task<> log_after_await(Log& log) {
  co_await Promise<>::resolve();
  log("callee");
}

BOOST_AUTO_TEST_CASE(a_frame_that_reuses_a_resumed_frames_memory_does_not_run_past_its_await) {
  Log log;
  rondo::run([&] {
    log_after_await(log);
    rondo::queue_microtask([&] {
      log_after_await(log);
      log("caller");
    });
  });
  expect(log.text, "callee caller callee");
}

Task<int> fail_without_throwing(Log& log) {
  const Witness local(log, "inner");
  const auto child = wait_for_abort(log, "child");
  co_await rondo::fail(std::runtime_error("cheap"));
  co_return 1;
}

Task<int> pass_on(Log& log, Task<int> source) {
  const Witness local(log, "outer");
  try {
    co_return co_await rondo::propagate(source) + 1;
  } catch (...) {
    log("caught");
    throw;
  }
}

RONDO_TEST_CASE(fail_and_propagate_unwind_like_a_throw_but_skip_catch_blocks) {
  Log log;
  expect(co_await outcome(pass_on(log, fail_without_throwing(log))), "std::runtime_error: cheap");
  expect(log.text, "child inner outer");
  expect(co_await pass_on(log, after(1ms, 1)), 2);
}

BOOST_AUTO_TEST_SUITE_END()
