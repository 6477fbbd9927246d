#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/channel.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <latch>

#include "sockets.hpp"

#if BOOST_VERSION >= 108600
#include <boost/asio/cancel_after.hpp>
#endif

using namespace test;
using boost::system::error_code;
using rondo::use_task;

namespace {
rondo::LoopExecutor here() { return rondo::EventLoop::current().executor(); }
}  // namespace

BOOST_AUTO_TEST_SUITE(use_task_token)

RONDO_TEST_CASE(results_become_values_and_errors_exceptions) {
  SocketPair pair;
  std::array<char, 8> bytes{};
  auto read = pair.near.async_read_some(asio::buffer(bytes), use_task);
  pair.send("abc");
  expect(co_await read, 3U);
  pair.far.close();
  expect_in(co_await outcome(pair.near.async_read_some(asio::buffer(bytes), use_task)), "End of file");
  const auto result = co_await pair.near.async_read_some(asio::buffer(bytes), asio::as_tuple(use_task));
  expect(std::get<0>(result), error_code(asio::error::eof));
}

RONDO_TEST_CASE(abort_reaches_the_cancellation_slot_and_loses_no_bytes) {
  SocketPair pair;
  std::array<char, 8> bytes{};
  auto idle = pair.near.async_read_some(asio::buffer(bytes), use_task);
  idle.abort();
  expect(co_await outcome(idle), aborted);
  pair.send("abc");
  auto completed = pair.near.async_read_some(asio::buffer(bytes), use_task);
  completed.abort();
  expect(co_await completed, 3U);
  completed.abort();
  expect_in(co_await outcome(rondo::with_timeout(pair.near.async_wait(Socket::wait_read, use_task), 1h)),
            "TimeoutError");
}

RONDO_TEST_CASE(an_async_local_follows_an_operation) {
  const rondo::AsyncLocal<int> local;
  auto seen = local.run(5, [&]() -> Task<int> {
    co_await asio::post(here(), use_task);
    co_return co_await asio::post(here(), use_task).then([&] { return *local.get(); });
  });
  expect(co_await seen, 5);
}

RONDO_TEST_CASE(an_operation_that_drops_its_handler_or_cannot_start_is_an_error) {
  const auto start = [](auto initiation) {
    return asio::async_initiate<const rondo::UseTask, void(int)>(initiation, use_task);
  };
  expect_in(co_await outcome(start([](auto /*handler*/) {})), "destroyed before it completed");
  expect(error_from([&] { start([](auto /*handler*/) { throw 1; }); }), "int");
  expect(co_await start([](auto handler) { std::move(handler)(7); }), 7);
  std::jthread other;
  auto dropped = start([&](auto handler) { other = std::jthread([handler = std::move(handler)] {}); });
  expect_in(co_await outcome(dropped), "destroyed before it completed");
}

RONDO_TEST_CASE(a_standard_error_code_is_an_error_too) {
  const auto fail = [](auto handler) { std::move(handler)(std::make_error_code(std::errc::io_error), 1, 2); };
  auto task = asio::async_initiate<const rondo::UseTask, void(std::error_code, int, int)>(fail, use_task);
  static_assert(std::same_as<decltype(task), Task<std::tuple<int, int>>>);
  expect_in(co_await outcome(task.then([] {})), "std::system_error");
}

RONDO_TEST_CASE(a_deferred_operation_can_be_awaited_and_aborted) {
  asio::steady_timer timer(here(), 1h);
  co_await asio::post(here(), asio::deferred);
  auto waiting = rondo::spawn([&]() -> Task<> { co_await timer.async_wait(asio::deferred); });
  waiting.abort();
  expect(co_await outcome(waiting), aborted);
}

/// Resumes its coroutine on a new thread.
struct OtherThread : std::suspend_always {
  OtherThread(std::jthread& slot, int result) : thread(slot), value(result) {}
  OtherThread(const OtherThread&) = delete;

  void await_suspend(std::coroutine_handle<> handle) {
    thread = std::jthread([handle] { handle.resume(); });
  }
  int await_resume() const { return value < 0 ? throw std::runtime_error("awaiter") : value; }

  std::jthread& thread;
  int value;
};

struct HasOperator {
  std::suspend_never operator co_await() const { return {}; }
};

BOOST_AUTO_TEST_CASE(a_plain_awaiter_resumes_on_the_home_loop) {
  std::array<std::jthread, 2> threads;
  const auto home = std::this_thread::get_id();
  const auto script = [&]() -> Task<> {
    OtherThread giving(threads[0], 3);
    OtherThread throwing(threads[1], -1);
    expect(co_await giving, 3);
    expect(std::this_thread::get_id(), home);
    co_await HasOperator();
    co_await throwing;
  };
  expect_in(stderr_of([&] { expect(error_from([&] { rondo::run(script); }), "std::runtime_error: awaiter"); }),
            "through co_await");
}

asio::awaitable<int> wait_in_asio(std::chrono::milliseconds time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(asio::use_awaitable);
  co_return 6;
}

BOOST_AUTO_TEST_CASE(an_awaitable_runs_through_co_spawn) {
  rondo::run([]() -> Task<> {
    expect(co_await asio::co_spawn(here(), wait_in_asio(1ms), use_task), 6);
    expect_in(co_await outcome(rondo::with_timeout(asio::co_spawn(here(), wait_in_asio(1h), use_task), 2ms)),
              "TimeoutError");
  });
}

RONDO_TEST_CASE(any_error_after_an_abort_counts_as_the_abort) {
  asio::experimental::channel<void(error_code)> channel(here());
  expect_in(co_await outcome(rondo::with_timeout(channel.async_receive(use_task), 5ms)), "TimeoutError");
}

RONDO_TEST_CASE(an_aborted_coroutine_starts_only_the_operations_that_it_shields_or_discards) {
  SocketPair pair;
  std::array<char, 8> bytes{};
  pair.send("abc");
  const auto body = [&]() -> Task<> {
    co_await Task<>::resolve();
    SocketPair brief;
    brief.near.async_write_some(asio::buffer("x", 1), use_task).then([] {});
    expect(brief.far.available(), 1U);
    co_await rondo::shield(pair.near.async_write_some(asio::buffer("y", 1), use_task));
    co_await rondo::all(pair.near.async_read_some(asio::buffer(bytes), use_task),
                        pair.near.async_write_some(asio::buffer("z", 1), use_task));
  };
  auto task = body();
  task.abort();
  expect(co_await outcome(task), aborted);
  expect(pair.near.available(), 3U);
  expect(pair.far.available(), 1U);
}

asio::awaitable<void> block_until(std::latch& started, std::latch& released) {
  co_await asio::post(co_await asio::this_coro::executor, asio::use_awaitable);  // or it would at its end
  started.count_down();
  released.wait();
  co_return;
}

BOOST_AUTO_TEST_CASE(an_abort_may_reach_another_executor_after_the_awaitable_and_its_task_have_gone) {
  std::latch started(1);
  std::latch released(1);
  std::latch has_gone(1);

  asio::thread_pool pool(1);
  rondo::run([&]() -> Task<> {
    auto work = asio::co_spawn(pool, block_until(started, released), use_task);
    started.wait();
    asio::post(pool, [&] { has_gone.wait(); });
    work.abort();
    released.count_down();
    expect(co_await outcome(work), "done");
  });
  has_gone.count_down();
  pool.join();
}

BOOST_AUTO_TEST_CASE(a_settled_task_keeps_no_executor) {
  Task<int> kept;
  asio::thread_pool pool(1);
  rondo::run([&]() -> Task<> {
    kept = asio::co_spawn(asio::make_strand(pool), wait_in_asio(0ms), use_task);
    expect(co_await kept, 6);
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(async_wait)

#if BOOST_VERSION >= 108600
BOOST_AUTO_TEST_CASE(cancel_after_aborts_the_task) {
  Log log;
  rondo::run([&]() -> Task<> {
    auto limited = rondo::async_wait(wait_for_abort(log, "aborted"), asio::cancel_after(2ms, use_task));
    expect_in(co_await outcome(limited), "Operation canceled");
    auto posted =
        rondo::async_wait(rondo::EventLoop::current(), rondo::never<>, asio::cancel_after(2ms, use_task));
    expect_in(co_await outcome(posted), "Operation canceled");
  });
  expect(log.text, "aborted");
}
#endif

struct NoDefault {
  explicit NoDefault(int given) : number(given) {}
  int number;
};

BOOST_AUTO_TEST_CASE(a_callback_or_a_future_gets_the_outcome) {
  Log log;
  std::future<int> future;
  rondo::run(simulated, [&] {
    rondo::async_wait(after(1ms, 1).share(), [&](const std::exception_ptr&, int value) { log(value); });
    rondo::async_wait(fail_after(2ms, "no"), [&](const std::exception_ptr& error) { log(describe(error)); });
    rondo::async_wait(after(3ms, NoDefault(3)),
                      [&](const std::exception_ptr&, std::optional<NoDefault> value) { log(value->number); });
    future = rondo::async_wait(fail_after<int>(1ms, "future"), asio::use_future);
  });
  expect(log.text, "1 std::runtime_error: no 3");
  expect(error_from([&] { future.get(); }), "std::runtime_error: future");
}

asio::awaitable<int> await_in_asio(Task<int> task) {
  auto wait = rondo::async_wait(task, asio::use_awaitable);
  co_return co_await std::move(wait);
}

RONDO_TEST_CASE(an_abort_crosses_an_awaitable_in_both_directions) {
  expect(co_await asio::co_spawn(here(), await_in_asio(after(1ms, 2)), use_task), 2);
  Log log;
  auto inner = clean_up_slowly(log, "joined", 5ms).then([] { return 0; });
  auto outer = rondo::with_timeout(asio::co_spawn(here(), await_in_asio(std::move(inner)), use_task), 1s);
  expect_in(co_await outcome(outer), "TimeoutError");
  expect(log.text, "joined");
}

BOOST_AUTO_TEST_CASE(a_cancellation_that_comes_before_the_task_has_started_still_aborts_it) {
  rondo::EventLoop loop(simulated);
  asio::cancellation_signal signal;
  std::string result;
  loop.run([&] {
    rondo::async_wait(
        loop, [] { return rondo::delay(1h); },
        asio::bind_cancellation_slot(signal.slot(),
                                     [&](const std::exception_ptr& error) { result = describe(error); }));
    signal.emit(asio::cancellation_type::terminal);
  });
  expect_in(result, "Operation canceled");
  expect(signal.slot().has_handler(), false);
}

BOOST_AUTO_TEST_CASE(teardown_ends_a_task_and_an_awaitable_that_wait_for_each_other) {
  for (const bool is_attached : {false, true}) {
    Log log;
    asio::io_context io;
    auto loop = is_attached ? std::make_unique<rondo::EventLoop>(io.get_executor())
                            : std::make_unique<rondo::EventLoop>();
    loop->post([&]() -> Task<> {
      const Witness witness(log, "outer");
      rondo::set_timeout([&] { loop->stop(); });
      co_await asio::co_spawn(here(), await_in_asio(after(1h, 1)), use_task);
    });
    is_attached ? void(io.run()) : loop->run();
    loop.reset();
    expect(log.text, "outer");
  }
}

BOOST_AUTO_TEST_SUITE_END()
