#include <ranges>

#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(conservation)

using Numbers = rondo::Channel<int>;

std::string drain(Numbers& channel) {
  Log log;
  while (const auto item = channel.try_receive()) log(*item);
  return log.text;
}

void fill(Numbers& channel, int count) {
  for (int i = 1; i <= count; ++i) BOOST_REQUIRE(channel.try_send(i));
}

/// Runs `body` in a coroutine that has been aborted, and gives how that ended.
template <class Body>
Task<std::string> when_aborted(const Body& body) {
  auto task = body(Task<>::resolve());
  task.abort();
  co_return co_await outcome(task);
}

Task<> send_twice(Numbers& out) {
  co_await out.send(1);
  co_await out.send(2);
}

Task<> send_with_audit(Numbers& out) {
  Numbers audit(1);
  audit.send(0);
  audit.close();
  co_await out.send(1);
}

RONDO_TEST_CASE(an_aborted_coroutine_sends_nothing_through_any_wrapper) {
  Numbers out(9);
  const std::vector<std::function<Task<>()>> sends{
      [&] { return out.send(1); },
      [&] { return send_twice(out); },
      [&] { return rondo::all(out.send(1), send_with_audit(out)); },
      [&] { return rondo::all(out.send(1), out.send(2)); },
      [&] { return rondo::with_timeout(out.send(1), 1s); },
      [&] { return rondo::retry([&] { return out.send(1); }); },
      [&] { return Task<>::resolve().then([&] { return out.send(1); }); },
      [&] { return rondo::with_group([&](rondo::TaskGroup& group) { group.add(out.send(1)); }); },
      [&] { return rondo::offload([&] { BOOST_ERROR("the work was started"); }); },
  };
  for (const auto& send : sends) {
    const auto body = [&](Task<> abort_comes) -> Task<> {
      co_await abort_comes;
      co_await send();
    };
    expect(co_await when_aborted(body), aborted);
    co_await rondo::delay(1ms);
    expect(drain(out), "");
  }
}

RONDO_TEST_CASE(its_shielded_and_unawaited_sends_happen_in_order_and_before_a_close) {
  Numbers out(9);
  const auto body = [&](Task<> abort_comes) -> Task<> {
    co_await abort_comes;
    co_await rondo::shield(send_twice(out));
    out.send(3);
    auto named = out.send(4);
    BOOST_TEST(out.try_send(5));
    auto last = out.send(6);
    out.close();
    co_await rondo::shield(std::move(last));
  };
  expect(co_await when_aborted(body), "done");
  expect(drain(out), "1 2 3 4 5 6");
}

RONDO_TEST_CASE(it_leaves_a_waiting_sender_waiting_and_a_generator_unstarted) {
  Log log;
  Numbers rendezvous(0);
  auto sending = rendezvous.send(1).then(log.later("sent"));
  const auto generate = [&]() -> rondo::AsyncGenerator<int> {
    log("started");
    co_yield 1;
  };
  auto numbers = generate();
  for (int way = 0; way < 3; ++way) {
    const auto body = [&](Task<> abort_comes) -> Task<> {
      co_await abort_comes;
      if (way == 0) co_await rendezvous.receive();
      if (way == 1) co_await numbers.next();
      co_await rondo::for_await(numbers, [](int) {});
    };
    expect(co_await when_aborted(body), aborted);
  }
  co_await rondo::delay(1ms);
  expect(log.text, "");
  sending.abort();
}

RONDO_TEST_CASE(a_coroutine_that_aborts_itself_starts_nothing_either) {
  Numbers out(1);
  Task<> self;
  const auto body = [&]() -> Task<> {
    co_await rondo::next_microtask();
    BOOST_TEST(!rondo::is_aborted());
    self.abort();
    BOOST_TEST(rondo::is_aborted());
    co_await out.send(1);
  };
  self = body();
  expect(co_await outcome(self), aborted);
  BOOST_TEST(!rondo::is_aborted());
  expect(drain(out), "");
}

RONDO_TEST_CASE(nor_does_one_that_is_aborted_by_the_clean_up_of_a_task_that_it_lets_go) {
  Numbers out(1);
  Task<> self;
  const auto body = [&]() -> Task<> {
    co_await rondo::next_microtask();
    rondo::never().finally([&] { self.abort(); }).abort();
    co_await out.send(1);
  };
  self = body();
  expect(co_await outcome(self), aborted);
  expect(drain(out), "");
}

RONDO_TEST_CASE(no_wrapper_of_an_aborted_coroutine_gets_a_lock_a_change_or_a_reserved_value) {
  Log log;
  rondo::Mutex mutex;
  rondo::Watch<int> level;
  auto reader = level.subscribe();
  level.set(1);
  const auto wrapper = [&](auto operation) -> Task<> {
    static_cast<void>(co_await operation);
    log("got it");
  };
  const auto body = [&](Task<> abort_comes) -> Task<> {
    co_await abort_comes;
    co_await rondo::all(wrapper(mutex.lock()), wrapper(reader.changed()),
                        wrapper(rondo::reserve(1, log.later("back"))));
  };
  expect(co_await when_aborted(body), aborted);
  expect(log.text, "back");
  expect(co_await reader.changed(), 1);
}

RONDO_TEST_CASE(is_aborted_speaks_of_the_running_coroutine_and_not_of_its_caller) {
  Log log;
  const auto clean_up = [&]() -> Task<> {
    log(rondo::is_aborted());
    co_await rondo::next_microtask();
    log(rondo::is_aborted());
  };
  const auto body = [&](Task<> abort_comes) -> Task<> {
    co_await abort_comes;
    auto cleaning = rondo::shield(clean_up());
    log(rondo::is_aborted());
    co_await cleaning;
    log(rondo::is_aborted());
  };
  co_await when_aborted(body);
  expect(log.text, "0 1 0 1");
}

RONDO_TEST_CASE(a_loser_gives_back_at_the_decision_while_the_race_still_waits_for_another) {
  Log log;
  Numbers in(3);
  rondo::Mutex mutex;
  fill(in, 3);
  auto receiving = in.receive();
  auto locking = mutex.lock();
  auto racing = rondo::race(Task<>::resolve(), receiving, locking, clean_up_slowly(log, "slow", 1h));
  co_await rondo::delay(1ms);
  expect(drain(in), "1 2 3");
  BOOST_TEST(!mutex.is_locked());
  co_await racing;
}

RONDO_TEST_CASE(so_does_one_that_is_itself_waiting_for_a_clean_up) {
  Log log;
  Numbers in(1);
  using Item = std::optional<int>;
  const auto slow = [&] { return clean_up_slowly(log, "slow", 1h).then([] { return Item(); }); };
  const auto both = [&] { return rondo::all(in.receive(), slow()); };
  const auto either = [&](bool is_slow) { return is_slow ? slow() : in.receive(); };
  const auto check = [&](auto loser) -> Task<> {
    auto racing = rondo::race(rondo::delay(1ms), loser);
    co_await rondo::delay(2ms);
    expect(drain(in), "1");
    co_await racing;
  };
  fill(in, 1), co_await check(both());
  fill(in, 1), co_await check(rondo::all(both()).settled());
  fill(in, 1), co_await check(rondo::with_timeout(both(), 5h).finally([] {}));
  fill(in, 1), co_await check(rondo::race(in.receive(), slow()));
  fill(in, 1), co_await check(rondo::first_of(Task<>::reject(1), in.receive(), slow()));
  fill(in, 1), co_await check(in.receive().finally([] { return rondo::delay(1h); }));
  fill(in, 1), co_await check(rondo::with_group([&](auto& group) { return group.add(slow()), in.receive(); }));
  fill(in, 1), co_await check(rondo::map_concurrent(std::array{false, true}, 2, either));
}

RONDO_TEST_CASE(a_shielded_loser_still_does_all_of_its_work) {
  Log log;
  const auto work = [&](int number) { return log(number), after(2ms, number); };
  co_await rondo::race(rondo::delay(1ms), rondo::shield(rondo::map_concurrent(std::array{1, 2, 3}, 1, work)));
  expect(log.text, "1 2 3");
}

RONDO_TEST_CASE(items_that_came_back_go_to_receives_in_the_order_of_the_calls) {
  const auto quick = [](Task<std::optional<int>> inner) -> Task<int> { co_return (co_await inner).value(); };
  const auto count = []() -> rondo::AsyncGenerator<int> {
    for (int number = 1;; ++number) co_yield number;
  };
  for (int way = 0; way < 6; ++way) {
    Numbers in(2);
    fill(in, 2);
    auto numbers = count();
    const auto next = [&] { return way < 3 ? in.receive() : numbers.next(); };
    std::vector<Task<std::optional<int>>> dropped(way % 3);
    for (auto& each : dropped) each = next();
    co_await rondo::delay(1ms);
    dropped.clear();
    auto first = next();
    expect(co_await quick(next()), 2);
    expect(co_await outcome(first), "1");
  }
}

RONDO_TEST_CASE(a_select_gets_an_item_that_comes_back_to_a_closed_channel) {
  for (const bool closes_first : {true, false}) {
    Numbers closing(1);
    Numbers idle(1);
    fill(closing, 1);
    auto dropped = closing.receive();
    if (closes_first) closing.close();
    auto selecting = rondo::with_timeout(rondo::select(closing, idle), 5ms);
    closing.close();
    dropped = {};
    const auto item = co_await selecting;
    expect(std::get<0>(item.value()), 1);
  }
}

RONDO_TEST_CASE(an_error_that_is_only_passed_on_goes_back_from_a_lost_race) {
  const auto failing = []() -> rondo::AsyncGenerator<int> {
    co_await fail_after(1ms, "lost");
    co_yield 1;
  };
  const auto pass_on = [](auto inner) -> Task<> { co_await rondo::propagate(inner); };
  for (const bool is_mapped : {true, false}) {
    auto numbers = failing();
    const auto next = [&](int /*item*/) { return numbers.next(); };
    auto loser = is_mapped ? rondo::map_concurrent(std::array{0}, 1, next).then([] {}) : pass_on(next(0));
    co_await rondo::delay(2ms);
    co_await rondo::race(Task<>::resolve(), loser);
    expect(co_await outcome(numbers.next()), "std::runtime_error: lost");
  }
}

RONDO_TEST_CASE(an_item_that_comes_back_is_taken_before_those_that_later_receives_hold_or_wait_for) {
  Log log;
  Numbers in(3);
  fill(in, 2);
  auto first = in.receive();
  auto second = rondo::with_timeout(in.receive(), 1h);
  auto third = rondo::with_timeout(in.receive(), 1h);
  co_await rondo::delay(1ms);
  co_await rondo::race(Task<>::resolve(), first);
  co_await rondo::delay(1ms);
  log(*co_await second);
  log(*co_await third);
  expect(log.text, "1 2");
}

RONDO_TEST_CASE(the_end_of_a_channel_does_not_overtake_an_item_that_comes_back) {
  Numbers in(1);
  fill(in, 1);
  in.close();
  auto first = in.receive();
  auto second = in.receive();
  first = {};
  expect(co_await outcome(second), "1");
  expect(co_await outcome(in.receive()), "nullopt");
}

RONDO_TEST_CASE(a_failed_all_and_a_failed_clean_up_give_their_items_back) {
  Numbers in(3);
  fill(in, 3);
  auto first = in.receive();
  auto second = in.receive();
  co_await rondo::all(first, second, fail_after(1ms, "no")).settled();
  auto third = in.receive();
  co_await third.finally([] { throw 1; }).settled();
  expect(drain(in), "1 2 3");
}

RONDO_TEST_CASE(map_concurrent_gives_its_items_back_if_it_fails_times_out_or_loses) {
  Numbers in(3);
  const auto receive = [&](int count) {
    return rondo::map_concurrent(std::views::iota(0, count), 2, [&](int position) {
      if (position == 1) return after(1ms, std::optional(0));
      return position == 5 ? fail_after<std::optional<int>>(1ms, "sixth") : in.receive();
    });
  };
  fill(in, 3);
  expect_in(co_await outcome(rondo::with_timeout(receive(5), 5ms)), "TimeoutError");
  expect(co_await outcome(receive(6)), "std::runtime_error: sixth");
  auto loser = receive(4);
  co_await rondo::delay(5ms);
  co_await rondo::race(Task<>::resolve(), loser);
  expect(co_await outcome(receive(3)), "[1,0,2]");
  expect(drain(in), "3");
}

RONDO_TEST_CASE(an_item_finds_its_way_back_through_a_long_line_of_wrappers) {
  Numbers in(1);
  fill(in, 1);
  auto task = in.receive();
  for (int i = 0; i < 100'000; ++i) task = rondo::race(task);
  co_await rondo::delay(1ms);
  expect(in.size(), 0U);
  task = {};
  expect(drain(in), "1");
}

RONDO_TEST_CASE(first_of_gives_every_value_that_arrived_and_joins_the_rest) {
  Log log;
  const auto [early, late, slow] = co_await rondo::first_of(after(1ms, 1), after(1ms, std::string("b")),
                                                            clean_up_slowly(log, "joined", 5ms));
  expect(text_of(early) + ' ' + text_of(late) + ' ' + text_of(slow), "1 nullopt nullopt");
  expect(log.text, "joined");
  const auto [first, second] = co_await rondo::first_of(Task<int>::resolve(1), Task<int>::resolve(2));
  expect(text_of(first) + text_of(second), "12");
}

RONDO_TEST_CASE(first_of_fails_with_its_first_input_unless_that_would_lose_a_value) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  Numbers in(1);
  fill(in, 1);
  const auto failed = co_await rondo::first_of(Task<>::reject(1), in.receive(), rondo::never()).settled();
  expect(describe(failed.error()) + ' ' + drain(in) + log.text, "int 1");
  const auto kept = co_await rondo::first_of(Task<>::reject(1), Task<int>::resolve(2));
  expect(text_of(std::get<1>(kept)) + ' ' + log.text, "2 int");
  fill(in, 1);
  const auto mixed =
      co_await rondo::first_of(Task<>::reject(1), rondo::all(in.receive(), Task<int>::resolve(3)));
  expect(std::get<1>(std::get<1>(mixed).value()), 3);
  rondo::Mutex mutex;
  const auto unlocked = co_await rondo::first_of(Task<>::reject(1), mutex.lock()).settled();
  BOOST_TEST((unlocked.rejected() && !mutex.is_locked()));
}

BOOST_AUTO_TEST_SUITE_END()
