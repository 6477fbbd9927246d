#include <malloc.h>

#include "helpers.hpp"

using namespace test;
using rondo::AbortController, rondo::AbortSignal, rondo::EventEmitter;

BOOST_AUTO_TEST_SUITE(with_timeout)

RONDO_TEST_CASE(it_aborts_the_task_and_waits_for_it) {
  Log log;
  expect(co_await outcome(rondo::with_timeout(clean_up_slowly(log, "joined", 5ms), 10ms)),
         "rondo::TimeoutError: timed out after 10 ms");
  expect(log.text, "joined");
  expect(now_ms(), 15);
}

RONDO_TEST_CASE(it_gives_a_value_that_did_arrive) {
  expect(co_await rondo::with_timeout(rondo::shield(after(20ms, 1)), 10ms), 1);
  expect(co_await rondo::with_timeout(after(10ms, 2), 10ms), 2);
  expect(co_await rondo::with_timeout(Promise<int>::resolve(3), 0ms), 3);
}

RONDO_TEST_CASE(an_abort_from_outside_is_no_timeout) {
  Log log;
  auto limited = rondo::with_timeout(clean_up_slowly(log, "joined", 20ms), 10ms);
  limited.abort();
  expect(co_await outcome(limited), aborted);
}

BOOST_AUTO_TEST_CASE(its_timer_goes_when_the_task_finishes) {
  rondo::EventLoop loop(simulated);
  loop.run([] {
    rondo::with_timeout(after(1ms, 1), 1h);
    rondo::with_signal(after(1ms, 1), AbortSignal::timeout(1h));
  });
  expect(loop.run(now_ms), 1);
}

RONDO_TEST_CASE(an_abort_error_that_the_task_throws_itself_counts_as_the_abort) {
  const auto stubborn = []() -> Task<> {
    co_await rondo::shield(rondo::delay(10ms));
    throw rondo::AbortError();
  };
  expect_in(co_await outcome(rondo::with_timeout(stubborn(), 5ms)), "TimeoutError");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(abort_signal)

RONDO_TEST_CASE(a_signal_stops_tasks_with_its_reason) {
  Log log;
  const AbortController controller;
  auto task = rondo::with_signal(wait_for_abort(log, "task"), controller.signal());
  const auto listening =
      controller.signal().on_abort([&](const std::exception_ptr& why) { log(describe(why)); });
  controller.signal().throw_if_aborted();
  controller.abort(std::string("why"));
  controller.abort();
  expect(co_await outcome(task), "std::string: why");
  expect(co_await outcome(rondo::with_signal(rondo::delay(1h), controller.signal())), "std::string: why");
  const auto late = controller.signal().on_abort(log.later("late"));
  expect(log.text, "std::string: why task late");
  expect(error_from([&] { controller.signal().throw_if_aborted(); }), "std::string: why");
}

RONDO_TEST_CASE(any_takes_the_first_reason_and_is_marked_before_any_listener_runs) {
  const AbortController controller;
  expect_in(co_await outcome(rondo::with_signal(
                rondo::delay(1h), AbortSignal::any(controller.signal(), AbortSignal::timeout(5ms)))),
            "TimeoutError");
  bool was_marked = false;
  AbortSignal derived;
  const auto listening = controller.signal().on_abort([&] { was_marked = derived.aborted(); });
  derived = AbortSignal::any(controller.signal());
  controller.abort();
  expect(was_marked, true);
  expect(describe(AbortSignal::any(AbortSignal(), controller.signal()).reason()), aborted);
}

RONDO_TEST_CASE(a_listener_that_throws_is_reported_and_the_others_still_run) {
  Log log;
  rondo::on_unhandled_rejection([&](const std::exception_ptr& error) { log(describe(error)); });
  const AbortController controller;
  controller.signal().on_abort([] { throw 1; }).detach();
  controller.signal().on_abort(log.later("second")).detach();
  controller.abort();
  co_await rondo::delay(1ms);
  expect(log.text, "second int");
}

BOOST_AUTO_TEST_CASE(a_detached_listener_goes_with_its_signal) {
  const auto token = std::make_shared<int>();
  AbortController().signal().on_abort([token] {}).detach();
  expect(token.use_count(), 1);
}

BOOST_AUTO_TEST_CASE(a_stop_token_aborts_from_another_thread) {
  std::stop_source source;
  std::jthread other;
  const std::string result = rondo::run([&] {
    const auto signal = AbortSignal::from(source.get_token());
    other = std::jthread([&] { source.request_stop(); });
    return outcome(rondo::with_signal(Promise<>::with_resolvers().promise, signal));
  });
  expect(result, aborted);
  expect(rondo::run([&] { return AbortSignal::from(source.get_token()).aborted(); }), true);
}

bool malloc_counts_bytes(boost::unit_test::test_unit_id /*test*/) { return mallinfo2().uordblks != 0; }

BOOST_AUTO_TEST_CASE(a_million_signals_derived_from_one_keep_memory_flat,
                     *boost::unit_test::precondition(malloc_counts_bytes)) {
  rondo::run(simulated, []() -> Task<> {
    const AbortController long_lived;
    const std::size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 1'000'000; ++i) {
      const auto derived = AbortSignal::any(long_lived.signal(), AbortSignal::timeout(1h));
      co_await rondo::with_signal(Task<>::resolve().then([] {}), derived);
    }
    BOOST_TEST(mallinfo2().uordblks < before + 1'000'000);
  });
}

BOOST_AUTO_TEST_CASE(a_long_line_of_signals_is_aborted_and_freed_in_constant_stack) {
  for (const bool aborts : {true, false}) {
    const AbortController root;
    AbortSignal last = root.signal();
    for (int i = 0; i < 50'000; ++i) last = AbortSignal::any(last);
    if (aborts) root.abort();
    expect(last.aborted(), aborts);
  }
}

RONDO_TEST_CASE(an_assigned_controller_aborts_only_its_new_signal) {
  rondo::AbortController controller;
  const rondo::AbortSignal old = controller.signal();
  const rondo::AbortController other;
  controller = other;
  controller.abort();
  expect(old.aborted(), false);
  expect(other.signal().aborted(), true);
  co_return;
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(event_emitter)

BOOST_AUTO_TEST_CASE(listeners_run_in_order_for_as_long_as_their_subscriptions_live) {
  Log log;
  EventEmitter<int, std::string> emitter;
  expect(emitter.emit(0, ""), false);
  emitter.on([&](int number, const std::string&) { log(number); }).detach();
  const auto once = emitter.once([&](int, const std::string& word) { log(word); });
  {
    const auto scoped = emitter.on([&](auto&&...) { log("scoped"); });
    expect(emitter.listener_count(), 3U);
    expect(emitter.emit(1, "one"), true);
  }
  emitter.emit(2, "two");
  expect(log.text, "1 one scoped 2");
  expect(once.is_active(), false);
}

BOOST_AUTO_TEST_CASE(listeners_may_come_and_go_during_an_emit) {
  Log log;
  EventEmitter<> emitter;
  rondo::Subscription first;
  rondo::Subscription second;
  first = emitter.on([&, word = std::string(40, 'f')] {
    first.unsubscribe();
    second.unsubscribe();
    emitter.on(log.later("added")).detach();
    log(word.substr(39));
  });
  second = emitter.on(log.later("removed"));
  emitter.once([&] { log("nested"), emitter.emit(); }).detach();
  emitter.emit();
  expect(log.text, "f nested added");
}

BOOST_AUTO_TEST_CASE(a_listener_may_destroy_its_emitter) {
  Log log;
  auto emitter = std::make_unique<EventEmitter<>>();
  const auto first = emitter->on([&, word = std::string(40, 'f')] { emitter.reset(), log(word.substr(39)); });
  const auto second = emitter->on(log.later("second"));
  emitter->emit();
  expect(log.text, "f");
}

RONDO_TEST_CASE(once_can_be_awaited_aborted_or_outlived) {
  auto emitter = std::make_unique<EventEmitter<int>>();
  auto next = emitter->once();
  auto withdrawn = emitter->once();
  withdrawn.abort();
  expect(emitter->listener_count(), 1U);
  emitter->emit(4);
  auto orphaned = emitter->once();
  emitter.reset();
  expect(co_await next, 4);
  expect(co_await outcome(withdrawn), aborted);
  expect_in(co_await outcome(orphaned), "ClosedError: the emitter was destroyed");
}

RONDO_TEST_CASE(a_coroutine_listener_outlives_its_subscription_and_its_arguments) {
  Log log;
  EventEmitter<std::string> emitter;
  auto subscription = emitter.on([&log, own = std::string(30, 'a')](const std::string& given) -> Task<> {
    co_await rondo::delay(1ms);
    log(own.substr(29) + given.substr(29));
  });
  emitter.emit(std::string(30, 'b'));
  subscription.unsubscribe();
  co_await rondo::delay(2ms);
  expect(log.text, "ab");
}

BOOST_AUTO_TEST_SUITE_END()
