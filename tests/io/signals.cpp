#include <boost/asio/signal_set.hpp>
#include <rondo/signals.hpp>

#include "expect.hpp"
#include "forked.hpp"

using test::expect, test::fails_with, test::in_own_process;

namespace {

struct sigaction action_of(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return action;
}

bool has_default_action(int number) { return action_of(number).sa_handler == SIG_DFL; }

Task<> wait_and_give_up(int number) {
  co_await rondo::with_timeout(rondo::wait_for_signal(number), 1ms).settled();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(signals)

BOOST_AUTO_TEST_CASE(every_pending_wait_gets_the_signal_which_stays_caught_until_the_loop_ends) {
  for (const int number : {SIGINT, SIGTERM}) {
    rondo::run([&]() -> Task<> {
      auto either = rondo::wait_for_signal();
      auto named = rondo::wait_for_signal(SIGUSR1, number);
      std::raise(number);
      expect(co_await either, number);
      expect(co_await named, number);
      BOOST_TEST(!has_default_action(number));
      BOOST_TEST((action_of(number).sa_flags & SA_RESTART) != 0);
    });
    BOOST_TEST(has_default_action(number));
  }
}

BOOST_AUTO_TEST_CASE(teardown_gives_a_signal_back_the_action_that_it_had) {
  std::signal(SIGUSR2, SIG_IGN);
  rondo::run(test::simulated, []() -> Task<> {
    co_await wait_and_give_up(SIGUSR2);
    rondo::wait_for_signal(SIGUSR1);
    BOOST_TEST(!has_default_action(SIGUSR1));
    rondo::EventLoop::current().stop();
  });
  BOOST_TEST(has_default_action(SIGUSR1));
  BOOST_TEST((std::signal(SIGUSR2, SIG_DFL) == SIG_IGN));
}

BOOST_AUTO_TEST_CASE(a_signal_between_two_waits_or_in_the_loser_of_a_race_goes_to_the_next) {
  for (const int number : {SIGHUP, SIGTERM}) {
    rondo::run([&]() -> Task<> {
      co_await wait_and_give_up(number);
      std::raise(number);
      co_await rondo::delay(2ms);
      auto loser = rondo::wait_for_signal(number);
      co_await rondo::delay(5ms);
      co_await rondo::race(Task<>::resolve(), loser);
      expect(co_await rondo::with_timeout(rondo::wait_for_signal(number), 5s), number);
      co_await fails_with(rondo::with_timeout(rondo::wait_for_signal(number), 5ms), "TimeoutError");
    });
  }
}

BOOST_AUTO_TEST_CASE(a_subscription_hears_each_signal_and_does_not_keep_the_loop_running) {
  test::Log log;
  rondo::run([&]() -> Task<> {
    rondo::on_signal(SIGUSR1, log.later("detached")).detach();
    rondo::Channel<int> heard(4);
    const auto subscription = rondo::on_signal(SIGINT, [&](int number) { heard.send(number); });
    for (int times = 0; times < 3; ++times) {
      std::raise(SIGINT);
      const std::optional<int> number = co_await rondo::with_timeout(heard.receive(), 5s);
      log(*number);
    }
  });
  expect(log.text, "2 2 2");
}

BOOST_AUTO_TEST_CASE(every_loop_gets_a_signal_and_so_does_a_handler_that_was_there_first) {
  boost::asio::io_context io;
  boost::asio::signal_set earlier(io, SIGUSR1);
  int heard = 0;
  earlier.async_wait([&](boost::system::error_code error, int /*number*/) { heard += error ? 0 : 1; });
  const rondo::EventLoop first(io.get_executor());
  const rondo::EventLoop second(io.get_executor());
  for (const rondo::EventLoop* loop : {&first, &second}) {
    loop->post([&] { rondo::wait_for_signal(SIGUSR1).then([&] { ++heard; }); });
  }
  second.post([] { std::raise(SIGUSR1); });
  io.run();
  expect(heard, 3);
}

BOOST_AUTO_TEST_CASE(a_signal_that_cannot_be_caught_is_refused) {
  rondo::run([]() -> Task<> {
    co_await fails_with(rondo::wait_for_signal(SIGKILL), "cannot wait for signal 9");
    co_await fails_with(rondo::wait_for_signal(-1), "cannot wait for signal -1");
    test::expect_in(test::error_from([] { return rondo::on_signal(1000, [] {}); }),
                    "cannot wait for signal 1000");
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(forking)

BOOST_AUTO_TEST_CASE(a_second_interrupt_that_finds_nobody_ends_the_process_even_if_the_loop_is_stuck) {
  for (const bool is_stuck : {false, true}) {
    const auto script = [is_stuck]() -> Task<int> {
      auto waiting = rondo::wait_for_signal();
      std::raise(SIGTERM);
      if (!is_stuck) co_await waiting;
      std::raise(SIGINT);
      _exit(0);
    };
    expect(in_own_process([&] { return rondo::run(script); }), "INT");
  }
}

BOOST_AUTO_TEST_CASE(a_subscription_ends_with_its_handle_though_its_coroutine_runs_on) {
  const auto script = []() -> Task<int> {
    rondo::Subscription subscription = rondo::on_signal(SIGINT, [&]() -> Task<> {
      subscription.unsubscribe();
      co_await rondo::delay(1ms);
      std::raise(SIGINT);
      _exit(0);
    });
    std::raise(SIGINT);
    co_await rondo::delay(20s);
    co_return 1;
  };
  expect(in_own_process([&] { return rondo::run(script); }), "INT");
}

BOOST_AUTO_TEST_CASE(a_termination_that_one_loop_takes_ends_nothing_though_another_drops_it) {
  const auto program = [] {
    rondo::EventLoop dropping;
    dropping.run([] { return wait_and_give_up(SIGTERM); });
    rondo::EventLoop taking;
    taking.run([] {
      auto waiting = rondo::wait_for_signal();
      std::raise(SIGTERM);
      return waiting;
    });
    dropping.run([] { rondo::wait_for_signal(); });
    return 0;
  };
  expect(in_own_process(program), "exit 0");
}

BOOST_AUTO_TEST_CASE(a_termination_that_nobody_takes_ends_the_process_with_the_loop_or_after_ten_seconds) {
  for (const bool goes_on : {false, true}) {
    const auto script = [goes_on]() -> Task<int> {
      co_await wait_and_give_up(SIGTERM);
      std::raise(SIGTERM);
      if (!goes_on) co_return 0;
      co_await rondo::delay(20s);
      _exit(0);
    };
    const auto start = std::chrono::steady_clock::now();
    expect(in_own_process([&] { return rondo::run(script); }), "TERM");
    if (goes_on) BOOST_TEST((std::chrono::steady_clock::now() - start >= 10s));
  }
}

BOOST_AUTO_TEST_SUITE_END()
