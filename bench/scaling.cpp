// Times each feature at sizes from 10 to 1,000,000, and then on each kind of loop. A row whose cost for one
// operation keeps growing is a fault. usage: scaling [PART_OF_A_NAME]
#include <algorithm>
#include <boost/asio/post.hpp>
#include <print>
#include <random>
#include <rondo/browser.hpp>

#include "bench.hpp"

namespace {

using namespace std::chrono_literals;
using rondo::Promise, rondo::Task;
using Size = std::size_t;

Task<> ticking() { co_await rondo::next_microtask(); }
Task<> waiting(Promise<> shared) { co_await shared; }

template <class T>
Task<T> echo(T value) {
  co_await rondo::next_microtask();
  co_return value;
}

template <class Make>
auto many(Size n, Make make) {
  std::vector<decltype(make(n))> items;
  items.reserve(n);
  for (Size i = 0; i < n; ++i) items.push_back(make(i));
  return items;
}

template <class T>
void shuffle(std::vector<T>& items) {
  std::shuffle(items.begin(), items.end(), std::minstd_rand(1));
}

Task<> await_strings(Size n) {
  std::string text(40, 'x');
  for (Size i = 0; i < n; ++i) text = co_await echo(std::move(text));
}

Task<> chain_boxes(Size n) {
  auto chain = echo(std::make_unique<int>());
  for (Size i = 0; i < n; ++i) chain = chain.then([](std::unique_ptr<int> box) { return box; });
  co_await chain;
}

Task<> chain_coroutines(Size n) {
  auto chain = Promise<std::string>::resolve(std::string(40, 'x'));
  for (Size i = 0; i < n; ++i) chain = chain.then(echo<std::string>);
  co_await chain;
}

Task<> huge_all(Size n) {
  return rondo::all(many(n, [](Size) { return ticking(); }));
}

Task<> huge_race(Size n) {
  return rondo::race(many(n, [](Size i) { return i == 0 ? ticking() : rondo::delay(1h); }));
}

Task<> huge_group(Size n) {
  return rondo::with_group([n](rondo::TaskGroup& group) {
    for (Size i = 0; i < n; ++i) group.spawn(ticking);
  });
}

Task<> map_items(Size n) {
  return rondo::map_concurrent(std::vector<int>(n), 64, [](int) { return ticking(); });
}

Task<> abort_waiters_of_one_promise(Size n) {
  const auto shared = Promise<>::with_resolvers();
  auto tasks = many(n, [&](Size) { return waiting(shared.promise); });
  shuffle(tasks);
  for (const auto& task : tasks) task.abort();
  co_await rondo::all_settled(tasks);
}

Task<> abort_through_one_signal(Size n) {
  const rondo::AbortController controller;
  auto tasks = many(n, [&](Size) {
    return rondo::with_signal(rondo::delay(1h), rondo::AbortSignal::any(controller.signal()));
  });
  controller.abort();
  co_await rondo::all_settled(tasks);
}

Task<> abort_deep_chain(Size n) {
  auto task = rondo::delay(1h);
  for (Size i = 0; i < n; ++i)
    task = [](Task<> inner) -> Task<> { co_await rondo::propagate(inner); }(std::move(task));
  task.abort();
  co_await task.settled();
}

Task<> timeouts(Size n) {
  for (Size i = 0; i < n; ++i) co_await rondo::with_timeout(ticking(), 30s);
}

Task<> clear_distinct_timers(Size n) {
  auto timers = many(n, [](Size i) { return rondo::set_timeout([] {}, 1h + (i * 7919 % 1'000'003) * 1ms); });
  shuffle(timers);
  for (const auto& timer : timers) rondo::clear_timeout(timer);
  co_return;
}

Task<> select_items(Size n) {
  rondo::Channel<std::string> first(16);
  rondo::Channel<int> second(16);
  for (Size i = 0; i < n; ++i) i % 2 == 0 ? first.send("text") : second.send(1);
  for (Size i = 0; i < n; ++i) co_await rondo::select(first, second);
}

Task<> contend_for_mutex(Size n) {
  rondo::Mutex mutex;
  const auto hold = [&](Size) -> Task<> { const auto guard = co_await mutex.lock(); };
  co_await rondo::all(many(n, hold));
}

Task<> emit_and_unsubscribe(Size n) {
  rondo::EventEmitter<int> emitter;
  auto subscriptions = many(n, [&](Size) { return emitter.on([](int) {}); });
  emitter.emit(1);
  shuffle(subscriptions);
  co_return;
}

Task<> observe_one_value(Size n) {
  rondo::Observable<int> value;
  const auto observers =
      many(n, [&](Size) { return std::make_unique<rondo::MutationObserver>([](const auto&) {}); });
  for (const auto& observer : observers) observer->observe(value);
  value.set(1);
  co_await rondo::next_microtask();
}

Task<> iterate_strings(Size n) {
  const auto items = [](Size count) -> rondo::AsyncGenerator<std::string> {
    while (count-- > 0) co_yield "text";
  };
  return rondo::for_await(items(n), [](const std::string&) { return ticking(); });
}

Task<> receive_messages(Size n) {
  rondo::MessageChannel<int> channel;
  for (Size i = 0; i < n; ++i) channel.port1.post_message(1);
  for (Size i = 0; i < n; ++i) co_await channel.port2.receive();
}

Task<> post_to_asio(Size n) {
  const auto executor = rondo::EventLoop::current().executor();
  for (Size i = 0; i < n; ++i) co_await boost::asio::post(executor, rondo::use_task);
}

struct Feature {
  const char* name;
  Task<> (*run)(Size n);
};

#define FEATURE(name) \
  Feature { #name, name }
constexpr std::array features{FEATURE(await_strings),
                              FEATURE(chain_boxes),
                              FEATURE(chain_coroutines),
                              FEATURE(huge_all),
                              FEATURE(huge_race),
                              FEATURE(huge_group),
                              FEATURE(map_items),
                              FEATURE(abort_waiters_of_one_promise),
                              FEATURE(abort_through_one_signal),
                              FEATURE(abort_deep_chain),
                              FEATURE(timeouts),
                              FEATURE(clear_distinct_timers),
                              FEATURE(select_items),
                              FEATURE(contend_for_mutex),
                              FEATURE(emit_and_unsubscribe),
                              FEATURE(observe_one_value),
                              FEATURE(iterate_strings),
                              FEATURE(receive_messages),
                              FEATURE(post_to_asio)};

enum class Setting : std::uint8_t { owned, attached, strand, node10, browser, async_local };

Task<> print_time(const Feature& feature, Size n) {
  constexpr Size fewest_operations = 200'000;
  const Size rounds = std::max<Size>(1, fewest_operations / n);
  const double start = bench::now_ns(CLOCK_PROCESS_CPUTIME_ID);
  for (Size round = 0; round < rounds; ++round) co_await feature.run(n);
  std::print(" {:.0f} |", (bench::now_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / static_cast<double>(rounds * n));
  std::fflush(stdout);
}

void measure(const Feature& feature, Size n, Setting setting) {
  const rondo::AsyncLocal<int> local;
  const auto script = [&] {
    return setting == Setting::async_local ? local.run(1, print_time, feature, n) : print_time(feature, n);
  };
  if (setting == Setting::node10) return rondo::run({.profile = rondo::Profile::node10}, script);
  if (setting == Setting::browser) return rondo::run({.profile = rondo::Profile::browser}, script);
  if (setting != Setting::attached && setting != Setting::strand) return rondo::run(script);
  boost::asio::io_context io;
  const auto loop = setting == Setting::strand ? rondo::EventLoop(boost::asio::make_strand(io))
                                               : rondo::EventLoop(io.get_executor());
  loop.post(script);
  io.run();
}

}  // namespace

int main(int argc, char** argv) {
  std::puts(
      "| ns for each | 10 | 1,000 | 100,000 | 1,000,000 | attached | strand | node10 | browser | AsyncLocal |");
  std::puts("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
  for (const Feature& feature : features) {
    if (argc > 1 && std::string_view(feature.name).find(argv[1]) == std::string_view::npos) continue;
    std::print("| {} |", feature.name);
    for (const Size n : {10, 1000, 100'000, 1'000'000}) measure(feature, n, Setting::owned);
    for (const auto setting :
         {Setting::attached, Setting::strand, Setting::node10, Setting::browser, Setting::async_local}) {
      measure(feature, 1000, setting);
    }
    std::puts("");
  }
}
