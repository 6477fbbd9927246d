#include <ranges>
#include <set>

#include "helpers.hpp"

using namespace test;
using rondo::TaskGroup;

BOOST_AUTO_TEST_SUITE(task_group)

RONDO_TEST_CASE(a_group_gives_its_bodys_value_once_every_child_has_finished) {
  Log log;
  auto group = rondo::with_group([&log, word = std::string(30, 'w')](TaskGroup& children) -> Task<int> {
    children.spawn([&]() -> Task<> {
      co_await rondo::delay(5ms);
      children.add(rondo::delay(5ms).then([&] { log(word.substr(29)); }).share());
    });
    co_return 7;
  });
  expect(co_await group, 7);
  expect(log.text, "w");
  expect(now_ms(), 10);
}

RONDO_TEST_CASE(the_first_failure_aborts_the_body_and_the_siblings) {
  Log log;
  auto group = rondo::with_group([&](TaskGroup& children) -> Task<> {
    children.add(
        clean_up_slowly(log, "sibling", 5ms).finally([&] { children.add(wait_for_abort(log, "late")); }));
    children.add(fail_after(1ms, "first"));
    co_await wait_for_abort(log, "body");
  });
  expect(co_await outcome(group), "std::runtime_error: first");
  expect(log.text, "body sibling late");
}

RONDO_TEST_CASE(no_error_is_lost) {
  auto group = rondo::with_group([](TaskGroup& children) {
    children.add(rondo::delay(1h).finally([] { return fail_after(1ms, "clean-up"); }));
    throw std::logic_error("body");
  });
  expect(co_await outcome(group),
         "rondo::AggregateError: 2 errors: std::logic_error: body; std::runtime_error: clean-up");
}

RONDO_TEST_CASE(in_a_server_group_a_failure_is_reported_and_the_rest_go_on) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  co_await rondo::with_group(rondo::OnFailure::report, [&](TaskGroup& children) {
    children.add(fail_after(1ms, "one"));
    children.add(rondo::delay(5ms).then(log.later("other")));
  });
  expect(log.text, "std::runtime_error: one other");
}

BOOST_AUTO_TEST_CASE(without_a_hook_a_server_group_prints_and_does_not_end_the_run) {
  const auto script = [] {
    return rondo::with_group(rondo::OnFailure::report,
                             [](TaskGroup& group) { group.add(fail_after(1ms, "one")); });
  };
  expect_in(stderr_of([&] { rondo::run(simulated, script); }), "std::runtime_error: one");
}

RONDO_TEST_CASE(an_abort_from_outside_fails_the_group_and_its_own_does_not) {
  Log log;
  auto outside = rondo::with_group([&](TaskGroup& children) { children.add(clean_up_slowly(log, "a", 2ms)); });
  outside.abort();
  expect(co_await outcome(outside), aborted);
  auto inside = rondo::with_group([&](TaskGroup& children) -> Task<> {
    children.add(clean_up_slowly(log, "b", 2ms));
    children.abort();
    co_await rondo::delay(1h);
  });
  expect(co_await outcome(inside), "done");
  expect(log.text, "a b");
}

RONDO_TEST_CASE(finished_children_are_freed_at_once) {
  const auto token = std::make_shared<int>();
  auto group = rondo::with_group([&](TaskGroup& children) -> Task<> {
    for (int i = 0; i < 10; ++i) children.spawn([token] { return after(1ms, token); });
    expect(children.size(), 10U);
    co_await rondo::delay(2ms);
    expect(children.size(), 0U);
    expect(token.use_count(), 1);
  });
  co_await group;
}

BOOST_AUTO_TEST_CASE(a_callable_that_returns_a_promise_outlives_an_abort_of_whatever_called_it) {
  const auto check = [](auto start) {
    Log log;
    rondo::run(simulated, [&] {
      auto task = start([&log, witness = Witness(log, "closure")](auto&&... /*arguments*/) -> Promise<> {
        co_await rondo::delay(30ms);
        log("finished");
      });
      rondo::with_timeout(task, 5ms).catch_([] {});
    });
    expect(log.text, "finished closure");
  };
  check([](auto callable) { return rondo::retry(std::move(callable)); });
  check([](auto callable) { return rondo::map_concurrent(std::vector{1}, 1, std::move(callable)); });
  check([](auto callable) { return rondo::with_group(std::move(callable)); });
  check([](auto callable) {
    return rondo::for_await([]() -> rondo::AsyncGenerator<int> { co_yield 1; }(), std::move(callable));
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(map_concurrent)

RONDO_TEST_CASE(results_keep_their_order_and_the_limit_holds) {
  int running = 0;
  int most = 0;
  auto mapped = rondo::map_concurrent(std::views::iota(1, 7), 2, [&](int item) -> Task<int> {
    most = std::max(most, ++running);
    co_await rondo::delay((7 - item) * 1ms);
    --running;
    co_return item* item;
  });
  expect(co_await outcome(mapped), "[1,4,9,16,25,36]");
  expect(most, 2);
  const auto nothing = [](std::unique_ptr<int> /*item*/) { return rondo::delay(1ms); };
  expect(co_await outcome(rondo::map_concurrent(std::vector<std::unique_ptr<int>>(), 3, nothing)), "done");
  expect_in(error_from([&] { rondo::map_concurrent(std::vector<std::unique_ptr<int>>(), 0, nothing); }),
            "at least 1");
}

RONDO_TEST_CASE(a_failure_or_an_abort_starts_no_more_items) {
  Log log;
  const std::vector items{1, 2, 3, 4};
  const auto work = [&](int item) {
    log(item);
    return item == 2 ? fail_after(1ms, "two") : rondo::shield(rondo::delay(5ms));
  };
  expect(co_await outcome(rondo::map_concurrent(items, 2, work)), "std::runtime_error: two");
  auto mapped = rondo::map_concurrent(items, 1, work);
  mapped.abort();
  expect(co_await outcome(mapped), aborted);
  expect(log.text, "1 2 1");
}

RONDO_TEST_CASE(a_call_that_is_aborted_by_itself_fails_it) {
  const auto work = [](int item) {
    return item == 1 ? Task<>::reject(rondo::AbortError()) : rondo::delay(1ms);
  };
  expect(co_await outcome(rondo::map_concurrent(std::array{0, 1, 2}, 2, work)), aborted);
}

RONDO_TEST_CASE(a_failure_frees_the_lock_that_another_calls_clean_up_needs) {
  using Guard = rondo::Mutex::Guard;
  rondo::Mutex mutex;
  const auto lock_to_clean_up = [&]() -> Task<Guard> {
    co_await rondo::never().settled();
    co_return co_await rondo::shield(mutex.lock());
  };
  const auto work = [&](int item) {
    if (item == 0) return mutex.lock();
    return item == 1 ? lock_to_clean_up() : fail_after<Guard>(1ms, "third");
  };
  expect(co_await outcome(rondo::map_concurrent(std::array{0, 1, 2}, 3, work).then([] {})),
         "std::runtime_error: third");
}

Task<> lock_after_abort(rondo::Mutex& mutex) {
  co_await rondo::never().settled();
  const auto guard = co_await rondo::shield(mutex.lock());
}

RONDO_TEST_CASE(so_it_does_with_a_lock_that_a_running_call_or_member_has_reserved) {
  rondo::Mutex mutex;
  const auto both = [&] { return rondo::all(mutex.lock(), lock_after_abort(mutex)); };
  const auto fail = [] { return fail_after(1ms, "other"); };
  const auto call = [&](int item) {
    return item == 0 ? both() : fail_after<decltype(both())::value_type>(1ms, "other");
  };
  const auto in_group = [](auto body) { return rondo::with_group(body).then([] {}); };
  const std::vector<std::function<Task<>()>> holders{
      [&] { return rondo::map_concurrent(std::array{0, 1}, 2, call).then([] {}); },
      [&] { return rondo::all(rondo::map_concurrent(std::array{0}, 2, call), fail()).then([] {}); },
      [&] { return in_group([&](rondo::TaskGroup& group) { group.add(both()), group.add(fail()); }); },
      [&] { return in_group([&](rondo::TaskGroup& group) { return group.add(fail()), both(); }); },
      [&] {
        return in_group([&](rondo::TaskGroup& group) {
          group.add(lock_after_abort(mutex));
          group.add(fail());
          return mutex.lock();
        });
      },
      [&] {
        auto lost = rondo::with_group([&](rondo::TaskGroup& group) { group.add(both()); });
        return rondo::race(lost, fail());
      },
  };
  for (const auto& hold : holders) {
    expect(co_await outcome(hold()), "std::runtime_error: other");
    BOOST_TEST(!mutex.is_locked());
  }
}

RONDO_TEST_CASE(a_shielded_one_makes_every_call_though_it_has_lost_a_race) {
  int calls = 0;
  const auto write = [&](int /*item*/) {
    return ++calls, rondo::delay(1ms).finally([] { return rondo::delay(5ms); });
  };
  co_await rondo::race(rondo::shield(rondo::map_concurrent(std::array<int, 6>{}, 2, write)), rondo::delay(3ms));
  expect(calls, 6);
}

RONDO_TEST_CASE(a_call_that_throws_at_once_ends_it_however_high_the_limit) {
  const auto refuse = [](int /*item*/) -> Task<> { throw std::invalid_argument("refused"); };
  expect(co_await outcome(rondo::map_concurrent(std::array{0, 1, 2}, SIZE_MAX, refuse)),
         "std::invalid_argument: refused");
}

RONDO_TEST_CASE(each_call_can_borrow_its_own_item_even_of_a_vector_of_bool) {
  std::set<const bool*> places;
  const auto read_later = [&](const bool& item) -> Task<int> {
    places.insert(&item);
    co_await rondo::delay(1ms);
    co_return item;
  };
  const std::vector items{true, false, true};
  expect(co_await outcome(rondo::map_concurrent(items, 1, read_later)), "[1,0,1]");
  expect(places.size(), 3U);
}

RONDO_TEST_CASE(it_moves_the_items_of_a_temporary_container) {
  std::vector<std::unique_ptr<int>> boxes;
  boxes.push_back(std::make_unique<int>(7));
  const auto open = [](std::unique_ptr<int> box) { return after(1ms, *box); };
  expect(co_await outcome(rondo::map_concurrent(std::move(boxes), 2, open)), "[7]");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(retry)

RONDO_TEST_CASE(it_backs_off_up_to_a_limit_and_gives_the_last_error) {
  Log log;
  const auto attempt = [&](int number) { return log(now_ms()), Promise<int>::reject(std::to_string(number)); };
  const rondo::RetryOptions options{.attempts = 5, .first_delay = 10ms, .longest_delay = 30ms, .jitter = 0};
  expect(co_await outcome(rondo::retry(attempt, options)), "std::string: 5");
  expect(log.text, "0 10 30 60 90");
}

RONDO_TEST_CASE(jitter_spreads_the_pauses_over_its_range) {
  std::set<long long> times;
  std::vector<Task<>> clients(200);
  for (auto& client : clients) {
    client = rondo::retry([&](int number) -> Task<> {
      if (number == 1) throw 1;
      times.insert(now_ms());
      co_return;
    });
  }
  co_await rondo::all(clients);
  BOOST_TEST(times.size() > 35U);
  BOOST_TEST(*times.begin() >= 50);
  BOOST_TEST(*times.rbegin() <= 100);
}

RONDO_TEST_CASE(it_stops_for_an_abort_or_an_error_that_is_not_worth_it) {
  int attempts = 0;
  const auto attempt = [&] { return ++attempts, fail_after(1ms, "no"); };
  rondo::RetryOptions picky;
  picky.should_retry = [](const std::exception_ptr&) { return false; };
  expect(co_await outcome(rondo::retry(attempt, picky)), "std::runtime_error: no");
  expect_in(co_await outcome(rondo::with_timeout(rondo::retry(attempt), 20ms)), "TimeoutError");
  expect(attempts, 2);
  expect_in(error_from([&] { rondo::retry(attempt, {.attempts = 0}); }), "at least one attempt");
  expect_in(error_from([&] { rondo::retry(attempt, {.factor = 0.5}); }), "factor");
  expect_in(error_from([&] { rondo::retry(attempt, {.jitter = 2}); }), "jitter");
}

RONDO_TEST_CASE(should_retry_may_capture) {
  int calls = 0;
  const auto attempt = [&] { return fail_after(1ms, ++calls == 3 ? "final" : "passing"); };
  auto is_passing = [last = std::string("std::runtime_error: final")](const auto& error) {
    return describe(error) != last;
  };
  expect(co_await outcome(rondo::retry(attempt, {.attempts = 9, .should_retry = is_passing})),
         "std::runtime_error: final");
  expect(calls, 3);
  BOOST_TEST(rondo::RetryOptions().should_retry(std::make_exception_ptr(1)));
}

RONDO_TEST_CASE(should_retry_may_take_the_error_by_value) {
  int calls = 0;
  const auto attempt = [&] { return ++calls, fail_after(1ms, "no"); };
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  const rondo::RetryOptions options{.should_retry = [](std::exception_ptr error) { return !error; }};
  expect(co_await outcome(rondo::retry(attempt, options)), "std::runtime_error: no");
  expect(calls, 1);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(async_local)

RONDO_TEST_CASE(a_value_follows_its_work_and_no_other) {
  Log log;
  const rondo::AsyncLocal<std::string> name;
  const auto note = [&] { log(name.get() ? *name.get() : "-"); };
  const auto shared = Promise<>::with_resolvers();
  name.run("a", [&] {
    rondo::next_tick(note);
    rondo::queue_microtask(note);
    rondo::EventLoop::current().post(note);
    rondo::set_timeout(note, 2ms);
    shared.promise.then(note);
  });
  name.run("b", [&]() -> Task<> {
    co_await shared.promise;
    note();
  });
  note();
  co_await rondo::delay(5ms);
  name.run("resolver", shared.resolve);
  co_await rondo::delay(5ms);
  note();
  expect(log.text, "- a a a a a b -");
}

RONDO_TEST_CASE(a_child_never_changes_its_parents_value) {
  const rondo::AsyncLocal<int> depth;
  const rondo::AsyncLocal<int> other;
  const auto items = [&]() -> rondo::AsyncGenerator<int> { co_yield *depth.get(); };
  const auto child = [&]() -> Task<int> {
    co_await rondo::delay(1ms);
    co_return *depth.get() + *other.get();
  };
  const auto parent = [&]() -> Task<> {
    expect(co_await depth.run(2, child), 12);
    auto generator = depth.run(3, items);
    auto item = generator.next();
    expect(*depth.get(), 1);
    expect(co_await outcome(item), "3");
    auto bound = depth.run(4, [&] { return rondo::bind_context([&] { return *depth.get(); }); });
    expect(bound(), 4);
    expect(*depth.get(), 1);
  };
  co_await other.run(10, [&] { return depth.run(1, parent); });
  expect(depth.get() == nullptr, true);
}

RONDO_TEST_CASE(a_bound_coroutine_keeps_its_captures) {
  Log log;
  rondo::bind_context([&log, witness = Witness(log, "closure")](auto& word) -> Task<> {
    co_await rondo::delay(1ms);
    log(word);
  })(aborted);
  co_await rondo::delay(5ms);
  expect(log.text, aborted + " closure");
}

BOOST_AUTO_TEST_SUITE_END()
