#include <boost/asio/steady_timer.hpp>

#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(letting_go)

/// Writes to what it borrowed when it is destroyed, which AddressSanitizer sees if that has gone.
struct Touch {
  std::string& text;
  ~Touch() { text.append(100, 'x'); }
};

Task<> borrow(std::string& text) {
  const Touch touch{text};
  co_await rondo::delay(1h);
}

Task<> await_in(Log& log, const char* name, Task<> inner) {
  const Witness local(log, name);
  co_await inner;
}

void abort_and_drop(Task<> task) { task.abort(); }

struct Pump {
  ~Pump() { running.abort(); }
  Task<> run(rondo::Channel<int>& in) {
    while (const auto item = co_await in.receive()) total += *item;
  }

  int total = 0;
  Task<> running;
};

BOOST_AUTO_TEST_CASE(an_item_that_had_arrived_goes_back_at_whichever_tick_the_owner_dies) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::node10, rondo::Profile::browser}) {
    rondo::testing::run({.profile = profile}, []() -> Task<> {
      for (int ticks = 0; ticks < 4; ++ticks) {
        rondo::Channel<int> in(1);
        auto pump = std::make_unique<Pump>();
        pump->running = pump->run(in);
        BOOST_TEST(in.try_send(7));
        for (int i = 0; i < ticks; ++i) co_await rondo::next_microtask();
        const int taken = pump->total;
        pump.reset();
        expect(taken + in.try_receive().value_or(0), 7);
      }
    });
  }
}

RONDO_TEST_CASE(it_unwinds_innermost_first_inside_the_destructor_and_runs_nothing_else) {
  Log log;
  rondo::queue_microtask(log.later("before"));
  const auto inner = [&]() -> Task<> {
    try {
      co_await rondo::delay(1h);
    } catch (const rondo::AbortError&) {
      rondo::queue_microtask(log.later("after"));
      log("caught");
      throw;
    }
  };
  abort_and_drop(await_in(log, "outer", await_in(log, "middle", inner())));
  log("returned");
  co_await rondo::next_microtask();
  expect(log.text, "caught middle outer returned before after");
}

RONDO_TEST_CASE(it_reaches_through_every_wrapper) {
  using Wrap = std::function<Task<>(std::function<Task<>()>)>;
  const std::vector<Wrap> wrappers{
      [](auto start) { return start().then([] {}); },
      [](auto start) { return start().finally([] {}); },
      [](auto start) { return start().settled().then([] { BOOST_ERROR("it got a value"); }); },
      [](auto start) { return rondo::all(start(), rondo::delay(1h).share(), start()); },
      [](auto start) { return rondo::race(start(), start()); },
      [](auto start) { return rondo::first_of(start(), start()).then([] {}); },
      [](auto start) { return rondo::with_timeout(start(), 2h); },
      [](auto start) -> Task<> { return rondo::retry(start); },
      [](auto start) -> Task<> { return rondo::spawn(start); },
      [](auto start) { return rondo::adopt(start()); },
      [](auto start) -> Task<> { return Task<>::resolve().then(start); },
      [](auto start) -> Task<> { return rondo::with_group([start](auto& group) { group.spawn(start); }); },
      [](auto start) -> Task<> {
        return rondo::map_concurrent(std::array{1, 2}, 2, [start](int) { return start(); });
      },
  };
  for (const Wrap& wrap : wrappers) {
    for (int ticks = 0; ticks < 4; ++ticks) {
      std::string text;
      int started = 0;
      Task<> task = wrap([&] { return ++started, borrow(text); });
      for (int i = 0; i < ticks; ++i) co_await rondo::next_microtask();
      abort_and_drop(std::move(task));
      BOOST_TEST_INFO("wrapper " << &wrap - wrappers.data() << ", " << ticks << " ticks");
      expect(text.size(), 100U * started);
    }
  }
}

RONDO_TEST_CASE(an_exception_lets_go_of_a_child_before_what_it_borrowed_even_if_it_was_chained) {
  const auto lend = [](bool is_chained, bool throws) -> Task<> {
    auto text = std::make_unique<std::string>();
    auto child = borrow(*text);
    if (is_chained) child.catch_([] {});
    if (throws) co_await fail_after(1ms, "boom");
    co_await rondo::propagate(fail_after(1ms, "boom"));
  };
  for (const int variant : {0, 1, 2, 3})
    expect(co_await outcome(lend(variant % 2 == 0, variant < 2)), "std::runtime_error: boom");
  expect(now_ms(), 4);
}

Task<> await_later(Task<> inner, rondo::Delay time) {
  if (time.duration().count() == 0) throw std::invalid_argument("no time");
  co_await fail_after(time, "late");
  co_await inner;
}

Task<> refuse(Task<> inner) {
  co_await rondo::fail(std::invalid_argument("refused"));
  co_await inner;
}

rondo::AsyncGenerator<int> generate_later(Task<> inner) {
  co_await fail_after(1ms, "late");
  co_await inner;
  co_yield 1;
}

RONDO_TEST_CASE(a_failure_lets_go_of_the_tasks_among_parameters_and_captures) {
  rondo::Mutex mutex;
  const auto held = mutex.try_lock();
  rondo::AsyncGenerator<int> numbers;
  const auto owning = [](Task<> inner, rondo::Delay time) {
    return [inner = std::move(inner), time]() -> Task<> {
      if (time.duration().count() != 0) co_await rondo::delay(time);
      throw std::runtime_error("failed");
    };
  };
  const std::vector<std::function<Task<>(Task<>)>> holders{
      [](Task<> inner) { return await_later(std::move(inner), 0ms); },
      [](Task<> inner) { return await_later(std::move(inner), 1ms); },
      refuse,
      [&](Task<> inner) {
        const auto pass_on = [](const std::exception_ptr& error) { return Task<>::reject(error); };
        return fail_after(1ms, "skips").then(owning(std::move(inner), 1h), pass_on);
      },
      [](Task<> inner) { return rondo::with_timeout(await_later(std::move(inner), 1h), 1ms); },
      [&](Task<> inner) { return (numbers = generate_later(std::move(inner))).next().then([] {}); },
      [&](Task<> inner) { return rondo::spawn(owning(std::move(inner), 0ms)); },
      [&](Task<> inner) { return rondo::spawn(owning(std::move(inner), 1ms)); },
      [&](Task<> inner) { return fail_after(1ms, "skips").then(owning(std::move(inner), 1h)); },
      [&](Task<> inner) { return rondo::with_timeout(mutex.with_lock(owning(std::move(inner), 1h)), 1ms); },
      [&](Task<> inner) { return rondo::retry(owning(std::move(inner), 1ms)); },
  };
  for (const auto& hold : holders) {
    Log log;
    const auto ended = co_await hold(wait_for_abort(log, "unwound")).settled();
    BOOST_TEST(ended.rejected());
    BOOST_TEST_REQUIRE(log.text == "unwound");
  }
  Log log;
  abort_and_drop(rondo::spawn(owning(wait_for_abort(log, "closure"), 1h)));
  abort_and_drop(rondo::delay(1h).finally([inner = wait_for_abort(log, "handler")] {}));
  expect(log.text, "closure handler");
}

RONDO_TEST_CASE(a_failure_at_the_call_lets_go_of_nothing_that_comes_after_it) {
  Log log;
  auto later = rondo::delay(1ms).then(log.later("ran on"));
  refuse(refuse(wait_for_abort(log, "unwound")).finally([] {})).catch_([] {});
  later = {};
  co_await rondo::delay(5ms);
  expect(log.text, "unwound ran on");
}

RONDO_TEST_CASE(a_task_that_a_destructor_adds_to_a_scope_is_let_go_and_one_that_it_discards_is_not) {
  Log log;
  error_from([&] {
    rondo::TaskScope scope;
    const rondo::detail::ScopeExit guard([&] {
      scope.add(wait_for_abort(log, "unwound"));
      auto last = rondo::delay(1ms).then(log.later("written"));
      last = rondo::with_timeout(std::move(last), 1s);
    });
    throw std::runtime_error("in flight");
  });
  co_await rondo::delay(5ms);
  expect(log.text, "unwound written");
}

RONDO_TEST_CASE(an_error_handler_runs_before_the_handler_beside_it_is_destroyed) {
  Log log;
  auto task = fail_after(1ms, "skips").then([witness = Witness(log, "destroyed")] {}, log.later("caught"));
  co_await task;
  expect(log.text, "caught destroyed");
}

RONDO_TEST_CASE(a_task_that_was_made_during_one_unwinding_is_let_go_by_a_later_one) {
  Log log;
  const auto owner = [&]() -> Task<> {
    Task<> kept;
    error_from([&] {
      const rondo::detail::ScopeExit guard([&] { kept = wait_for_abort(log, "unwound"); });
      throw std::runtime_error("first");
    });
    co_await fail_after(1ms, "second");
  };
  expect(co_await outcome(owner()), "std::runtime_error: second");
  expect(log.text, "unwound");
}

BOOST_AUTO_TEST_CASE(a_loop_that_a_destructor_runs_during_an_unwinding_lets_go_of_nothing_for_that) {
  Log log;
  const auto script = [&]() -> Task<> {
    Task<> discarded;
    discarded = rondo::delay(5ms).then(log.later("ran on"));
    discarded = rondo::delay(6ms).then(log.later("too"));
    co_await rondo::delay(1ms);
  };
  error_from([&] {
    const rondo::detail::ScopeExit guard([&] { rondo::run(simulated, script); });
    throw std::runtime_error("in flight");
  });
  expect(log.text, "ran on too");
}

RONDO_TEST_CASE(a_task_that_a_destructor_starts_while_fail_unwinds_runs_on) {
  struct Flusher {
    Log& log;
    ~Flusher() { after(1ms, 1).then(log.later("flushed")); }
  };
  Log log;
  const auto failing = [&]() -> Task<> {
    const Flusher flusher{log};
    co_await rondo::fail(1);
  };
  co_await failing().settled();
  co_await rondo::delay(5ms);
  expect(log.text, "flushed");
}

RONDO_TEST_CASE(a_consumer_gets_the_abort_in_a_microtask_even_if_the_task_swallows_it) {
  Log log;
  const auto stubborn = []() -> Task<int> {
    try {
      co_await rondo::delay(1h);
    } catch (const rondo::AbortError&) {  // NOLINT(bugprone-empty-catch)
    }
    co_return 1;
  };
  auto task = stubborn();
  auto consumer = task.then([&](int) { log("value"); }, [&](rondo::AbortError) { log("aborted"); });
  task.abort();
  task = {};
  log("returned");
  co_await consumer;
  expect(log.text, "returned aborted");
}

RONDO_TEST_CASE(one_that_is_aborted_and_kept_still_gets_its_real_outcome) {
  auto operand = Task<int>::with_resolvers();
  auto task = [](Task<int> inner) -> Task<int> { co_return co_await inner; }(std::move(operand.promise));
  operand.resolve(1);
  task.abort();
  expect(co_await task, 1);
}

RONDO_TEST_CASE(a_lock_that_had_arrived_goes_to_the_next_waiter) {
  rondo::Mutex mutex;
  auto guard = mutex.try_lock();
  const auto locker = [&]() -> Task<> {
    const auto held = co_await mutex.lock();
    BOOST_ERROR("it got the lock");
  };
  auto first = locker();
  auto second = mutex.lock();
  guard.reset();
  abort_and_drop(std::move(first));
  const auto held = co_await second;
  BOOST_TEST(!mutex.try_lock());
}

RONDO_TEST_CASE(a_wait_for_a_shield_or_an_asio_operation_keeps_the_frames_until_it_ends) {
  Log log;
  const auto shielded = [&]() -> Task<> {
    co_await rondo::shield(rondo::delay(5ms).then(log.later("finished")));
    log("went on");
  };
  abort_and_drop(await_in(log, "outer", shielded()));
  log("returned");
  co_await rondo::delay(10ms);
  expect(std::exchange(log.text, ""), "returned finished outer");

  boost::asio::steady_timer timer(rondo::EventLoop::current().executor(), 1h);
  abort_and_drop(await_in(log, "outer", timer.async_wait(rondo::use_task)));
  log("returned");
  co_await rondo::delay(1ms);
  expect(log.text, "returned outer");
}

RONDO_TEST_CASE(a_coroutine_that_lets_go_of_itself_unwinds_at_its_next_await) {
  Log log;
  Task<> self;
  const auto body = [&]() -> Task<> {
    const Witness local(log, "unwound");
    co_await rondo::next_microtask();
    abort_and_drop(std::move(self));
    log("ran on");
    co_await rondo::shield(Task<>::resolve());
    log("not reached");
  };
  self = body();
  co_await rondo::delay(1ms);
  expect(log.text, "ran on unwound");
}

RONDO_TEST_CASE(an_error_that_had_arrived_gives_way_to_the_abort_but_one_of_the_clean_up_is_reported) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  abort_and_drop(await_in(log, "first", Task<>::reject(std::range_error("arrived"))));

  abort_and_drop(await_in(log, "second", rondo::delay(1h).catch_([] { throw std::range_error("clean-up"); })));
  co_await rondo::delay(1ms);
  expect(log.text, "first second std::range_error: clean-up");
}

RONDO_TEST_CASE(each_coroutine_unwinds_with_its_own_async_locals) {
  Log log;
  const rondo::AsyncLocal<int> local;
  auto task = local.run(1, [&] { return rondo::delay(1h).finally([&] { log(*local.get()); }); });
  local.run(2, [&] {
    abort_and_drop(std::move(task));
    log(*local.get());
  });
  expect(log.text, "1 2");
  co_return;
}

BOOST_AUTO_TEST_CASE(between_runs_the_destructor_enters_the_loop_and_after_it_does_nothing) {
  Log log;
  Task<> late;
  {
    rondo::EventLoop loop(simulated);
    Task<> task;
    loop.run([&] {
      task = await_in(log, "outer", wait_for_abort(log, "inner")).finally([&] {
        rondo::next_tick(log.later("tick"));
      });
      late = wait_for_abort(log, "late");
      loop.stop();
    });
    abort_and_drop(std::move(task));
    expect(log.text, "inner outer");
    loop.run([&] { loop.stop(); });
  }
  abort_and_drop(std::move(late));
  expect(log.text, "inner outer tick late");
}

BOOST_AUTO_TEST_CASE(at_teardown_it_destroys_older_frames_first_and_resumes_nothing) {
  struct Owner {
    ~Owner() { task.abort(); }
    Witness state;
    Task<> task;
  };
  Log log;
  rondo::run(simulated, [&] {
    auto catching = wait_for_abort(log, "inner").catch_(log.later("resumed"));
    std::shared_ptr<Owner> owner(new Owner{Witness(log, "state"), await_in(log, "outer", std::move(catching))});
    rondo::set_timeout([owner] {}, 1h);
    rondo::EventLoop::current().stop();
  });
  expect(log.text, "inner outer state");
}

RONDO_TEST_CASE(one_that_catches_the_abort_and_returns_still_lets_go_of_its_children) {
  Log log;
  const auto parent = [&]() -> Task<> {
    const Witness local(log, "local");
    const auto child = wait_for_abort(log, "child");
    try {
      co_await rondo::never();
    } catch (const rondo::AbortError&) {
      after(1ms, 0).then(log.later("discarded"));
    }
  };
  abort_and_drop(parent());
  co_await rondo::delay(5ms);
  expect(log.text, "child local discarded");
}

RONDO_TEST_CASE(the_captures_of_a_task_that_has_just_finished_are_gone_before_anybody_hears_of_that) {
  Log log;
  auto done = Promise<>::with_resolvers();
  const auto task = rondo::spawn([&done, capture = Witness(log, "capture")]() -> Task<> {
    co_await rondo::delay(1ms);
    done.resolve();
  });
  co_await done.promise;
  expect(log.text, "capture");
}

RONDO_TEST_CASE(it_is_complete_even_inside_the_destructor_of_a_promises_value) {
  struct Session {
    Witness state;
    rondo::TaskScope scope;
  };
  Log log;
  std::shared_ptr<Session> session(new Session{Witness(log, "state"), {}});
  session->scope.spawn([&]() -> Task<> {
    const auto unread = Task<Witness>::resolve(Witness(log, "value"));
    co_await rondo::never();
  });
  Promise<std::shared_ptr<Session>>::resolve(std::move(session));
  expect(log.text, "value state");
  co_return;
}

RONDO_TEST_CASE(items_go_back_at_once_even_if_a_shielded_clean_up_keeps_the_task_waiting) {
  Log log;
  rondo::Channel<int> in(2);
  BOOST_TEST((in.try_send(1) && in.try_send(2)));
  auto cleaning = in.receive().finally([] { return rondo::delay(5ms); });
  auto task = rondo::all(cleaning, in.receive(), clean_up_slowly(log, "cleaned", 5ms)).then([] {});
  co_await rondo::delay(1ms);
  abort_and_drop(std::move(task));
  expect(in.size(), 2U);
  co_await rondo::delay(10ms);
}

Task<> wait_deep(int levels, int& unwound) {
  co_await rondo::next_microtask();
  const std::shared_ptr<void> count(nullptr, [&](void*) { ++unwound; });
  Task<> inner = levels == 0 ? rondo::never() : wait_deep(levels - 1, unwound);
  co_await inner;
}

Task<> own_deep(int levels, int& unwound) {
  co_await rondo::next_microtask();
  const std::shared_ptr<void> count(nullptr, [&](void*) { ++unwound; });
  Task<> child;
  if (levels != 0) child = own_deep(levels - 1, unwound);
  co_await rondo::never();
}

RONDO_TEST_CASE(long_chains_of_awaits_and_of_owners_unwind_in_bounded_stack) {
  constexpr int levels = 30'000;
  for (const auto start : {wait_deep, own_deep}) {
    int unwound = 0;
    auto task = start(levels, unwound);
    co_await rondo::delay(1ms);
    abort_and_drop(std::move(task));
    expect(unwound, levels + 1);
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(lost_resolvers)

RONDO_TEST_CASE(a_task_fails_with_its_last_resolver_and_its_waiter_releases_its_lock) {
  rondo::Mutex mutex;
  auto pending = Task<int>::with_resolvers();
  auto copy = pending.resolve;
  auto waiter = mutex.with_lock([&] { return std::move(pending.promise); });
  co_await rondo::delay(1ms);
  pending = {};
  co_await rondo::delay(1ms);
  BOOST_TEST(mutex.is_locked());
  copy = {};
  expect_in(co_await outcome(waiter), "rondo::ClosedError");
  BOOST_TEST(!mutex.is_locked());
}

RONDO_TEST_CASE(that_failure_is_never_reported_and_a_promise_stays_pending) {
  Log log;
  Task<>([](auto /*resolve*/) {}).then(log.later("task"));
  Promise<>([](auto /*resolve*/) {}).finally(log.later("promise"));
  auto shared = Task<>::with_resolvers();
  shared.promise.share().finally(log.later("shared"));
  shared = {};
  rondo::any(Task<>([](auto /*resolve*/) {}), Task<>([](auto /*resolve*/) {}));
  co_await rondo::delay(1ms);
  expect(log.text, "");
}

RONDO_TEST_CASE(what_an_executor_throws_or_resolves_with_still_counts) {
  expect(co_await outcome(Task<>([](auto /*resolve*/) { throw 1; })), "int");
  expect(co_await outcome(Task<int>([](auto resolve) { resolve(after(1ms, 2)); })), "2");
}

RONDO_TEST_CASE(never_ends_only_by_an_abort) {
  expect_in(co_await outcome(rondo::with_timeout(rondo::never(), 1h)), "TimeoutError");
  expect(co_await rondo::race(rondo::never<int>(), after(1ms, 3)), 3);
}

RONDO_TEST_CASE(an_abort_runs_the_handlers_that_are_chained_to_never) {
  Log log;
  auto task = rondo::never().finally(log.later("cleaned")).catch_(log.later("caught"));
  co_await rondo::delay(5ms);
  task.abort();
  co_await task.settled();
  rondo::never().finally(log.later("at teardown"));
  rondo::shield(rondo::never()).then([witness = Witness(log, "freed")] {});
  rondo::never().then([witness = Witness(log, "too")] {}).share();
  expect(log.text, "cleaned caught freed too");
}

BOOST_AUTO_TEST_CASE(a_handle_is_no_condition) {
  static_assert(!std::is_constructible_v<bool, Task<bool>> && !std::is_constructible_v<bool, Promise<bool>>);
  BOOST_TEST(!Task<>().valid());
  BOOST_TEST(rondo::run([] { return Promise<>::resolve().valid(); }));
}

BOOST_AUTO_TEST_SUITE_END()
