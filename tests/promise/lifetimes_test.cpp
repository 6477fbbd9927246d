#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(lifetimes)

Promise<int> with_parameter(Witness /*parameter*/, Log& log) {
  const Witness local(log, "local");
  co_await rondo::delay(1ms);
  co_return 1;
}

RONDO_TEST_CASE(a_finished_coroutines_locals_and_parameters_die_before_its_handles) {
  Log log;
  const auto kept = with_parameter(Witness(log, "parameter"), log);
  co_await kept;
  expect(log.text, "local parameter");
}

BOOST_AUTO_TEST_CASE(whatever_takes_a_coroutine_lambda_keeps_it_until_it_has_finished) {
  Log log;
  const auto lambda = [&log](int order) {
    return [&log, order, text = std::string(40, 'x')]() -> Task<> {
      co_await rondo::delay(order * 10ms);
      log(text == std::string(40, 'x') ? order : -1);
    };
  };
  rondo::EventLoop loop(simulated);
  loop.post(lambda(1));
  loop.run(lambda(2));
  loop.run([&] {
    rondo::spawn(lambda(3));
    rondo::queue_microtask(lambda(4));
    rondo::next_tick(lambda(5));
    rondo::set_immediate(lambda(6));
    rondo::set_timeout(lambda(7));
    Promise<>::resolve().then(lambda(8));
    Promise<>::reject(1).catch_(lambda(9));
    Promise<>::resolve().finally(lambda(10));
    const auto interval = rondo::set_interval(lambda(11), 2ms);
    rondo::set_timeout([interval] { rondo::clear_interval(interval); }, 3ms);
  });
  expect(log.text, "1 2 3 4 5 6 7 8 9 10 11");
}

RONDO_TEST_CASE(a_handlers_reference_parameter_stays_valid_across_awaits) {
  const std::string text(50, 'y');
  const auto echo = [](const std::string& given) -> Task<std::string> {
    co_await rondo::delay(1ms);
    co_return given;
  };
  const auto message = [](const std::runtime_error& error) -> Task<std::string> {
    co_await rondo::delay(1ms);
    co_return error.what();
  };
  auto handled = Task<std::string>::resolve(text).then(echo);
  auto spawned = rondo::spawn(echo, std::string(text));
  auto caught = Task<std::string>::reject(std::runtime_error(text)).catch_(message);
  expect(co_await handled, text);
  expect(co_await spawned, text);
  expect(co_await caught, text);
}

RONDO_TEST_CASE(a_handler_is_destroyed_once_it_has_run_or_never_can) {
  Log log;
  const auto ran = Promise<>::resolve().then([witness = Witness(log, "ran")] {});
  const auto never = Promise<>([](auto /*resolve*/) {}).then([witness = Witness(log, "never")] {});
  co_await ran;
  expect(log.text, "never ran");
}

Task<> nest(Log& log, std::vector<const char*> names) {
  const Witness local(log, names.back());
  names.pop_back();
  const auto child = names.empty() ? Task<>() : nest(log, names);
  co_await Promise<>([](auto /*resolve*/) {});
}

BOOST_AUTO_TEST_CASE(a_frame_that_can_never_resume_lives_until_teardown_which_takes_children_first) {
  Log log;
  {
    rondo::EventLoop loop;
    loop.run([&] {
      rondo::spawn(
          [&log, capture = Witness(log, "capture")] { return nest(log, {"grandchild", "child", "parent"}); });
    });
    log("ran");
  }
  expect(log.text, "ran grandchild child parent capture");
}

BOOST_AUTO_TEST_CASE(teardown_breaks_cycles) {
  const auto token = std::make_shared<int>();
  rondo::run(simulated, [&] {
    const auto first = Promise<>::with_resolvers();
    const auto second = Promise<>::with_resolvers();
    first.resolve(second.promise);
    second.resolve(first.promise);
    first.promise.then([self = first.promise, token] {});
    const auto timer = std::make_shared<rondo::Timer>();
    *timer = rondo::set_timeout([timer, token] {});
  });
  expect(token.use_count(), 1);
}

BOOST_AUTO_TEST_CASE(destructors_may_schedule_work_while_the_loop_runs_and_at_teardown) {
  struct Busy {
    Log& log;
    ~Busy() {
      rondo::queue_microtask(log.later("microtask"));
      rondo::set_timeout(log.later("timeout"));
      rondo::set_immediate([witness = Witness(log, "freed")] {});
      after(2ms, 1).then(log.later("task"));
    }
  };
  Log log;
  const auto hold = [&](Promise<> until) -> Task<> {
    const Busy busy{log};
    co_await until;
  };
  rondo::run(simulated, [&] { hold(Promise<>::resolve()); });
  expect(std::exchange(log.text, ""), "microtask freed timeout task");
  rondo::run(simulated, [&] { hold(Promise<>::with_resolvers().promise); });
  expect(log.text, "freed");
}

BOOST_AUTO_TEST_CASE(handles_may_outlive_their_loop_and_die_on_any_threads) {
  const auto token = std::make_shared<int>();
  std::array<std::vector<Promise<std::shared_ptr<int>>>, 2> halves;
  rondo::run([&] {
    for (std::size_t i = 0; i < 5000; ++i)
      halves.at(i % 2).push_back(Promise<std::shared_ptr<int>>::resolve(token));
  });
  std::thread other([&] { halves[0].clear(); });
  halves[1].clear();
  other.join();
  expect(token.use_count(), 1);
}

RONDO_TEST_CASE(a_coroutine_goes_on_if_it_catches_what_a_destructor_throws_during_co_return) {
  struct Commit {
    ~Commit() noexcept(false) { throw std::runtime_error("commit"); }  // NOLINT(*-exception-escape)
  };
  const auto save = []() -> Task<std::string> {
    co_await rondo::delay(1ms);
    try {
      const Commit commit;
      co_return std::string(100, 'x');
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
    co_await Promise<>::resolve();
    co_return "recovered";
  };
  expect(co_await outcome(save()), "recovered");
}

RONDO_TEST_CASE(errors_that_are_pointers_stay_apart) {
  const auto first = co_await Promise<>::reject(static_cast<const char*>("a")).settled();
  const auto second = co_await Promise<>::reject(static_cast<const char*>("b")).settled();
  const auto* const text = first.error_as<const char*>();
  expect(std::string(*second.error_as<const char*>()), "b");
  expect(std::string(*text), "a");
}

BOOST_AUTO_TEST_SUITE_END()

// Each of these would overflow the stack if it recursed.
BOOST_AUTO_TEST_SUITE(a_million_deep)

constexpr int depth = 1'000'000;

Task<int> descend(int levels, Promise<int> bottom) {
  co_await rondo::next_microtask();
  if (levels == 0) co_return co_await bottom;
  co_return co_await rondo::propagate(descend(levels - 1, bottom)) + 1;
}

RONDO_TEST_CASE(chains_run_and_are_abandoned) {
  auto running = Promise<int>::resolve(0);
  auto abandoned = Promise<int>::with_resolvers();
  for (int i = 0; i < depth; ++i) running = running.then([](int value) { return value + 1; });
  for (int i = 0; i < depth; ++i) abandoned.promise = abandoned.promise.then([](int value) { return value; });
  abandoned = {};
  expect(co_await running, depth);
}

RONDO_TEST_CASE(awaits_return) { expect(co_await descend(depth, Promise<int>::resolve(0)), depth); }

RONDO_TEST_CASE(awaits_are_aborted) {
  const auto bottom = Promise<int>::with_resolvers();
  auto task = descend(depth, bottom.promise);
  co_await rondo::delay(1ms);
  task.abort();
  expect(co_await outcome(task), aborted);
}

RONDO_TEST_CASE(combinators_are_aborted) {
  auto task = rondo::delay(1h);
  for (int i = 0; i < depth; ++i) task = rondo::race(task);
  task.abort();
  expect(co_await outcome(task), aborted);
}

BOOST_AUTO_TEST_CASE(awaits_are_torn_down) {
  const auto token = std::make_shared<int>();
  rondo::run([&] { descend(depth, Promise<int>::with_resolvers().promise).then([token] {}); });
  expect(token.use_count(), 1);
}

RONDO_TEST_CASE(values_that_hold_promises_are_destroyed) {
  const auto token = std::make_shared<int>();
  auto list = Promise<std::shared_ptr<void>>::resolve(token);
  for (int i = 0; i < depth; ++i) list = decltype(list)::resolve(std::make_shared<decltype(list)>(list));
  list = {};
  expect(token.use_count(), 1);
  co_return;
}

BOOST_AUTO_TEST_SUITE_END()
