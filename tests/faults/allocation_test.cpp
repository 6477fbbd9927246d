#include <boost/asio/post.hpp>

#include "fail_each_allocation.hpp"

using namespace test;

namespace {

Task<int> adopt_from(Promise<int> source) { co_return source; }

rondo::AsyncGenerator<int> two_items() {
  co_yield 1;
  co_yield after(1ms, 2);
}

}  // namespace

BOOST_AUTO_TEST_CASE(chains) {
  fail_each_allocation(
      [] {
        return adopt_from(Promise<int>([](auto resolve) { resolve(after(1ms, 1)); }))
            .then([step = 1](int value) { return after(1ms, value + step); })
            .finally([] { return rondo::delay(1ms); })
            .then([](int value) -> int { throw value; })
            .catch_([](int value) { return value + 1; });
      },
      3);
}

BOOST_AUTO_TEST_CASE(combinators) {
  fail_each_allocation(
      []() -> Task<int> {
        std::vector<Task<int>> tasks(2);
        for (auto& task : tasks) task = after(1ms, 1);
        const auto values = co_await rondo::all(tasks);
        const auto outcomes = co_await rondo::all_settled(after(1ms, 1));
        const int first = co_await rondo::race(after(1ms, 1), after(2ms, 1));
        const int second = co_await rondo::any(after(1ms, 1).share());
        co_return values.at(1) + std::get<0>(outcomes).value() + first + second;
      },
      4);
}

BOOST_AUTO_TEST_CASE(queues_and_timers) {
  int count = 0;
  fail_each_allocation(
      [&]() -> Task<int> {
        const auto add = [&count] { ++count; };
        count = 0;
        rondo::next_tick(add);
        rondo::queue_microtask(add);
        rondo::set_immediate(add);
        rondo::set_timeout(add, 2ms).refresh();
        rondo::set_interval(add, 4ms).unref();
        co_await rondo::delay(9ms);
        co_await boost::asio::post(rondo::EventLoop::current().executor(), rondo::use_task);
        co_return count;
      },
      6);
}

BOOST_AUTO_TEST_CASE(generators) {
  int sum = 0;
  fail_each_allocation(
      [&]() -> Task<int> {
        sum = 0;
        co_await rondo::for_await(two_items(), [&sum](int item) { return (sum += item) < 3; });
        co_return sum;
      },
      3);
}

BOOST_AUTO_TEST_CASE(scopes_and_sharing) {
  fail_each_allocation(
      []() -> Task<int> {
        rondo::Mutex mutex;
        rondo::Watch<int> level;
        rondo::Broadcast<int> news;
        rondo::SingleFlight<int, int> flights([](int key) { return after(1ms, key); });
        auto reader = level.subscribe();
        auto listener = news.subscribe(1);
        rondo::TaskScope scope;
        scope.spawn([&] { return mutex.with_lock(rondo::never<>); });
        level.set(1);
        news.send(2);
        const auto arrived = co_await rondo::first_of(reader.changed(), rondo::never());
        const std::optional<int> item = co_await listener.receive();
        const int loaded = co_await flights.run(3);
        co_await scope.stop();
        co_return std::get<0>(arrived).value() + item.value() + loaded;
      },
      6);
}

BOOST_AUTO_TEST_CASE(coordination) {
  const rondo::AsyncLocal<int> local;
  const auto body = [&](rondo::TaskGroup& group) -> Task<int> {
    rondo::Channel<int> channel(0);
    rondo::Mutex mutex;
    const rondo::AbortController controller;
    const auto signal = rondo::AbortSignal::any(controller.signal(), rondo::AbortSignal::timeout(1h));
    const auto guard = co_await rondo::with_signal(mutex.lock(), signal);
    group.spawn([] { return rondo::delay(1ms); });
    const auto both =
        co_await rondo::all(rondo::with_timeout(channel.receive(), 1h), channel.send(*local.get()));
    co_return *std::get<0>(both);
  };
  fail_each_allocation([&] { return local.run(7, [&] { return rondo::with_group(body); }); }, 7);
}
