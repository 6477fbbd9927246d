#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>

#include "sockets.hpp"

using namespace test;

namespace {
/// An `io_context` that four threads run until it goes.
struct Service {
  Service() {
    for (auto& thread : threads) thread = std::jthread([this] { io.run(); });
  }
  ~Service() { work.reset(); }

  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::array<std::jthread, 4> threads;
};

Task<int> ping_pong(asio::any_io_executor executor, int& unguarded) {
  SocketPair pair(executor);
  std::array<char, 1> byte{};
  for (int i = 0; i < 50; ++i) {
    auto read = pair.near.async_read_some(asio::buffer(byte), rondo::use_task);
    if (i % 10 == 0) co_await rondo::delay(1ms);
    pair.send("x");
    const auto size = co_await read;
    unguarded += static_cast<int>(size);
  }
  co_return unguarded;
}
}  // namespace

BOOST_AUTO_TEST_SUITE(attached_loop)

BOOST_AUTO_TEST_CASE(it_keeps_its_order_and_holds_its_host_only_while_it_is_alive) {
  Log log;
  asio::io_context io;
  const rondo::EventLoop loop(io.get_executor());
  loop.post([&] {
    rondo::set_timeout(log.later("never"), 1h).unref();
    rondo::set_timeout(log.later("timeout"), 2ms);
    rondo::set_immediate(log.later("immediate"));
    rondo::queue_microtask(log.later("microtask"));
    rondo::next_tick(log.later("tick"));
  });
  io.run();
  expect(log.text, "tick microtask immediate timeout");
}

BOOST_AUTO_TEST_CASE(loops_run_one_callback_at_a_time_on_an_io_context_with_many_threads) {
  Service service;
  const asio::any_io_executor plain = service.io.get_executor();
  for (const auto& host : {plain, asio::any_io_executor(asio::make_strand(service.io)),
                           asio::any_io_executor(asio::make_strand(plain))}) {
    const rondo::EventLoop loop(host);
    int unguarded = 0;
    std::vector<std::future<int>> results(8);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto sockets_on = i % 2 == 0 ? plain : asio::any_io_executor(loop.executor());
      results[i] = rondo::async_wait(
          loop, [&, sockets_on] { return ping_pong(sockets_on, unguarded); }, asio::use_future);
    }
    int most = 0;
    for (auto& result : results) most = std::max(most, result.get());
    expect(most, 400);
  }
}

BOOST_AUTO_TEST_CASE(two_loops_share_a_thread_and_never_run_inside_each_other) {
  Log log;
  asio::io_context io;
  const rondo::EventLoop first(io.get_executor());
  const rondo::EventLoop second(io.get_executor());
  first.post([&] {
    asio::dispatch(second.executor(),
                   [&] { log(&rondo::EventLoop::current() == &second ? "second" : "wrong"); });
    rondo::queue_microtask(log.later("first"));
  });
  io.run();
  expect(log.text, "first second");
}

BOOST_AUTO_TEST_CASE(it_prints_errors_and_its_stop_spares_the_host) {
  Log log;
  asio::io_context io;
  const rondo::EventLoop loop(io.get_executor());
  loop.post([] { throw std::runtime_error("printed"); });
  loop.post([&] {
    rondo::set_timeout(log.later("never"), 1h);
    loop.stop();
    asio::post(io, [&] { asio::post(io, log.later("host")); });
  });
  expect_in(stderr_of([&] { io.run(); }), "std::runtime_error: printed");
  expect(log.text, "host");
}

BOOST_AUTO_TEST_CASE(shutdown_aborts_and_joins_from_another_thread) {
  Log log;
  Service service;
  rondo::EventLoop loop(asio::make_strand(service.io));
  loop.post([&] {
    clean_up_slowly(log, "joined", 5ms);
    read_forever(service.io.get_executor(), log);
    rondo::set_interval([] {}, 1ms);
  });
  loop.shutdown(asio::use_future).get();
  BOOST_TEST((log.text == "frame joined" || log.text == "joined frame"));
  loop.shutdown(asio::use_future).get();
}

BOOST_AUTO_TEST_CASE(what_it_cannot_do_is_a_clear_error) {
  asio::io_context io;
  asio::thread_pool pool(1);
  expect_in(error_from([&] { rondo::EventLoop(io.get_executor(), simulated); }),
            "cannot have a simulated clock");
  expect_in(error_from([&] { rondo::EventLoop(io.get_executor()).run(); }), "run by its io_context");
  expect_in(error_from([&] { rondo::EventLoop{pool.get_executor()}; }), "attaches only to an io_context");
  expect_in(error_from([&] { rondo::EventLoop{asio::any_io_executor()}; }), "attaches only to an io_context");
}

BOOST_AUTO_TEST_CASE(its_executor_holds_the_host_only_while_it_tracks_work) {
  namespace execution = boost::asio::execution;
  boost::asio::io_context io;
  const rondo::EventLoop loop(io.get_executor());
  auto executor =
      boost::asio::require(loop.executor(), execution::outstanding_work.tracked, execution::blocking.never);
  BOOST_TEST(
      (boost::asio::query(executor, execution::outstanding_work) == execution::outstanding_work.tracked));
  io.poll();
  BOOST_TEST(!io.stopped());
  executor =
      boost::asio::require(executor, execution::outstanding_work.untracked, execution::blocking.possibly);
  BOOST_TEST((executor == loop.executor()));
  BOOST_TEST(io.stopped());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(teardown)

BOOST_AUTO_TEST_CASE(a_loop_and_its_io_context_die_in_either_order_with_reads_outstanding) {
  for (int variant = 0; variant < 12; ++variant) {
    Log log;
    auto io = std::make_unique<asio::io_context>();
    const asio::any_io_executor plain = io->get_executor();
    auto loop = variant % 2 == 0 ? std::make_unique<rondo::EventLoop>(io->get_executor())
                                 : std::make_unique<rondo::EventLoop>(asio::make_strand(*io));
    loop->post([&] {
      read_forever(variant / 2 % 2 == 0 ? plain : asio::any_io_executor(loop->executor()), log);
      rondo::set_timeout([] {}, 1h);
    });
    io->poll();
    if (variant / 4 != 0) loop.reset();
    if (variant / 4 == 2) io->run();
    if (variant / 4 != 2) io.reset();
    BOOST_TEST_INFO("variant " << variant);
    expect(log.text, "frame");
  }
}

BOOST_AUTO_TEST_CASE(an_owned_loop_dies_with_reads_outstanding_on_its_own_or_another_io_context) {
  Log log;
  asio::io_context other;
  for (const bool is_foreign : {false, true}) {
    rondo::run([&] {
      auto& loop = rondo::EventLoop::current();
      read_forever(is_foreign ? other.get_executor() : asio::any_io_executor(loop.executor()), log);
      rondo::set_timeout([&] { loop.stop(); }, 2ms);
    });
  }
  expect(log.text, "frame");
  other.run();
  expect(log.text, "frame frame");
}

BOOST_AUTO_TEST_CASE(a_socket_may_die_just_before_or_after_the_loop_that_reads_it) {
  for (const bool socket_goes_first : {true, false}) {
    asio::io_context io;
    auto pair = std::make_unique<SocketPair>(io.get_executor());
    auto loop = std::make_unique<rondo::EventLoop>(asio::make_strand(io));
    Log log;
    loop->post([&]() -> Task<> {
      const Witness witness(log, "frame");
      co_await pair->near.async_wait(Socket::wait_read, rondo::use_task);
    });
    io.poll();
    socket_goes_first ? pair.reset() : loop.reset();
    socket_goes_first ? loop.reset() : pair.reset();
    io.run();
    expect(log.text, "frame");
  }
}

BOOST_AUTO_TEST_CASE(a_loop_may_be_destroyed_while_its_host_runs_or_by_its_own_callback) {
  for (int round = 0; round < 40; ++round) {
    const auto token = std::make_shared<int>();
    int unguarded = 0;
    {
      Service service;
      auto loop = std::make_unique<rondo::EventLoop>(asio::make_strand(service.io));
      const auto start = [&] {
        return ping_pong(service.io.get_executor(), unguarded).then([token] {}), Task<>::resolve();
      };
      rondo::async_wait(*loop, start, asio::use_future).get();
      if (round % 2 == 0) loop.reset();
      if (auto* raw = loop.get()) raw->post([owner = std::move(loop)]() mutable { owner.reset(); });
    }
    expect(token.use_count(), 1);
  }
}

BOOST_AUTO_TEST_CASE(shutdown_aborts_tasks_whose_consumer_cannot_abort_them_and_spares_shielded_ones) {
  Log log;
  rondo::EventLoop loop(simulated);
  loop.run([&] {
    Promise<>::resolve().then([&] { return wait_for_abort(log, "adopted"); });
    rondo::async_wait(wait_for_abort(log, "handler's"), [](const std::exception_ptr&) {});
    rondo::all(wait_for_abort(log, "shared")).share();
    rondo::shield(rondo::all(after(20ms, 1))).share().then(log.later("shielded"));
    rondo::set_timeout([&] { loop.shutdown(); }, 10ms);
    rondo::set_timeout(log.later("too late"), 1h);
  });
  for (const char* name : {"adopted", "handler's", "shared"}) expect_in(log.text, name);
  BOOST_TEST(!contains(log.text, "too late"));
  expect_in(log.text, "shielded");
}

BOOST_AUTO_TEST_CASE(two_shutdowns_end_together_and_wait_for_the_clean_up_that_they_cause) {
  Log log;
  rondo::EventLoop loop(simulated);
  loop.run([&] {
    rondo::delay(1h).finally([&] { return after(5ms, 0).then(log.later("flushed")); });
    loop.shutdown(log.later("first"));
    loop.shutdown(log.later("second"));
  });
  for (const char* word : {"flushed ", "first", "second"}) expect_in(log.text, word);
  expect(loop.run([] { return after(5ms, 7); }), 7);
}

BOOST_AUTO_TEST_SUITE_END()
