#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(broadcast)

RONDO_TEST_CASE(each_subscriber_gets_what_was_sent_since_it_subscribed_and_then_the_end) {
  auto news = std::make_unique<rondo::Broadcast<std::string>>();
  auto early = news->subscribe(4);
  auto waiting = early.receive();
  news->send("a");
  auto late = news->subscribe(4);
  static_cast<void>(news->subscribe(1));
  expect(news->subscriber_count(), 2U);
  news->send("b");
  news->close();
  expect_in(error_from([&] { news->send("c"); }), "ClosedError");
  expect(co_await outcome(news->subscribe(1).receive()), "nullopt");
  expect_in(error_from([&] { return news->subscribe(0); }), "at least 1");
  news.reset();
  expect(co_await outcome(waiting), "a");
  for (auto* each : {&early, &late}) {
    expect(co_await outcome(each->receive()), "b");
    expect(co_await outcome(each->receive()), "nullopt");
  }
}

RONDO_TEST_CASE(one_that_fell_behind_is_told_once_and_a_lost_race_loses_neither_that_nor_an_item) {
  rondo::Broadcast<int> news;
  auto slow = news.subscribe(2);
  for (int i = 1; i <= 5; ++i) news.send(i);
  co_await rondo::race(Task<>::resolve(), slow.receive());
  const auto lagged = co_await slow.receive().settled();
  BOOST_TEST_REQUIRE(lagged.error_as<rondo::LaggedError>());
  expect(lagged.error_as<rondo::LaggedError>()->count(), 3U);
  co_await rondo::race(Task<>::resolve(), slow.receive());
  expect(co_await outcome(slow.receive()), "4");
  expect(co_await outcome(slow.receive()), "5");
}

RONDO_TEST_CASE(an_item_that_makes_way_may_own_the_subscriber) {
  rondo::Broadcast<std::shared_ptr<void>> news;
  news.send(std::make_shared<decltype(news.subscribe(1))>(news.subscribe(1)));
  news.send(nullptr);
  expect(news.subscriber_count(), 0U);
  co_return;
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(watch)

RONDO_TEST_CASE(changed_misses_no_change_since_the_last_look_and_gives_the_latest) {
  rondo::Watch<int> level(1);
  auto reader = level.subscribe();
  expect_in(co_await outcome(rondo::with_timeout(reader.changed(), 5ms)), "TimeoutError");
  level.set(2);
  level.set(3);
  co_await rondo::race(Task<>::resolve(), reader.changed());
  expect(co_await reader.changed(), 3);
  auto waiting = reader.changed();
  level.set(4);
  level.set(5);
  expect(co_await waiting, 5);
  level.set(6);
  expect(reader.get() + level.get(), 12);
  expect_in(co_await outcome(rondo::with_timeout(reader.changed(), 5ms)), "TimeoutError");
}

RONDO_TEST_CASE(a_change_that_nobody_takes_wakes_the_same_subscribers_next_wait) {
  rondo::Watch<int> level;
  auto reader = level.subscribe();
  auto other = level.subscribe();
  level.set(1);
  auto dropped = reader.changed();
  expect(co_await other.changed(), 1);
  auto next = rondo::with_timeout(reader.changed(), 5ms);
  auto others_next = rondo::with_timeout(other.changed(), 5ms);
  co_await rondo::delay(1ms);
  dropped = {};
  expect(co_await outcome(next), "1");
  expect_in(co_await outcome(others_next), "TimeoutError");
}

RONDO_TEST_CASE(a_change_is_still_new_once_all_that_were_given_it_have_dropped_it) {
  rondo::Watch<int> level;
  auto reader = level.subscribe();
  std::array waits{reader.changed(), reader.changed()};
  level.set(1);
  co_await rondo::delay(1ms);
  waits[0] = {};
  expect_in(co_await outcome(rondo::with_timeout(reader.changed(), 5ms)), "TimeoutError");
  waits[1] = {};
  expect(co_await outcome(rondo::with_timeout(reader.changed(), 5ms)), "1");
}

RONDO_TEST_CASE(a_wait_outlives_its_subscriber_and_no_wait_outlives_the_watch) {
  auto level = std::make_unique<rondo::Watch<int>>();
  auto waiting = level->subscribe().changed();
  level->set(1);
  expect(co_await waiting, 1);
  auto last = level->subscribe().changed();
  level.reset();
  expect_in(co_await outcome(last), "ClosedError");
}

RONDO_TEST_CASE(a_subscriber_sees_the_last_change_of_a_watch_that_has_gone) {
  auto level = std::make_unique<rondo::Watch<int>>();
  auto behind = level->subscribe();
  level->set(1);
  auto current = level->subscribe();
  auto waiting = current.changed();
  level.reset();
  expect_in(co_await outcome(waiting), "ClosedError");
  expect(co_await behind.changed(), 1);
  expect_in(co_await outcome(behind.changed()), "ClosedError");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(single_flight)

RONDO_TEST_CASE(callers_share_a_load_while_it_runs_and_nothing_is_kept) {
  Log log;
  rondo::SingleFlight<std::string, std::string> flights([&](const std::string& key) -> Task<std::string> {
    log(key);
    co_await rondo::delay(5ms);
    if (key == "bad") throw std::runtime_error("no");
    co_return key + '!';
  });
  std::array runs{flights.run("a"), flights.run("bad"), flights.run("a"), flights.run("bad")};
  expect(flights.size(), 2U);
  expect(co_await outcome(rondo::all_settled(runs)), "[a!,std::runtime_error: no,a!,std::runtime_error: no]");
  expect(flights.size(), 0U);
  expect(co_await flights.run("a"), "a!");
  expect(log.text, "a bad a");
}

RONDO_TEST_CASE(the_load_is_aborted_when_its_last_caller_has_gone_or_with_its_owner) {
  Log log;
  auto flights =
      std::make_unique<rondo::SingleFlight<int, void>>([&](int) { return wait_for_abort(log, "load"); });
  auto first = rondo::with_timeout(flights->run(1), 5ms);
  auto second = rondo::with_timeout(flights->run(1), 9ms);
  co_await first.settled();
  expect(log.text, "");
  co_await second.settled();
  expect(log.text, "load");
  auto third = flights->run(1);
  flights.reset();
  expect(log.text, "load load");
  expect_in(co_await outcome(third), "ClosedError");
}

RONDO_TEST_CASE(a_load_may_throw_at_once_or_give_a_promise) {
  rondo::SingleFlight<int, int> flights(
      [](int key) { return key == 0 ? throw key : Promise<int>::resolve(key); });
  expect(co_await outcome(flights.run(0)), "int");
  expect(co_await outcome(flights.run(2)), "2");
  expect(flights.size(), 0U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(building_blocks)

RONDO_TEST_CASE(a_wait_list_serves_in_order_and_forgets_an_aborted_wait) {
  auto list = std::make_unique<rondo::WaitList<int, std::string>>();
  std::array waits{list->wait("a"), list->wait("b"), list->wait("c"), list->wait("d"), list->wait("e")};
  waits[0].abort();
  expect(list->front(), "b");
  BOOST_TEST((list->wake_one(1) && list->wake_one(after(1ms, 2)) && list->fail_one(3)));
  list.reset();
  expect(co_await outcome(rondo::all_settled(waits)),
         "[rondo::AbortError,1,2,int,rondo::ClosedError: what was waited for has been destroyed]");
  rondo::WaitList<> empty;
  BOOST_TEST((empty.empty() && !empty.wake_one() && !empty.fail_one(1)));
  expect_in(error_from([&] { empty.front(); }), "empty WaitList");
}

RONDO_TEST_CASE(a_reserved_value_goes_back_only_if_nobody_takes_it) {
  Log log;
  const auto give_back = [&](int number) { log(number); };
  expect(co_await rondo::reserve(1, give_back), 1);
  co_await rondo::race(Task<>::resolve(), rondo::reserve(2, give_back).settled());
  rondo::reserve(3, give_back);
  expect(log.text, "2 3");
}

RONDO_TEST_CASE(held_calls_of_one_object_are_made_by_its_flush_or_destructor_and_no_other) {
  Log log;
  const auto call = [&](const char* name) { return [&log, name] { return log(name), Task<>::resolve(); }; };
  const auto body = [&]() -> Task<> {
    co_await Task<>::resolve();
    const auto free = rondo::unless_aborted(call("free"));
    rondo::HeldCalls held;
    const auto flushed = held.unless_aborted(call("flushed"));
    log("before");
    held.flush();
    held.unless_aborted(call("destroyed"));
  };
  auto task = body();
  task.abort();
  co_await task;
  expect(log.text, "before flushed destroyed free");
}

RONDO_TEST_CASE(with_lock_holds_the_lock_until_the_action_has_finished_and_skips_it_after_an_abort) {
  Log log;
  rondo::Mutex mutex;
  auto slow = mutex.with_lock([&]() -> Task<int> {
    co_await rondo::delay(5ms);
    log("slow");
    co_return 1;
  });
  auto skipped = mutex.with_lock(log.later("skipped"));
  auto failing = mutex.with_lock([] { throw 2; });
  auto quick = mutex.with_lock([&] { return log("quick"), 3; });
  rondo::set_timeout([&] { skipped.abort(); }, 1ms);
  expect(co_await slow + co_await quick, 4);
  expect(co_await outcome(failing), "int");
  expect(co_await outcome(skipped), aborted);
  auto arrived = mutex.with_lock(log.later("arrived"));
  arrived.abort();
  expect(co_await outcome(arrived), aborted);
  expect(log.text, "slow quick");
  BOOST_TEST(!mutex.is_locked());
}

BOOST_AUTO_TEST_CASE(a_lock_that_is_released_between_runs_goes_to_its_waiter) {
  Log log;
  rondo::EventLoop loop;
  rondo::Mutex mutex;
  auto guard = mutex.try_lock();
  loop.run([&] { mutex.with_lock(log.later("locked")); });
  guard.reset();
  loop.run();
  expect(log.text, "locked");
}

BOOST_AUTO_TEST_CASE(a_loop_local_is_one_value_for_each_loop_that_outlives_its_coroutines) {
  static rondo::LoopLocal<std::optional<Witness>> older;
  static rondo::LoopLocal<std::optional<Witness>> younger;
  Log log;
  for (int round = 0; round < 2; ++round) {
    rondo::run([&] {
      BOOST_TEST(!older->has_value());
      wait_for_abort(log, "frame");
      older->emplace(log, "older");
      (*younger).emplace(log, "younger");
      rondo::EventLoop::current().stop();
    });
    expect(std::exchange(log.text, ""), "frame younger older");
  }
  expect_in(error_from([] { older.get(); }), "needs a running loop");
}

BOOST_AUTO_TEST_SUITE_END()
