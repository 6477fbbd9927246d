#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_future.hpp>

#include "helpers.hpp"

using namespace test;
namespace asio = boost::asio;

BOOST_AUTO_TEST_SUITE(event_loop)

BOOST_AUTO_TEST_CASE(run_gives_the_scripts_value_after_the_rest_has_finished) {
  Log log;
  const auto box = rondo::run(simulated, [&] {
    rondo::set_timeout(log.later("later"), 1h);
    return after(1ms, std::make_unique<int>(3));
  });
  expect(*box, 3);
  expect(log.text, "later");
  expect(rondo::run([] { return Promise<int>::resolve(4); }), 4);
  expect(rondo::run([] { return 5; }), 5);
}

BOOST_AUTO_TEST_CASE(a_failed_script_ends_the_run_in_every_profile) {
  for (const auto profile : {rondo::Profile::node, rondo::Profile::browser}) {
    const auto script = [] {
      rondo::set_interval([] {}, 1ms);
      return fail_after(3ms, "script").share();
    };
    expect(error_from([&] { rondo::run({.profile = profile}, script); }), "std::runtime_error: script");
  }
}

BOOST_AUTO_TEST_CASE(an_error_elsewhere_leaves_the_script_for_the_next_run) {
  Log log;
  rondo::EventLoop loop(simulated);
  const auto script = [&] {
    rondo::set_immediate([] { throw 1; });
    return rondo::delay(5ms).then(log.later("finished")).then([] { throw 2.5; });
  };
  expect(error_from([&] { loop.run(script); }), "int");
  expect(error_from([&] { loop.run(); }), "double");
  expect(log.text, "finished");
}

BOOST_AUTO_TEST_CASE(stop_leaves_the_rest_for_the_next_run) {
  Log log;
  rondo::EventLoop loop(simulated);
  loop.run([&] {
    rondo::set_immediate([&] { loop.stop(); });
    rondo::set_immediate(log.later("immediate"));
    rondo::set_timeout(log.later("timeout"), 5ms);
  });
  log("stopped");
  loop.run();
  expect(log.text, "stopped immediate timeout");
  expect_in(error_from([&] { loop.run([&] { return loop.stop(), after(1ms, 1); }); }),
            "stopped before the script");
}

BOOST_AUTO_TEST_CASE(other_threads_can_post_and_stop) {
  rondo::EventLoop loop;
  int next = 0;
  std::thread other;
  loop.run([&] {
    rondo::set_timeout([] {}, 1h);
    other = std::thread([&] {
      expect_in(error_from([&] { loop.run(); }), "while another thread runs this loop");
      for (int i = 0; i < 1000; ++i) loop.post([&next, i] { next += next == i ? 1 : 0; });
      asio::post(loop.executor(), asio::use_future).get();
      loop.stop();
    });
  });
  other.join();
  expect(next, 1000);
}

BOOST_AUTO_TEST_CASE(each_asio_handler_is_followed_by_a_checkpoint) {
  Log log;
  rondo::run([&] {
    const asio::any_io_executor executor = rondo::EventLoop::current().executor();
    for (const char* name : {"a", "b"}) {
      asio::post(executor, [&log, executor, name] {
        rondo::queue_microtask(log.later("microtask"));
        rondo::next_tick(log.later("tick"));
        asio::dispatch(executor, log.later(name));
        log("returned");
      });
    }
  });
  expect(log.text, "a returned tick microtask b returned tick microtask");
  static_assert(sizeof(rondo::LoopExecutor) <= 24, "any_io_executor would allocate");
}

BOOST_AUTO_TEST_CASE(an_immediate_set_in_an_io_callback_runs_before_a_zero_timeout) {
  Log log;
  rondo::EventLoop loop;
  asio::steady_timer timer(loop.executor(), 1ms);
  timer.async_wait([&](boost::system::error_code) {
    rondo::set_timeout(log.later("timeout"));
    rondo::set_immediate(log.later("immediate"));
    rondo::advance_clock(3ms);
  });
  loop.run();
  expect(log.text, "immediate timeout");
}

BOOST_AUTO_TEST_CASE(tracked_work_keeps_the_loop_running_and_does_not_hold_the_simulated_clock) {
  Log log;
  rondo::EventLoop loop(simulated);
  auto work = asio::prefer(asio::any_io_executor(loop.executor()), asio::execution::outstanding_work.tracked);
  loop.run([&] { rondo::set_timeout([&] { log(now_ms()), work = {}; }, 1h).unref(); });
  expect(log.text, "3600000");
}

BOOST_AUTO_TEST_CASE(an_executor_that_outlives_its_loop_drops_handlers) {
  Log log;
  const auto executor = rondo::EventLoop().executor();
  asio::post(executor, [&log, witness = Witness(log, "dropped")] { log("ran"); });
  expect(log.text, "dropped");
}

BOOST_AUTO_TEST_CASE(shutdown_aborts_and_joins_every_coroutine_and_respects_shields) {
  Log log;
  const auto as_promise = [&]() -> Promise<> { co_await clean_up_slowly(log, "promise", 2ms); };
  rondo::run(simulated, [&]() -> Task<> {
    rondo::set_interval([] {}, 1s);
    clean_up_slowly(log, "task", 5ms).finally([&] { wait_for_abort(log, "late"); });
    as_promise();
    rondo::EventLoop::current().shutdown();
    co_await wait_for_abort(log, "script");
  });
  expect(log.text, "script promise task late");
}

BOOST_AUTO_TEST_CASE(shutdown_runs_an_idle_owned_loop_to_its_end) {
  Log log;
  rondo::EventLoop loop(simulated);
  loop.run([&] { clean_up_slowly(log, "joined", 5ms), loop.stop(); });
  loop.shutdown();
  expect(log.text, "joined");
}

BOOST_AUTO_TEST_SUITE_END()
