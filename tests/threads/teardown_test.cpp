#include <sys/wait.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <csignal>
#include <latch>

#include "helpers.hpp"

using namespace test;
namespace asio = boost::asio;

BOOST_AUTO_TEST_SUITE(letting_go_of_threads)

void spin_until(const std::stop_token& stop) {
  while (!stop.stop_requested()) std::this_thread::yield();
}

/// Starts `work`, waits until it has counted `started` down, and lets go of it.
template <class Work>
void let_go_of(std::latch& started, Work work, rondo::OffloadOptions options = {}) {
  const auto task = rondo::offload(std::move(work), options);
  started.wait();
  task.abort();
}

RONDO_TEST_CASE(work_that_borrows_has_ended_when_its_callers_locals_go) {
  Log log;
  std::latch started(1);
  const auto caller = [&]() -> Task<> {
    const Witness local(log, "local");
    auto working = rondo::offload([&](const std::stop_token& stop) {
      started.count_down();
      spin_until(stop);
      log("work");
    });
    started.wait();
    co_await Task<>::reject(1);
  };
  expect(co_await outcome(caller()), "int");
  expect(log.text, "work local");
}

BOOST_AUTO_TEST_CASE(work_that_owns_its_data_is_not_waited_for_until_the_loop_ends) {
  std::latch started(1);
  std::latch released(1);
  std::atomic<bool> has_ended = false;
  rondo::run([&] {
    const auto work = [&] {
      started.count_down();
      released.wait();
      has_ended = true;
    };
    let_go_of(started, work, {.borrows = false});
    released.count_down();
  });
  BOOST_TEST(has_ended);
}

BOOST_AUTO_TEST_CASE(its_own_waits_for_the_loop_fail_while_it_is_let_go_or_torn_down) {
  for (const bool is_teardown : {false, true}) {
    Log log;
    std::latch started(1);
    rondo::run([&]() -> Task<> {
      auto& loop = rondo::EventLoop::current();
      const auto work = [&](const std::stop_token& stop) {
        // Shared, so that a state outlives its handler: ThreadSanitizer cannot see an exception's own count.
        const auto early = rondo::async_wait(loop, rondo::never<>, asio::use_future).share();
        started.count_down();
        spin_until(stop);
        std::latch called(1);
        rondo::async_wait(loop, rondo::never<>, [&](const std::exception_ptr&) { called.count_down(); });
        called.wait();
        expect_in(error_from([&] { early.get(); }), "Operation canceled");
        const auto posted = asio::post(loop.executor(), asio::use_future).share();
        expect_in(error_from([&] { posted.get(); }), "roken promise");
        loop.post(log.later("ran after its work was let go"));
        log("failed");
      };
      if (!is_teardown) co_return let_go_of(started, work);
      auto task = rondo::offload(work);
      started.wait();
      loop.stop();
      co_await task;
    });
    expect(log.text, "failed");
  }
}

RONDO_TEST_CASE(what_work_throws_as_it_stops_is_reported_unless_a_failed_wait_caused_it) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  auto& loop = rondo::EventLoop::current();
  for (int way = 0; way < 3; ++way) {
    std::latch started(1);
    let_go_of(started, [&](const std::stop_token& stop) {
      started.count_down();
      spin_until(stop);
      if (way == 0) throw rondo::AbortError();
      if (way == 1) rondo::async_wait(loop, rondo::never<>, asio::use_future).get();
      throw std::runtime_error("rollback failed");
    });
  }
  expect(log.text, "std::runtime_error: rollback failed");
  co_return;
}

BOOST_AUTO_TEST_CASE(so_is_what_work_throws_that_was_not_waited_for) {
  Log log;
  std::latch started(1);
  const auto work = [&](const std::stop_token& stop) {
    started.count_down();
    spin_until(stop);
    throw std::runtime_error("rollback failed");
  };
  rondo::run([&] {
    rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
    const auto task = rondo::offload(work, {.borrows = false});
    started.wait();
    task.abort();
  });
  expect(log.text, "std::runtime_error: rollback failed");
}

BOOST_AUTO_TEST_CASE(work_that_keeps_its_loop_blocked_is_named) {
  std::latch started(1);
  const auto until_it_is_named = [&] {
    started.count_down();
    while (lseek(STDERR_FILENO, 0, SEEK_CUR) == 0) std::this_thread::sleep_for(10ms);
  };
  const std::string printed = stderr_of([&] { rondo::run([&] { let_go_of(started, until_it_is_named); }); });
  expect_in(printed, "has been blocked for 5 s by the offload or Worker at " __FILE__);
}

RONDO_TEST_CASE(a_resolvers_outcome_that_is_on_its_way_is_not_waited_for) {
  Log log;
  auto pending = rondo::with_thread_safe_resolver<int>();
  auto waiter = pending.task.then(log.later("value")).finally(log.later("unwound"));
  std::jthread([&] { pending.resolver.resolve(1); }).join();
  waiter.abort();
  waiter = {};
  expect(log.text, "unwound");
  co_return;
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(worker_teardown)

using Worker = rondo::Worker<int>;

BOOST_AUTO_TEST_CASE(a_post_to_one_that_has_exited_fails_only_whoever_awaits_it) {
  rondo::run([]() -> Task<> {
    Worker worker([](Worker::Port&) {});
    co_await worker.exited();
    worker.post_message(1);
    expect_in(co_await outcome(worker.post_message(2)), "ClosedError");
  });
}

BOOST_AUTO_TEST_CASE(one_that_never_leaves_its_microtasks_can_be_terminated) {
  struct Again {
    void (*queue)(Again);
    void operator()() const { queue(*this); }
  };
  const std::vector<std::function<Task<>()>> spins{
      []() -> Task<> {
        for (;;) co_await Task<>::resolve();
      },
      []() -> Task<> {
        for (;;) co_await rondo::next_microtask();
      },
      [] {
        const auto endless = []() -> rondo::AsyncGenerator<int> {
          for (;;) co_yield 1;
        };
        return rondo::for_await(endless(), [](int) {});
      },
      [] { return Again{[](Again self) { rondo::queue_microtask(self); }}(), Task<>::resolve(); },
      [] { return Again{[](Again self) { rondo::next_tick(self); }}(), Task<>::resolve(); },
  };
  for (const auto& spin : spins) {
    rondo::run([&]() -> Task<> {
      Worker worker([&](Worker::Port& port) { return port.post_message(0), spin(); });
      co_await worker.receive();
      expect(co_await outcome(worker.terminate()), "done");
    });
  }
}

asio::awaitable<void> compute(std::latch& started) {
  started.count_down();
  std::this_thread::sleep_for(20ms);
  co_return;
}

BOOST_AUTO_TEST_CASE(its_coroutines_die_before_its_script_and_its_destructor_returns) {
  for (const bool waits_for_owner : {true, false}) {
    Log log;
    std::latch started(1);
    asio::thread_pool pool(1);
    rondo::run([&]() -> Task<> {
      auto& owner = rondo::EventLoop::current();
      {
        const Worker worker([&, script = Witness(log, "script")](Worker::Port&) -> Task<> {
          const Witness local(log, "frame");
          auto wait = waits_for_owner ? rondo::async_wait(owner, rondo::never<>, rondo::use_task)
                                      : asio::co_spawn(pool, compute(started), rondo::use_task);
          if (waits_for_owner) started.count_down();
          co_await wait;
        });
        started.wait();
        co_await rondo::delay(2ms);
      }
      expect(log.text, "frame script");
    });
  }
}

BOOST_AUTO_TEST_CASE(its_destructor_fails_the_waits_of_its_own_offloaded_work) {
  std::latch started(1);
  std::string error;
  rondo::run([&] {
    auto& owner = rondo::EventLoop::current();
    const auto work = [&] {
      // Shared, so that the state outlives the handler: ThreadSanitizer cannot see an exception's own count.
      const auto result = rondo::async_wait(owner, rondo::never<>, asio::use_future).share();
      started.count_down();
      error = error_from([&] { result.get(); });
    };
    const Worker worker([&](Worker::Port&) { return rondo::offload(work); });
    started.wait();
  });
  expect_in(error, "Operation canceled");
}

BOOST_AUTO_TEST_CASE(a_limited_listener_holds_the_sender_back_and_has_every_message_before_the_exit) {
  std::atomic<int> sent = 0;
  int running = 0;
  int most_running = 0;
  int handled = 0;
  rondo::run([&]() -> Task<> {
    const auto script = [&](Worker::Port& port) -> Task<> {
      for (; sent < 30; ++sent) co_await port.post_message(sent.load());
    };
    Worker worker(script, {.loop = {}, .capacity = 4});
    const auto listener = [&](int number) -> Task<> {
      expect(number, handled++);
      BOOST_TEST(sent <= handled + 4);
      most_running = std::max(most_running, ++running);
      co_await rondo::delay(1ms);
      --running;
    };
    expect_in(error_from([&] { worker.on_message(listener, {.concurrency = 0}); }), "at least 1");
    worker.on_message(listener, {.concurrency = 2});
    co_await worker.exited();
    expect(handled, 30);
  });
  expect(most_running, 2);
}

BOOST_AUTO_TEST_CASE(a_limited_listener_may_terminate_its_worker) {
  rondo::run([]() -> Task<> {
    Worker worker([](Worker::Port& port) { port.post_message(1), port.post_message(2); });
    worker.on_message([&](int) -> Task<> { co_await worker.terminate(); }, {.concurrency = 1});
    expect(co_await outcome(worker.exited()), "done");
    co_await rondo::delay(5ms);
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(loop_teardown)

BOOST_AUTO_TEST_CASE(a_worker_may_inspect_the_loop_that_is_destroying_it) {
  std::string dump;
  std::latch is_going(1);
  rondo::run([&] {
    auto& owner = rondo::EventLoop::current();
    const auto waiting = after(1ms, 0);
    const rondo::Worker<int> worker([&](auto&) {
      is_going.wait();
      dump = owner.dump_tasks();
    });
    is_going.count_down();
  });
  expect_in(dump, "task waits at");
}

BOOST_AUTO_TEST_CASE(a_loop_answers_between_the_callbacks_of_a_long_turn_and_says_when_one_blocks_it) {
  rondo::EventLoop loop;
  std::atomic<bool> has_answered = false;
  std::string blocked;
  std::jthread asker;
  loop.run([&] {
    std::jthread([&] { blocked = loop.dump_tasks(); }).join();
    for (int i = 0; i < 3000; ++i) {
      rondo::set_immediate([&] {
        if (!asker.joinable()) asker = std::jthread([&] { has_answered = loop.dump_tasks().empty(); });
        if (!has_answered) std::this_thread::sleep_for(1ms);
      });
    }
  });
  expect_in(blocked, "did not answer");
  BOOST_TEST(has_answered);
}

BOOST_AUTO_TEST_CASE(an_owned_loop_that_its_own_callback_destroys_is_torn_down_by_run) {
  Log log;
  auto loop = std::make_unique<rondo::EventLoop>();
  loop->run([&] {
    wait_for_abort(log, "frame");
    rondo::set_timeout([&] { loop.reset(), log("returned"); });
  });
  expect(log.text, "returned frame");
}

BOOST_AUTO_TEST_CASE(a_resolver_never_runs_a_callback_inside_its_call) {
  Log log;
  asio::io_context io;
  const rondo::EventLoop loop(io.get_executor());
  loop.post([&] {
    auto pending = rondo::with_thread_safe_resolver<>();
    pending.task.then(log.later("resumed"));
    asio::post(io, [&, resolver = pending.resolver] { resolver.resolve(), log("returned"); });
  });
  io.run();
  expect(log.text, "returned resumed");
}

// ThreadSanitizer does not let the child of a process with threads start any.
#ifndef RONDO_UNDER_TSAN

/// The exit status of a child process that calls `body`, or -1 if a signal ends it.
int status_of(void (*body)()) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGABRT, SIG_DFL);
    std::signal(SIGALRM, SIG_DFL);
    alarm(20);
    std::atexit([] { _exit(7); });  // after the static objects of `body`, and before those of the tests
    body();
    _exit(1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

BOOST_AUTO_TEST_CASE(exit_gets_past_a_static_loop_from_a_callback_or_offloaded_work) {
  const auto from_callback = [] {
    static rondo::EventLoop loop;
    loop.run([] { rondo::set_timeout([] { std::exit(0); }); });
  };
  const auto from_work = [] {
    static rondo::EventLoop loop;
    loop.run([] { return rondo::offload([] { std::exit(0); }); });
  };
  const auto from_attached = [] {
    static asio::io_context io;
    static const rondo::EventLoop loop(io.get_executor());
    loop.post([] { asio::post(io, rondo::use_task).then([] { std::exit(0); }); });
    io.run();
  };
  for (void (*body)() : {+from_callback, +from_work, +from_attached}) expect(status_of(body), 7);
}

BOOST_AUTO_TEST_CASE(offload_works_in_the_child_of_a_fork) {
  static constexpr auto work = [] { return rondo::run([] { return rondo::offload([] { return 3; }); }); };
  expect(work(), 3);
  std::this_thread::sleep_for(20ms);  // or a pool's thread may hold a lock of the sanitizer's
  expect(status_of([] { _exit(work()); }), 3);
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_does_not_wait_for_its_parents_worker) {
  static std::optional<rondo::EventLoop> loop;
  std::optional<rondo::Worker<int>> worker;
  loop.emplace().run([&] {
    worker.emplace([](auto& port) { port.on_message([](int) {}); });
    rondo::set_timeout([] { loop->stop(); }, 50ms);  // by when the worker sleeps, and holds no lock
  });
  expect(status_of([] { loop.reset(), _exit(3); }), 3);
  loop.reset();
}

BOOST_AUTO_TEST_CASE(in_the_child_of_a_fork_a_worker_exits_when_it_is_terminated) {
  static std::optional<rondo::EventLoop> loop;
  static std::optional<rondo::Worker<int>> worker;
  loop.emplace().run([] {
    worker.emplace([](auto& port) { port.on_message([](int) {}); });
    rondo::set_timeout([] { loop->stop(); }, 50ms);
  });
  expect(status_of([] { loop->run([] { worker->terminate().then([] { _exit(3); }); }); }), 3);
  expect(status_of([] { loop->run([] { worker.reset(); }), _exit(4); }), 4);
  worker.reset();
  loop.reset();
}

#endif

BOOST_AUTO_TEST_SUITE_END()
