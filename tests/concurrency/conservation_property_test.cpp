#include <random>

#include "helpers.hpp"

BOOST_AUTO_TEST_SUITE(conservation_property)

using Item = std::optional<int>;

/// A stream of numbers that one consumer after another reads through random wrappers, while each consumer is
/// aborted or let go at a random moment. Every number that was sent must come out once, and in order.
class Flow {
 public:
  explicit Flow(unsigned seed) : random_(seed), channel_(pick(4)), is_generated_(pick(3) == 0) {}

  std::vector<int> sent;
  std::vector<int> received;

  Task<> run() {
    numbers_ = generate();
    co_await rondo::all(produce(), supervise());
  }

 private:
  unsigned pick(unsigned count) { return static_cast<unsigned>(random_() % count); }

  Task<> pause() {
    if (pick(3) == 0) co_await rondo::delay(std::chrono::milliseconds(pick(3)));
    for (unsigned ticks = pick(12); ticks > 0; --ticks) co_await rondo::next_microtask();
  }

  Task<> send_one(int number) {
    co_await rondo::next_microtask();
    co_await channel_.send(number);
  }

  // A send says whether it happened, also in an aborted coroutine.
  Task<> produce() {
    for (int number = 0; number < 40; ++number) {
      auto sending = send_one(number);
      co_await pause();
      if (pick(4) == 0) sending.abort();
      const auto outcome = co_await sending.settled();
      if (outcome) sent.push_back(number);
    }
    channel_.close();
  }

  rondo::AsyncGenerator<int> generate() {
    while (const Item item = co_await channel_.receive()) co_yield *item;
  }

  Task<Item> source() { return is_generated_ ? numbers_.next() : channel_.receive(); }

  static Task<Item> await(Task<Item> inner) { co_return co_await inner; }
  static Task<Item> hand_on(Task<Item> inner) { co_return inner; }

  // Wrappers through which an item can go back.
  Task<Item> reserving(unsigned depth) {
    if (depth == 0) return source();
    const auto inner = [this, depth] { return reserving(depth - 1); };
    switch (pick(9)) {
      case 0:
        return rondo::race(inner(), rondo::never<Item>());
      case 1:
        return rondo::any(inner());
      case 2:
        return rondo::with_timeout(inner(), 1h);
      case 3:
        return rondo::retry(inner);
      case 4:
        return inner().finally([] {});
      case 5:
        return inner().catch_([](const std::exception&) { return Item(); });
      case 6:
        return Task<>::resolve().then(inner);
      case 7:
        return mutex_.with_lock(inner);
      default:
        return hand_on(inner());
    }
  }

  // The user's own code has the item by the time that these give it, so they never go into a race.
  Task<Item> returning(unsigned depth) {
    if (depth == 0) return reserving(pick(3));
    if (pick(2) == 0) return await(returning(depth - 1));
    return returning(depth - 1).then([](Item item) { return item; });
  }

  void note(const Item& item) {
    has_ended_ = !item;
    if (item) received.push_back(*item);
  }

  Task<> consume(bool may_be_let_go) {
    while (!has_ended_) {
      const unsigned depth = pick(4);
      switch (pick(may_be_let_go ? 6 : 8)) {
        case 0: {
          auto rival = pause();
          auto named = reserving(depth);
          const auto winner = co_await rondo::race(rival, named);
          if (winner.index() == 1) note(std::get<1>(winner));
          break;
        }
        case 1: {
          const auto winner = co_await rondo::any(pause(), reserving(depth).settled());
          if (winner.index() == 1) note(std::get<1>(winner).value());
          break;
        }
        case 2: {
          const auto both = co_await rondo::all(reserving(depth), pause());
          note(std::get<0>(both));
          break;
        }
        case 3: {
          const auto outcome = co_await rondo::with_timeout(reserving(depth), 1ms).settled();
          if (outcome) note(outcome.value());
          break;
        }
        case 4: {
          auto ahead = reserving(depth);
          co_await pause();
          if (pick(2) == 0) note(co_await ahead);
          ahead.abort();
          break;
        }
        case 5: {
          const auto winner = co_await rondo::race(pause(), rondo::all(reserving(depth)));
          if (winner.index() == 1) note(std::get<0>(std::get<1>(winner)));
          break;
        }
        case 6: {
          const auto arrived = co_await rondo::first_of(pause(), returning(depth));
          if (std::get<1>(arrived)) note(*std::get<1>(arrived));
          break;
        }
        default:
          note(co_await returning(depth));
      }
    }
  }

  Task<> supervise() {
    while (!has_ended_) {
      const bool lets_go = pick(2) == 0;
      auto consumer = consume(lets_go);
      co_await pause();
      consumer.abort();
      if (!lets_go) co_await consumer.settled();
    }
  }

  std::minstd_rand random_;
  rondo::Channel<int> channel_;
  rondo::Mutex mutex_;
  rondo::AsyncGenerator<int> numbers_;
  bool is_generated_;
  bool has_ended_ = false;
};

BOOST_AUTO_TEST_CASE(what_went_in_comes_out_once_and_in_order) {
  std::size_t items = 0;
  for (unsigned seed = 1; seed <= 150; ++seed) {
    Flow flow(seed * 7919);
    rondo::testing::run({.profile = static_cast<rondo::Profile>(seed % 3)}, [&] { return flow.run(); });
    BOOST_TEST_INFO("seed " << seed);
    BOOST_TEST_REQUIRE(flow.received == flow.sent, boost::test_tools::per_element());
    items += flow.sent.size();
  }
  BOOST_TEST(items > 4000U);
}

BOOST_AUTO_TEST_SUITE_END()
