#include <random>

#include "helpers.hpp"

using namespace test;
using rondo::Channel;

BOOST_AUTO_TEST_SUITE(channel)

RONDO_TEST_CASE(a_full_channel_makes_senders_wait_and_keeps_their_order) {
  for (const std::size_t capacity : {0U, 2U}) {
    Log log;
    Channel<int> channel(capacity);
    for (int i = 0; i < 4; ++i) channel.send(i).then(log.later("sent"));
    co_await rondo::delay(1ms);
    expect(log.text, capacity == 0 ? "" : "sent sent");
    expect(channel.size(), capacity);
    expect(channel.try_send(9), false);
    channel.close();
    expect_in(co_await outcome(channel.send(9)), "ClosedError: the channel is closed");
    for (int i = 0; i < 4; ++i) expect(co_await outcome(channel.receive()), std::to_string(i));
    expect(co_await outcome(channel.receive()), "nullopt");
  }
}

RONDO_TEST_CASE(receivers_are_served_in_order_and_released_by_close) {
  Channel<std::unique_ptr<int>> channel(1);
  auto first = channel.receive();
  auto second = channel.receive();
  expect(channel.try_send(std::make_unique<int>(1)), true);
  channel.close();
  auto refused = std::make_unique<int>(2);
  expect(channel.try_send(std::move(refused)), false);
  expect(*refused, 2);  // NOLINT(*-use-after-move)
  expect(**co_await first, 1);
  expect((co_await second).has_value(), false);
}

RONDO_TEST_CASE(an_aborted_wait_leaves_the_line) {
  Channel<int> channel(0);
  auto receiving = channel.receive();
  auto selecting = rondo::select(channel, channel);
  receiving.abort();
  selecting.abort();
  auto sending = channel.send(1);
  sending.abort();
  expect(co_await outcome(receiving), aborted);
  expect(co_await outcome(selecting.then([] {})), aborted);
  expect(co_await outcome(sending), aborted);
  expect(channel.try_receive().has_value(), false);
}

Task<> consume(Channel<int>& channel, Log& log) {
  for (;;) {
    const auto item = co_await rondo::with_timeout(channel.receive(), 1h);
    log(*item);
  }
}

RONDO_TEST_CASE(an_abort_in_the_same_turn_as_a_send_loses_no_item) {
  Log log;
  Channel<int> channel(4);
  auto consumer = consume(channel, log);
  for (int i = 1; i <= 3; ++i) channel.send(i);
  consumer.abort();
  expect(co_await outcome(consumer), aborted);
  expect(log.text, "1");
  expect(text_of(channel.try_receive()), "2");
  expect(text_of(channel.try_receive()), "3");
}

RONDO_TEST_CASE(an_item_that_loses_a_race_goes_back) {
  Channel<int> first(1);
  Channel<int> second(1);
  auto raced = rondo::race(first.receive(), second.receive());
  first.send(1);
  second.send(2);
  expect(co_await outcome(raced), "1");
  expect(co_await outcome(second.receive()), "2");
}

RONDO_TEST_CASE(destroying_a_channel_fails_its_waiters) {
  auto empty = std::make_unique<Channel<int>>(0);
  auto full = std::make_unique<Channel<int>>(0);
  Channel<int> other(0);
  auto receiving = empty->receive();
  auto selecting = rondo::select(other, *empty).then([] {});
  auto sending = full->send(1);
  empty.reset();
  full.reset();
  const std::string destroyed = "rondo::ClosedError: the channel was destroyed";
  expect(co_await outcome(receiving), destroyed);
  expect(co_await outcome(selecting), destroyed);
  expect(co_await outcome(sending), destroyed);
  expect(other.try_send(1), false);
}

BOOST_AUTO_TEST_CASE(waits_on_a_channel_that_died_between_two_runs_can_still_be_aborted) {
  rondo::EventLoop loop(simulated);
  Task<> waits;
  {
    Channel<int> empty(0);
    Channel<int> full(0);
    loop.run([&] { waits = rondo::all(empty.receive(), full.send(1)).then([] {}); });
  }
  expect(loop.run([&] { return waits.abort(), outcome(waits); }), aborted);
}

RONDO_TEST_CASE(select_takes_turns_among_busy_channels) {
  Log log;
  Channel<int> numbers(9);
  Channel<std::string> words(9);
  for (int i = 0; i < 3; ++i) numbers.send(i), words.send("w");
  words.send("last");
  numbers.close();
  words.close();
  while (const auto item = co_await rondo::select(numbers, words)) std::visit(log, *item);
  expect(log.text, "0 w 1 w 2 w last");
}

RONDO_TEST_CASE(select_over_three_channels_under_load_delivers_each_item_exactly_once) {
  constexpr int per_channel = 3000;
  std::mt19937 random(11);
  Channel<int> a(0);
  Channel<int> b(1);
  Channel<int> c(8);
  std::vector<int> deliveries(std::size_t{3} * per_channel);
  int timeouts = 0;
  const auto produce = [&](Channel<int>& channel, int first) -> Task<> {
    for (int i = first; i < first + per_channel; ++i) {
      if (random() % 8 == 0) co_await rondo::delay(random() % 5 * 1ms);
      co_await channel.send(i);
    }
    channel.close();
  };
  const auto drain = [&]() -> Task<> {
    for (;;) {
      const auto item = co_await rondo::with_timeout(rondo::select(a, b, c), 1ms).settled();
      if (item && !item.value()) co_return;
      item ? std::visit([&](int value) { ++deliveries.at(value); }, *item.value()) : void(++timeouts);
    }
  };
  co_await rondo::all(produce(a, 0), produce(b, per_channel), produce(c, 2 * per_channel), drain(), drain());
  expect(std::count(deliveries.begin(), deliveries.end(), 1), 3 * per_channel);
  BOOST_TEST(timeouts > 0);
}

RONDO_TEST_CASE(the_item_of_a_dropped_select_goes_back_to_its_own_channel) {
  rondo::Channel<int> numbers(1);
  rondo::Channel<std::string> words(1);
  co_await words.send("kept");
  static_cast<void>(rondo::select(numbers, words));
  expect(text_of(numbers.try_receive()), "nullopt");
  expect(text_of(words.try_receive()), "kept");
}

RONDO_TEST_CASE(items_that_come_back_keep_their_order) {
  rondo::Channel<int> channel(8);
  for (int i = 1; i <= 5; ++i) channel.send(i);
  std::array taken{channel.receive(), channel.receive(), channel.receive(), channel.receive()};
  for (const int index : {1, 0}) taken.at(index) = {};
  auto first_again = channel.receive();
  for (const int index : {2, 3}) taken.at(index) = {};
  first_again = {};
  expect(channel.size(), 5U);
  Log log;
  while (const auto item = channel.try_receive()) log(*item);
  expect(log.text, "1 2 3 4 5");
  co_return;
}

RONDO_TEST_CASE(an_item_passes_many_dropped_receivers_in_constant_stack) {
  rondo::Channel<int> channel(1);
  for (int i = 0; i < 200'000; ++i) static_cast<void>(channel.receive());
  auto last = channel.receive();
  co_await channel.send(7);
  expect(co_await outcome(last), "7");
}

RONDO_TEST_CASE(an_item_whose_move_may_throw_comes_back_through_a_timeout) {
  static_assert(!std::is_nothrow_move_constructible_v<std::deque<int>>);
  rondo::Channel<std::deque<int>> channel(1);
  channel.send(std::deque<int>(3));
  static_cast<void>(rondo::with_timeout(channel.receive(), 1s));
  co_await rondo::delay(5ms);
  expect(channel.try_receive().value_or(std::deque<int>()).size(), 3U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(semaphore)

Task<> hold(rondo::Semaphore& semaphore, Log& log, int name) {
  const auto permit = co_await semaphore.acquire();
  log(name);
  co_await rondo::delay(10ms);
}

RONDO_TEST_CASE(waiters_are_served_in_order_and_nobody_jumps_the_line) {
  Log log;
  rondo::Semaphore semaphore(2);
  std::vector<Task<>> holders(6);
  for (int i = 0; i < 6; ++i) holders.at(i) = hold(semaphore, log, i);
  holders[3].abort();
  expect(semaphore.try_acquire().has_value(), false);
  co_await rondo::all_settled(holders);
  expect(log.text, "0 1 2 4 5");
  expect(now_ms(), 30);
  expect(semaphore.available(), 2U);
  expect_in(error_from([] { rondo::Semaphore(0); }), "at least one permit");
}

RONDO_TEST_CASE(an_abort_in_the_same_turn_as_a_release_loses_no_lock) {
  Log log;
  rondo::Mutex mutex;
  auto guard = co_await mutex.lock();
  auto waiter = rondo::spawn([&]() -> Task<> {
    auto second = co_await mutex.lock();
    log("locked");
    second.release();
    second = co_await mutex.lock();
    log("not reached");
  });
  guard.release();
  waiter.abort();
  expect(co_await outcome(waiter), aborted);
  expect(log.text, "locked");
  expect(mutex.is_locked(), false);
}

RONDO_TEST_CASE(many_dropped_requests_pass_the_lock_on_in_constant_stack) {
  rondo::Mutex mutex;
  auto guard = mutex.try_lock();
  for (int i = 0; i < 200'000; ++i) static_cast<void>(mutex.lock());
  auto last = mutex.lock();
  guard.reset();
  expect(static_cast<bool>(co_await last), true);
}

RONDO_TEST_CASE(destroying_a_mutex_fails_its_waiters_and_spares_its_guard) {
  auto mutex = std::make_unique<rondo::Mutex>();
  const auto guard = co_await mutex->lock();
  auto waiting = mutex->lock().then([] {});
  mutex.reset();
  expect_in(co_await outcome(waiting), "ClosedError");
}

RONDO_TEST_CASE(assigning_to_a_permit_gives_the_old_one_back) {
  rondo::Semaphore semaphore(2);
  auto permit = co_await semaphore.acquire();
  permit = co_await semaphore.acquire();
  expect(semaphore.available(), 1U);
}

BOOST_AUTO_TEST_SUITE_END()
