#include <boost/asio/bind_executor.hpp>

#include "helpers.hpp"

using namespace test;
namespace asio = boost::asio;

BOOST_AUTO_TEST_SUITE(shutting_down)

BOOST_AUTO_TEST_CASE(shutdown_holds_work_on_its_handlers_executor) {
  Log log;
  asio::io_context mine;
  rondo::EventLoop loop;
  loop.post([&] { clean_up_slowly(log, "cleaned", 10ms); });
  loop.shutdown(asio::bind_executor(mine, log.later("told")));
  const std::jthread running([&] { loop.run(); });
  mine.run();
  expect(log.text, "cleaned told");
}

BOOST_AUTO_TEST_CASE(shutdown_ends_although_an_interval_goes_on_starting_coroutines_or_one_awaits_a_scope) {
  Log log;
  rondo::run(simulated, [&]() -> Task<> {
    rondo::set_interval([&] { clean_up_slowly(log, "", 20ms); }, 5ms);
    rondo::set_timeout([] { rondo::EventLoop::current().shutdown(); }, 12ms);
    rondo::TaskScope scope;
    scope.add(clean_up_slowly(log, "flushed", 30ms));
    co_await scope.stop();
    log("stopped");
  });
  expect_in(log.text, "flushed stopped");
}

BOOST_AUTO_TEST_CASE(a_coroutine_that_awaits_its_own_loops_shutdown_is_aborted_like_the_rest) {
  Log log;
  rondo::run(simulated, [&]() -> Task<> {
    clean_up_slowly(log, "flushed", 5ms);
    const Witness witness(log, "unwound");
    co_await rondo::EventLoop::current().shutdown(rondo::use_task);
    log("went on");
  });
  expect(log.text, "unwound flushed");
}

BOOST_AUTO_TEST_CASE(no_shield_makes_a_shutdown_wait_for_itself) {
  static constexpr auto shut_down = [] { return rondo::EventLoop::current().shutdown(rondo::use_task); };
  const std::vector<Task<> (*)()> waits{
      [] { return rondo::shield(shut_down()); },
      [] { return rondo::delay(1ms).finally(shut_down); },
      [] { return shut_down().finally(shut_down); },
      [] { return rondo::shield(shut_down()).share(), rondo::never(); },
      []() -> Task<> {
        auto early = shut_down();
        co_await rondo::shield(rondo::delay(5ms));
        co_await rondo::shield(std::move(early));
      },
  };
  for (const auto wait : waits) {
    Log log;
    rondo::run([&]() -> Task<> {
      clean_up_slowly(log, "flushed", 20ms);
      const Witness witness(log, "unwound");
      co_await wait();
      log("went on");
    });
    expect(log.text, "unwound flushed");
  }
}

BOOST_AUTO_TEST_CASE(shutdown_waits_neither_for_a_workers_backlog_nor_for_a_promise_that_has_died) {
  Log log;
  std::optional<rondo::Worker<int>> worker;
  const auto hold_resolver = [&](rondo::Resolve<> /*unused*/) -> Task<> {
    co_await clean_up_slowly(log, "cleaned", 1ms);
  };
  rondo::run([&] {
    worker.emplace([](auto& port) { port.post_message(1), port.post_message(2); });
    worker->on_message([](int) { return rondo::never(); }, {.concurrency = 1});
    auto pending = rondo::Promise<>::with_resolvers();
    hold_resolver(std::move(pending.resolve));
    rondo::shield(pending.promise);
    rondo::set_timeout([&] { rondo::EventLoop::current().shutdown([&] { log("ended"); }); }, 50ms);
    rondo::set_timeout([&] { log("stalled"), rondo::EventLoop::current().stop(); }, 10s);
  });
  expect(log.text, "cleaned ended");
}

BOOST_AUTO_TEST_CASE(shutdown_waits_for_shielded_clean_up_that_nobody_awaits) {
  static constexpr auto flush_later = [](Log& log) { return rondo::delay(20ms).then(log.later("flushed")); };
  const std::vector<std::function<void(Log&)>> flushes{
      [](Log& log) { rondo::shield(flush_later(log)); },
      [](Log& log) { rondo::shield(flush_later(log)).catch_([] {}); },
      [](Log& log) { rondo::shield(flush_later(log)).share(); },
      [](Log& log) { rondo::never().finally([&log] { return flush_later(log); }); },
      [](Log& log) {
        rondo::shield(rondo::offload([&](const std::stop_token& stop) {
          std::this_thread::sleep_for(20ms);
          log(stop.stop_requested() ? "stopped" : "flushed");
        }));
      },
  };
  for (const auto& flush : flushes) {
    Log log;
    rondo::run(simulated, [&]() -> Task<> {
      const rondo::detail::ScopeExit guard([&] { flush(log); });
      rondo::EventLoop::current().shutdown();
      co_await rondo::never();
    });
    expect(log.text, "flushed");
  }
}

BOOST_AUTO_TEST_CASE(clean_up_that_a_shutdown_starts_may_hold_tasks_that_it_awaits_later) {
  Log log;
  const auto flush = [&]() -> Task<> {
    auto index = after(5ms, 1);
    auto data = after(9ms, 2);
    log(co_await index);
    log(co_await data);
  };
  rondo::run(simulated, [&]() -> Task<> {
    const rondo::detail::ScopeExit guard([&] { rondo::shield(flush().then([&] { rondo::shield(flush()); })); });
    rondo::EventLoop::current().shutdown();
    co_await rondo::never();
  });
  expect(log.text, "1 2 1 2");
}

BOOST_AUTO_TEST_CASE(an_interval_that_starts_shields_keeps_no_late_coroutine_from_its_abort) {
  Log log;
  rondo::run(simulated, [&] {
    rondo::set_interval([] { rondo::shield(rondo::delay(20ms)); }, 5ms);
    rondo::set_timeout([&] { clean_up_slowly(log, "late", 1ms); }, 8ms);
    clean_up_slowly(log, "early", 10ms);
    rondo::EventLoop::current().shutdown();
  });
  expect(log.text, "early late");
}

BOOST_AUTO_TEST_CASE(a_shared_load_lasts_through_a_shutdown_only_for_a_shielded_caller) {
  Log log;
  rondo::SingleFlight<int, int> flights([](int key) { return after(std::chrono::seconds(key), key); });
  rondo::run(simulated, [&] {
    rondo::shield(flights.run(1).then([&](int value) { log(value); }));
    flights.run(1).catch_([] { return 0; });
    flights.run(2).then([&](int value) { log(value); });
    rondo::EventLoop::current().shutdown([&] { log(now_ms()); });
  });
  expect(log.text, "1 1000");
}

BOOST_AUTO_TEST_CASE(a_chain_of_tasks_that_ends_in_share_is_aborted_and_its_finally_waited_for) {
  const std::vector<std::function<Task<>(Task<>)>> wrappers{
      [](Task<> task) { return task; },
      [](Task<> task) { return rondo::with_timeout(task, 2h); },
      [](Task<> task) { return rondo::all(task, rondo::delay(2h)); },
  };
  for (const auto& wrap : wrappers) {
    Log log;
    rondo::run(simulated, [&] {
      wrap(rondo::delay(1h).finally([&] { return rondo::delay(5ms).then(log.later("closed")); })).share();
      rondo::EventLoop::current().shutdown();
    });
    expect(log.text, "closed");
  }
}

BOOST_AUTO_TEST_CASE(clean_up_gets_the_value_of_a_shared_chain) {
  Log log;
  rondo::run(simulated, [&]() -> Task<> {
    const Promise<int> token = rondo::delay(30ms).then([] { return 7; }).share();
    rondo::EventLoop::current().shutdown();
    co_await rondo::never().finally([&] { return token.then([&](int value) { log(value); }); });
  });
  expect(log.text, "7");
}

BOOST_AUTO_TEST_CASE(late_clean_up_gets_a_lock_that_a_late_job_has_taken) {
  Log log;
  rondo::Mutex mutex;
  const auto save = [&] { rondo::shield(mutex.with_lock([&] { log(now_ms()); })); };
  rondo::run(simulated, [&] {
    rondo::set_timeout([&] { mutex.with_lock([] { return rondo::delay(1h); }); }, 5ms);
    clean_up_slowly(log, "cleaned", 10ms).finally(save);
    rondo::EventLoop::current().shutdown();
  });
  expect(log.text, "cleaned 10");
}

BOOST_AUTO_TEST_CASE(a_shutdown_between_runs_covers_what_was_posted_before_it) {
  Log log;
  rondo::EventLoop loop(simulated);
  std::jthread([&] { loop.run(); }).join();
  loop.post([&] { clean_up_slowly(log, "cleaned", 5ms); });
  loop.shutdown(log.later("told"));
  loop.run();
  expect(log.text, "cleaned told");
}

BOOST_AUTO_TEST_CASE(a_shutdown_is_not_complete_while_a_stopped_loop_has_coroutines) {
  Log log;
  rondo::EventLoop loop(simulated);
  std::jthread([&] { loop.run([&] { clean_up_slowly(log, "cleaned", 5ms), loop.stop(); }); }).join();
  loop.shutdown(log.later("told"));
  log("asked");
  loop.run();
  expect(log.text, "asked cleaned told");
}

BOOST_AUTO_TEST_SUITE_END()
