// Promises and coroutines: each handler, and each await, takes its turn in the microtask queue.
#include "programs.hpp"

namespace {

Task<> async2() {
  say("async2");
  co_return;
}

Task<> async1() {
  say("async1 start");
  co_await async2();
  say("async1 end");
}

// In Node 10 an await takes three ticks, so "promise2" overtakes "async1 end".
void async1_async2() {
  say("script start");
  set_timeout([] { say("setTimeout"); }, 0ms);
  async1();
  Promise<>([](auto resolve) {
    say("promise1");
    resolve();
  }).then([] { say("promise2"); });
  say("script end");
}

// The same with `then` in place of the await, which takes one tick everywhere.
void async1_as_then() {
  say("script start");
  set_timeout([] { say("settimeout"); }, 0ms);
  say("async1 start");
  say("async2");
  Promise<>::resolve().then([] { say("async1 end"); });
  Promise<>([](auto resolve) {
    say("promise1");
    resolve();
  }).then([] { say("promise2"); });
  say("script end");
}

Task<> bar() {
  say("bar");
  co_return;
}

Task<> foo() {
  say("before await");
  co_await bar();
  say("after await");
}

void foo_bar_await() { foo(); }

void foo_bar_then() {
  say("before await");
  say("bar");
  Promise<>::resolve().then([] { say("after await"); });
}

// The inner handler is attached first, so it runs first.
void then_inside_executor() {
  Promise<int>([](auto resolve) {
    resolve(1);
    Promise<>::resolve().then([] { say("2"); });
    say("4");
  }).then([](int t) { say("t=" + std::to_string(t)); });
  say("3");
}

/// Says `line` in its executor, and is fulfilled at once.
Promise<> promise_that_says(const char* line) {
  // NOLINTNEXTLINE(modernize-return-braced-init-list): the constructor is explicit
  return Promise<>([line](auto resolve) {
    say(line);
    resolve();
  });
}

// Chains that do not wait for each other advance in step.
void nested_chains() {
  promise_that_says("promise1")
      .then([] {
        say("then11");
        promise_that_says("promise2").then([] { say("then21"); }).then([] { say("then23"); });
      })
      .then([] { say("then12"); });
  promise_that_says("promise3").then([] { say("then31"); });
}

// Returning the inner chain makes the outer one wait for it.
void returned_chain() {
  promise_that_says("promise1")
      .then([] {
        say("then11");
        return promise_that_says("promise2").then([] { say("then21"); }).then([] { say("then23"); });
      })
      .then([] { say("then12"); });
}

}  // namespace

std::vector<Program> promise_programs() {
  return {
      {"async1-async2", async1_async2},
      {"async1-as-then", async1_as_then},
      {"foo-bar-await", foo_bar_await},
      {"foo-bar-then", foo_bar_then},
      {"then-inside-executor", then_inside_executor},
      {"nested-chains", nested_chains},
      {"returned-chain", returned_chain},
  };
}
