#include <random>
#include <rondo/diagnostics/health.hpp>

#include "helpers.hpp"

using namespace test;
using rondo::AsyncGenerator;

BOOST_AUTO_TEST_SUITE(async_generator)

AsyncGenerator<int> count(Log& log, int limit) {
  const Witness cleanup(log, "cleanup");
  log("start");
  for (int i = 1; i <= limit; ++i) {
    co_await rondo::delay(1ms);
    co_yield i;
  }
}

RONDO_TEST_CASE(it_starts_at_the_first_request_and_serves_requests_in_order) {
  Log log;
  auto numbers = count(log, 2);
  log("made");
  std::vector<Task<std::optional<int>>> requests(4);
  for (auto& request : requests) request = numbers.next();
  expect(co_await outcome(rondo::all(requests)), "[1,2,nullopt,nullopt]");
  expect(log.text, "made start cleanup");
}

RONDO_TEST_CASE(for_await_runs_the_clean_up_on_an_early_exit) {
  Log log;
  auto numbers = count(log, 9);
  co_await rondo::for_await(numbers, [&](int item) { return log(item), item < 2; });
  expect(std::exchange(log.text, ""), "start 1 2 cleanup");
  expect(co_await outcome(numbers.next()), "nullopt");
  const auto fail = [](int /*item*/) { return fail_after(1ms, "body"); };
  expect(co_await outcome(rondo::for_await(count(log, 9), fail)), "std::runtime_error: body");
  expect(log.text, "start cleanup");
}

RONDO_TEST_CASE(dropping_it_runs_its_clean_up_once_its_requests_are_served) {
  Log log;
  auto request = count(log, 9).next();
  expect(log.text, "start");
  expect(co_await outcome(request), "1");
  expect(log.text, "start cleanup");
}

RONDO_TEST_CASE(it_yields_move_only_items_and_adopts_tasks) {
  auto boxes = []() -> AsyncGenerator<std::unique_ptr<int>> {
    co_yield std::make_unique<int>(1);
    co_yield after(1ms, std::make_unique<int>(2));
    co_yield fail_after<std::unique_ptr<int>>(1ms, "third");
  }();
  Log log;
  auto loop = rondo::for_await(boxes, [&](std::unique_ptr<int> box) { log(*box); });
  expect(co_await outcome(loop), "std::runtime_error: third");
  expect(log.text, "1 2");
}

RONDO_TEST_CASE(aborting_a_request_withdraws_it_or_unwinds_the_generator) {
  Log log;
  auto numbers = count(log, 9);
  auto first = numbers.next();
  auto queued = numbers.next();
  auto third = numbers.next();
  queued.abort();
  expect(co_await outcome(rondo::all_settled(first, queued).then([] {})), "done");
  expect(co_await outcome(third), "2");
  auto loop = rondo::for_await(numbers, [](int /*item*/) {});
  loop.abort();
  expect(co_await outcome(loop), aborted);
  expect(log.text, "start cleanup");
}

// A generator and its consumer that now and then do something which makes the ticks between them visible.
struct RestlessPair {
  RestlessPair(unsigned seed, bool may_abort) : random(seed), aborts(may_abort) {}

  void meddle() {
    const auto choice = random() % 48;
    if (choice == 0) rondo::queue_microtask(log.later("microtask"));
    if (choice == 1) Promise<>::resolve().then([] {}).then(log.later("then"));
    if (choice == 2) rondo::next_tick(log.later("tick"));
    if (choice == 3) items.next().then([this](const auto& item) { log("stole " + text_of(item)); });
    if (choice == 4 && random() % 4 == 0 && aborts && consumer.valid()) consumer.abort();
  }

  AsyncGenerator<std::string> produce() {
    for (int i = 0; i < 40; ++i) {
      meddle();
      if (random() % 16 == 0) co_await rondo::next_microtask();
      const std::string item = "an item too long for a small string " + std::to_string(i);
      co_yield item;
    }
  }

  void take(const std::string& item) { log(item), meddle(); }

  Task<> consume_by_hand() {
    for (;;) {
      const auto item = co_await items.next();
      if (!item) co_return;
      take(*item);
    }
  }

  // A loop that is watched takes every tick.
  std::string run(bool is_by_hand, bool is_watched = false) {
    rondo::EventLoop loop(simulated);
    const auto monitor = is_watched ? std::make_unique<rondo::HealthMonitor>(loop) : nullptr;
    loop.run([&] {
      items = produce();
      consumer =
          is_by_hand ? consume_by_hand() : rondo::for_await(items, [&](const auto& item) { take(item); });
    });
    return log.text;
  }

  std::mt19937 random;
  Log log;
  AsyncGenerator<std::string> items;
  Task<> consumer;
  bool aborts;
};

BOOST_AUTO_TEST_CASE(for_await_skips_only_ticks_that_nobody_can_see) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    expect(RestlessPair(seed, false).run(false), RestlessPair(seed, false).run(true));
    expect(RestlessPair(seed, true).run(false), RestlessPair(seed, true).run(false, true));
  }
}

BOOST_AUTO_TEST_CASE(teardown_frees_a_generator_in_mid_request) {
  Log log;
  rondo::run(simulated, [&] {
    auto numbers = count(log, 9);
    numbers.next();
    numbers.return_();
    rondo::EventLoop::current().stop();
  });
  expect(log.text, "start cleanup");
}

RONDO_TEST_CASE(a_moved_from_generator_is_a_clear_error) {
  Log log;
  auto numbers = count(log, 1);
  const auto other = std::move(numbers);
  expect_in(error_from([&] { numbers.next(); }), "empty AsyncGenerator");  // NOLINT(*-use-after-move)
  co_return;
}

RONDO_TEST_CASE(fail_and_propagate_end_it_and_run_its_clean_up) {
  const auto failing = [](Log& log, bool is_its_own) -> AsyncGenerator<int> {
    const Witness cleanup(log, "cleanup");
    co_yield 1;
    if (is_its_own) co_await rondo::fail(std::runtime_error("no"));
    co_await rondo::propagate(fail_after(1ms, "no"));
    co_yield 2;
  };
  for (const bool is_its_own : {true, false}) {
    Log log;
    auto numbers = failing(log, is_its_own);
    std::array requests{numbers.next(), numbers.next(), numbers.next()};
    expect(co_await outcome(rondo::all_settled(requests)), "[1,std::runtime_error: no,nullopt]");
    expect(log.text, "cleanup");
  }
}

RONDO_TEST_CASE(a_yielded_promise_whose_value_cannot_be_copied_fails_the_request) {
  struct Fragile {
    Fragile() = default;
    Fragile(Fragile&&) = default;
    Fragile(const Fragile& /*other*/) { throw std::runtime_error("copy"); }
  };
  auto items = []() -> AsyncGenerator<Fragile> {
    const auto ready = Promise<Fragile>::resolve(Fragile());
    co_yield ready;
  }();
  expect(co_await outcome(items.next().then([] {})), "std::runtime_error: copy");
}

BOOST_AUTO_TEST_CASE(a_generator_of_another_loop_is_a_clear_error) {
  Log log;
  auto numbers = rondo::run(simulated, [&] { return count(log, 1); });
  expect_in(rondo::run([&] { return error_from([&] { numbers.next(); }); }), "generator of another loop");
}

RONDO_TEST_CASE(a_for_await_that_is_aborted_in_its_body_takes_no_further_item) {
  auto numbers = []() -> AsyncGenerator<int> {
    for (int i = 1;; ++i) co_yield i;
  }();
  auto loop = rondo::for_await(numbers, [](int /*item*/) { return rondo::shield(rondo::delay(20ms)); });
  expect_in(co_await outcome(rondo::with_timeout(loop, 5ms)), "TimeoutError");
  expect(co_await outcome(numbers.next()), "2");
}

BOOST_AUTO_TEST_SUITE_END()
