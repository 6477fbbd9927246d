// Timers: they run after the script and its microtasks, however short their delay.
#include "programs.hpp"

namespace {

void synchronous() {
  say("Beginning");
  say("Hello World");
  say("Ending");
}

void blocking_call() {
  rondo::advance_clock(5ms);  // blocks, as alert() does
  say("is");
  say("the");
  say("best");
}

void zero_timeout() {
  say("Beginning");
  set_timeout([] { say("Hello World"); }, 0ms);
  say("Ending");
}

void two_seconds() {
  set_timeout([] { say("Hello"); }, 2s);
}

// The delay counts from the call, so the long task does not add to it.
void timer_and_long_loop() {
  set_timeout([] { say("yancey"); }, 1s);
  rondo::advance_clock(100ms);
}

void shorter_timeout_first() {
  say("Beginning");
  set_timeout([] { say("Function D"); }, 300ms);
  set_timeout([] { say("Function C"); }, 100ms);
  say("Ending");
}

void timeout_then_promise() {
  set_timeout([] { say("1"); }, 0ms);
  Promise<>([](auto resolve) { resolve(); }).then([] { say("2"); });
}

void promise_then_timeout() {
  Promise<>([](auto resolve) { resolve(); }).then([] { say("2"); });
  set_timeout([] { say("1"); }, 0ms);
}

// An executor runs at once; only the handler waits.
void executor_and_timeout() {
  say("Beginning");
  set_timeout([] { say("Function C"); }, 0ms);
  Promise<>([](auto resolve) {
    say("Function D");
    resolve();
  }).then([] { say("Function E"); });
  say("Ending");
}

void abcde() {
  set_timeout([] { say("A"); }, 0ms);
  set_timeout([] { say("B"); }, 0ms);
  Promise<>([](auto resolve) {
    say("C");
    resolve();
  }).then([] { say("D"); });
  say("E");
}

void three_timeouts() {
  say("1");
  set_timeout([] { say("2"); }, 0ms);
  set_timeout([] { say("3"); }, 0ms);
  Promise<>([](auto resolve) {
    say("4");
    resolve();
  }).then([] { say("5"); });
  set_timeout([] {
    say("6");
    Promise<>([](auto resolve) {
      say("7");
      resolve();
    }).then([] { say("8"); });
  });
}

}  // namespace

std::vector<Program> timer_programs() {
  return {
      {"synchronous", synchronous},
      {"blocking-call", blocking_call},
      {"zero-timeout", zero_timeout},
      {"two-seconds", two_seconds},
      {"timer-and-long-loop", timer_and_long_loop},
      {"browser-demo1", shorter_timeout_first},
      {"timeout-then-promise", timeout_then_promise},
      {"promise-then-timeout", promise_then_timeout},
      {"browser-demo2", executor_and_timeout},
      {"abcde", abcde},
      {"three-timeouts", three_timeouts},
  };
}
