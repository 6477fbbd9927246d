#include <latch>

#include "helpers.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(offload)

RONDO_TEST_CASE(the_value_or_exception_comes_home_and_the_simulated_clock_waits) {
  const auto home = std::this_thread::get_id();
  const auto where = [] {
    return std::this_thread::sleep_for(5ms), std::make_unique<std::thread::id>(std::this_thread::get_id());
  };
  const auto ran_on = co_await rondo::with_timeout(rondo::offload(where), 2ms);
  BOOST_TEST(*ran_on != home);
  expect(std::this_thread::get_id(), home);
  expect(now_ms(), 0);
  expect(co_await outcome(rondo::offload([] { throw std::runtime_error("far"); })), "std::runtime_error: far");
}

RONDO_TEST_CASE(abort_drops_waiting_work_and_asks_running_work_to_stop) {
  std::atomic<int> started = 0;
  const auto spin = [&](const std::stop_token& stop) {
    ++started;
    while (!stop.stop_requested()) std::this_thread::sleep_for(100us);
    return 1;
  };
  std::vector<Task<int>> jobs(std::thread::hardware_concurrency() + 20);
  for (auto& job : jobs) job = rondo::offload(spin);
  while (started == 0) std::this_thread::yield();
  for (std::size_t i = jobs.size(); i-- > 0;) jobs[i].abort();
  const auto outcomes = co_await rondo::all_settled(jobs);
  expect(std::count_if(outcomes.begin(), outcomes.end(), [](const auto& each) { return each.fulfilled(); }),
         started.load());
  expect(text_of(outcomes.back()), aborted);
}

BOOST_AUTO_TEST_CASE(teardown_waits_for_work_that_borrows_from_a_frame) {
  Log log;
  std::latch started(1);
  rondo::run([&]() -> Task<> {
    const Witness witness(log, "frame");
    auto& loop = rondo::EventLoop::current();
    const auto work = [&, executor = loop.executor()](const std::stop_token& stop) {
      started.count_down();
      while (!stop.stop_requested()) std::this_thread::yield();
      executor.execute([] {});
      log("work");
    };
    auto job = rondo::offload(work);
    started.wait();
    loop.stop();
    co_await job;
  });
  expect(log.text, "work frame");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(thread_safe_resolver)

RONDO_TEST_CASE(the_first_of_many_threads_settles_the_task) {
  auto pending = rondo::with_thread_safe_resolver<std::string>();
  std::atomic<int> wins = 0;
  std::array<std::jthread, 4> threads;
  for (auto& thread : threads)
    thread = std::jthread([&, resolver = pending.resolver] { wins += resolver.resolve("won"); });
  expect(co_await pending.task, "won");
  threads = {};
  expect(wins.load(), 1);
  expect(pending.resolver.reject(1), false);
}

RONDO_TEST_CASE(it_can_be_rejected_aborted_or_dropped) {
  auto rejected = rondo::with_thread_safe_resolver<>();
  rejected.resolver.reject(std::runtime_error("no"));
  expect(co_await outcome(rejected.task), "std::runtime_error: no");
  auto withdrawn = rondo::with_thread_safe_resolver<>();
  withdrawn.task.abort();
  expect(co_await outcome(withdrawn.task), aborted);
  expect(withdrawn.resolver.stop_token().stop_requested(), true);
  expect(withdrawn.resolver.resolve(), false);
  const auto dropped = std::move(rondo::with_thread_safe_resolver<>().task);
  expect_in(co_await outcome(dropped), "destroyed before it completed");
}

BOOST_AUTO_TEST_CASE(it_may_outlive_its_loop) {
  Log log;
  std::optional<rondo::ThreadSafeResolver<int>> kept;
  rondo::run([&]() -> Task<> {
    const Witness witness(log, "frame");
    auto pending = rondo::with_thread_safe_resolver<int>();
    kept = pending.resolver;
    rondo::EventLoop::current().stop();
    co_await pending.task;
  });
  expect(log.text, "frame");
  expect(kept->resolve(1), false);
}

BOOST_AUTO_TEST_CASE(teardown_destroys_the_frame_itself_while_another_thread_is_resolving) {
  struct Pause {
    std::latch reached{1};
    std::latch over{1};
    explicit(false) operator int() {
      reached.count_down();
      over.wait();
      return 1;
    }
  } pause;
  Log log;
  std::jthread other;
  rondo::run([&]() -> Task<> {
    const Witness witness(log, "frame");
    auto pending = rondo::with_thread_safe_resolver<int>();
    other = std::jthread([&pause, resolver = pending.resolver] { resolver.resolve(pause); });
    pause.reached.wait();
    rondo::EventLoop::current().stop();
    co_await pending.task;
  });
  expect(log.text, "frame");
  pause.over.count_down();
}

BOOST_AUTO_TEST_CASE(handlers_that_are_posted_during_teardown_are_all_destroyed) {
  const auto token = std::make_shared<int>();
  for (int round = 0; round < 50; ++round) {
    std::optional<rondo::EventLoop> loop(std::in_place);
    std::latch started(1);
    const std::jthread other([&, executor = loop->executor()](const std::stop_token& stop) {
      for (started.count_down(); !stop.stop_requested();) executor.execute([token] {});
    });
    started.wait();
    loop.reset();
  }
  expect(token.use_count(), 1);
}

BOOST_AUTO_TEST_CASE(teardown_may_wait_for_a_thread_that_goes_on_posting) {
  const auto token = std::make_shared<int>();
  rondo::run([&]() -> Task<> {
    const std::jthread other(
        [&, executor = rondo::EventLoop::current().executor()](const std::stop_token& stop) {
          while (!stop.stop_requested()) std::this_thread::yield();
          executor.execute([token] {});
        });
    rondo::EventLoop::current().stop();
    co_await rondo::delay(1h);
  });
  expect(token.use_count(), 1);
}

BOOST_AUTO_TEST_CASE(two_loops_may_inspect_each_other_at_once) {
  std::array<rondo::EventLoop, 2> loops;
  std::latch both_are_inside(2);
  std::atomic<int> seen = 0;
  const auto run = [&](std::size_t own) {
    loops.at(own).run([&] {
      const Task<> waiting = after(1ms, 0).then([] {});
      both_are_inside.arrive_and_wait();
      seen += loops.at(1 - own).dump_tasks().empty() ? 0 : 1;
    });
  };
  std::jthread other(run, 1);
  run(0);
  other.join();
  BOOST_TEST(seen >= 1);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(message_channel)

BOOST_AUTO_TEST_CASE(on_one_loop_each_message_is_a_task_and_an_open_channel_lets_the_loop_end) {
  Log log;
  rondo::MessageChannel<int> channel(2);
  rondo::run(simulated, [&] {
    for (int i = 1; i <= 4; ++i) channel.port1.post_message(i);
    channel.port2.on_message([&](int number) { log(number), rondo::queue_microtask(log.later("microtask")); });
    log("script");
  });
  expect(log.text, "script 1 microtask 2 microtask 3 microtask 4 microtask");
}

RONDO_TEST_CASE(closing_delivers_what_was_sent_and_fails_what_was_not) {
  Log log;
  rondo::MessageChannel<int> channel(1);
  channel.port2.on_close(log.later("closed"));
  channel.port1.post_message(1);
  auto waiting = channel.port1.post_message(2);
  channel.port1.close();
  expect_in(co_await outcome(waiting), "ClosedError");
  expect_in(co_await outcome(channel.port2.post_message(3)), "ClosedError");
  expect(co_await outcome(channel.port2.receive()), "1");
  expect(co_await outcome(channel.port2.receive()), "nullopt");
  expect(co_await outcome(channel.port2.receive()), "nullopt");
  co_await rondo::delay(1ms);
  expect(log.text, "closed");
}

RONDO_TEST_CASE(a_receive_that_times_out_loses_no_message) {
  rondo::MessageChannel<int> channel;
  expect_in(co_await outcome(rondo::with_timeout(channel.port2.receive(), 5ms)), "TimeoutError");
  auto withdrawn = channel.port2.receive();
  channel.port1.post_message(1);
  withdrawn.abort();
  expect(co_await outcome(channel.port2.receive()), "1");
  expect_in(error_from([&] { channel.port2.on_message([](int) {}); }), "not both");
  expect_in(error_from([] { return rondo::MessagePort<int>().receive(); }), "empty MessagePort");
  expect(channel.port1.try_post_message(2), true);
  expect(co_await outcome(channel.port2.receive()), "2");
  channel.port2.close();
  expect(channel.port1.try_post_message(3), false);
  expect_in(error_from([] { rondo::MessageChannel<int>(0); }), "at least 1");
}

BOOST_AUTO_TEST_CASE(across_threads_it_keeps_order_and_makes_a_fast_sender_wait) {
  constexpr int count = 20'000;
  constexpr int capacity = 16;
  rondo::MessageChannel<std::unique_ptr<int>> channel(capacity);
  std::atomic<int> received = 0;
  int furthest_ahead = 0;
  std::jthread other([&, port = std::move(channel.port2)]() mutable {
    rondo::run([&] {
      port.on_message([&](std::unique_ptr<int> number) { received += *number == received ? 1 : 0; });
    });
  });
  rondo::run([&]() -> Task<> {
    for (int i = 0; i < count; ++i) {
      co_await channel.port1.post_message(std::make_unique<int>(i));
      furthest_ahead = std::max(furthest_ahead, i - received);
    }
    channel.port1.close();
  });
  other.join();
  expect(received.load(), count);
  BOOST_TEST(furthest_ahead <= capacity);
  rondo::run(
      [&] { expect_in(error_from([&] { return channel.port1.receive(); }), "MessagePort of another loop"); });
}

BOOST_AUTO_TEST_CASE(a_backlog_keeps_its_place_among_other_tasks_and_survives_a_stop_or_an_error) {
  Log log;
  rondo::EventLoop loop(simulated);
  rondo::MessageChannel<int> first;
  rondo::MessageChannel<int> second;
  loop.run([&] {
    for (int i = 1; i <= 4; ++i) first.port1.post_message(i);
    first.port2.on_message([&](int number) {
      log(number);
      if (number == 1) loop.stop();
      if (number == 2) throw std::runtime_error("two");
    });
    second.port2.on_message([&](int number) { log(number); });
    second.port1.post_message(5);
    first.port1.post_message(6);
  });
  expect(log.text, "1");
  expect(error_from([&] { loop.run(); }), "std::runtime_error: two");
  loop.run();
  expect(log.text, "1 2 3 4 5 6");
}

BOOST_AUTO_TEST_CASE(its_lock_keeps_a_thread_out_however_long_it_is_held) {
  rondo::detail::BriefLock lock;
  int count = 0;
  lock.lock();
  std::jthread other([&] {
    const std::lock_guard held(lock);
    count *= 2;
  });
  std::this_thread::sleep_for(5ms);
  ++count;
  lock.unlock();
  other.join();
  expect(count, 2);
}

BOOST_AUTO_TEST_CASE(a_sender_that_gives_up_no_longer_keeps_the_loop_running) {
  rondo::MessageChannel<int> channel(1);
  const auto script = [&] {
    channel.port1.post_message(1);
    return outcome(rondo::with_timeout(channel.port1.post_message(2), 1ms));
  };
  expect_in(rondo::run(script), "TimeoutError");
}

RONDO_TEST_CASE(ending_one_direction_delivers_what_waits_and_leaves_the_other_open) {
  rondo::MessageChannel<int> channel(1);
  for (int i = 1; i <= 3; ++i) channel.port1.post_message(i);
  auto withdrawn = channel.port1.post_message(4);
  channel.port1.end();
  withdrawn.abort();
  expect_in(co_await outcome(channel.port1.post_message(5)), "ClosedError");
  Log log;
  while (const auto number = co_await channel.port2.receive()) log(*number);
  expect(log.text, "1 2 3");
  co_await channel.port2.post_message(6);
  expect(co_await outcome(channel.port1.receive()), "6");
}

RONDO_TEST_CASE(closing_destroys_the_messages_that_were_never_read) {
  rondo::MessageChannel<rondo::MessagePort<int>> requests;
  rondo::MessageChannel<int> reply;
  co_await requests.port1.post_message(std::move(reply.port2));
  requests.port2.close();
  expect(co_await outcome(reply.port1.receive()), "nullopt");
}

BOOST_AUTO_TEST_CASE(teardown_closes_a_port_that_its_own_listener_owns) {
  rondo::MessageChannel<int> channel;
  rondo::run([&] {
    const auto port = std::make_shared<rondo::MessagePort<int>>(std::move(channel.port2));
    port->on_message([port](int /*number*/) {});
    rondo::EventLoop::current().stop();
  });
  expect(rondo::run([&] { return outcome(channel.port1.receive()); }), "nullopt");
}

RONDO_TEST_CASE(a_listener_sees_the_locals_of_the_call_that_set_it) {
  Log log;
  const rondo::AsyncLocal<int> local;
  rondo::MessageChannel<int> channel;
  for (int i = 1; i <= 2; ++i) {
    local.run(i, [&] { channel.port2.on_message([&](int /*number*/) { log(*local.get()); }); });
    channel.port1.post_message(i);
  }
  co_await rondo::delay(5ms);
  expect(log.text, "2 2");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(worker)

using Worker = rondo::Worker<int, std::string>;

BOOST_AUTO_TEST_CASE(messages_go_both_ways_and_the_worker_exits_when_it_has_nothing_left_to_do) {
  Log log;
  rondo::run([&]() -> Task<> {
    Worker worker([](Worker::Port& port) -> Task<> {
      for (int i = 0; i < 2; ++i) {
        const auto number = co_await port.receive();
        co_await port.post_message(std::to_string(*number * 2));
      }
    });
    for (const int number : {1, 2}) worker.post_message(number);
    while (const auto reply = co_await worker.receive()) log(*reply);
    co_await worker.exited();
  });
  expect(log.text, "2 4");
}

BOOST_AUTO_TEST_CASE(closing_lets_it_finish_the_messages_that_were_sent) {
  int total = 0;
  rondo::run([&]() -> Task<> {
    Worker worker([&](Worker::Port& port) { port.on_message([&](int number) { total += number; }); });
    for (int i = 1; i <= 100; ++i) worker.post_message(i);
    worker.close();
    co_await worker.exited();
  });
  expect(total, 5050);
}

BOOST_AUTO_TEST_CASE(its_error_goes_to_the_listener_or_else_rejects) {
  const auto failing = [](Worker::Port&) { rondo::set_immediate([] { throw std::runtime_error("inside"); }); };
  rondo::run([&]() -> Task<> {
    Log log;
    Worker heard(failing);
    heard.on_error([&](const std::exception_ptr& error) { log(describe(error)); });
    co_await heard.exited();
    expect(log.text, "std::runtime_error: inside");
    const Worker unheard(failing);
    expect(co_await outcome(unheard.exited()), "std::runtime_error: inside");
  });
}

BOOST_AUTO_TEST_CASE(its_error_listener_is_called_before_a_receive_or_a_post_finds_that_it_has_gone) {
  const auto failing = [](Worker::Port& port) {
    port.post_message("last");
    throw std::runtime_error("inside");
  };
  rondo::run([&]() -> Task<> {
    for (int round = 0; round < 100; ++round) {
      Log log;
      Worker worker(failing, {.capacity = 1});
      worker.on_error([&](const std::exception_ptr& error) { log(describe(error)); });
      if (round % 2 == 0) {
        expect(co_await outcome(worker.receive()), "last");
        expect(co_await outcome(worker.receive()), "nullopt");
      } else {
        for (bool is_open = true; is_open;) is_open = co_await outcome(worker.post_message(1)) == "done";
      }
      expect(log.text, "std::runtime_error: inside");
    }
  });
}

BOOST_AUTO_TEST_CASE(with_no_listener_its_exit_can_be_awaited_after_its_last_message) {
  rondo::run([&]() -> Task<> {
    for (int round = 0; round < 100; ++round) {
      Worker worker([](Worker::Port&) { throw std::runtime_error("inside"); });
      expect(co_await outcome(worker.receive()), "nullopt");
      expect(co_await outcome(worker.exited()), "std::runtime_error: inside");
    }
  });
}

BOOST_AUTO_TEST_CASE(an_error_that_comes_too_late_for_its_listener_is_reported_and_the_loop_goes_on) {
  Log log;
  const auto script = [&] {
    std::promise<void> failing;
    Worker worker([&](Worker::Port&) {
      failing.set_value();
      throw std::runtime_error("inside");
    });
    worker.on_error([&](const rondo::ErrorReport& /*report*/) { log("heard"); });
    failing.get_future().wait();
    return worker.exited().then(log.later("exited"));
  };
  expect_in(stderr_of([&] { rondo::run(script); }), "std::runtime_error: inside");
  expect(log.text, "exited");
}

BOOST_AUTO_TEST_CASE(terminating_or_destroying_it_or_its_owners_loop_destroys_its_coroutines) {
  for (int way = 0; way < 30; ++way) {
    const auto token = std::make_shared<int>();
    const auto chatter = [token](Worker::Port& port) -> Task<> {
      const std::shared_ptr<void> copy = token;
      for (;;) co_await port.post_message("more");
    };
    rondo::run([&]() -> Task<> {
      Worker worker(chatter, {.loop = {}, .capacity = 4});
      if (way % 2 == 0) co_await worker.receive();
      if (way % 3 == 0) co_await worker.terminate();
      if (way % 3 != 1) co_return;
      rondo::EventLoop::current().stop();
      co_await rondo::delay(1h);
    });
    expect(token.use_count(), 2);
  }
}

BOOST_AUTO_TEST_CASE(its_replies_arrive_after_it_is_closed_and_before_it_has_exited) {
  Log log;
  rondo::run([&]() -> Task<> {
    Worker worker([](Worker::Port& port) {
      port.on_message([&port](int number) { port.post_message(std::to_string(number * 2)); });
    });
    for (int i = 1; i <= 3; ++i) worker.post_message(i);
    worker.close();
    rondo::advance_clock(50ms);  // it has exited by now
    worker.on_message([&](const std::string& reply) { log(reply); });
    co_await worker.exited();
    log("exited");
  });
  expect(log.text, "2 4 6 exited");
}

BOOST_AUTO_TEST_CASE(assigning_to_it_stops_the_old_thread_before_its_port_closes) {
  rondo::run([]() -> Task<> {
    Worker worker([](Worker::Port& port) {
      port.post_message("started");
      rondo::advance_clock(20ms);
      port.post_message("still open");
    });
    co_await worker.receive();
    const Promise<> old = worker.exited();
    worker = Worker([](Worker::Port&) {});
    expect(co_await outcome(old), "done");
  });
}

BOOST_AUTO_TEST_CASE(its_error_listener_gets_the_awaits_and_nothing_is_printed) {
  std::size_t awaits = 0;
  const auto script = [&]() -> Task<> {
    Worker worker([](Worker::Port&) -> Task<> { co_await fail_after(1ms, "inside"); });
    worker.on_error([&](const rondo::ErrorReport& report) { awaits = report.awaits.size(); });
    co_await worker.exited();
  };
  expect(stderr_of([&] { rondo::run(script); }), "");
  expect(awaits, 1U);
}

BOOST_AUTO_TEST_CASE(two_that_share_channels_can_be_terminated_together) {
  using Port = rondo::MessagePort<int>;
  const auto script = [](Port& first, Port& second) {
    return [first = std::move(first), second = std::move(second)](Worker::Port& port) mutable -> Task<> {
      auto both = rondo::all(first.receive(), second.receive());
      port.post_message("waiting");
      co_await both;
    };
  };
  for (int round = 0; round < 300; ++round) {
    rondo::run([&]() -> Task<> {
      rondo::MessageChannel<int> data;
      rondo::MessageChannel<int> control;
      Worker one(script(data.port1, control.port1));
      Worker two(script(data.port2, control.port2));
      co_await rondo::all(one.receive(), two.receive());
      expect(co_await outcome(rondo::all(one.terminate(), two.terminate())), "done");
    });
  }
}

BOOST_AUTO_TEST_SUITE_END()
