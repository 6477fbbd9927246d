// Node's own queues, next_tick and the immediates, which a browser does not have.
#include "programs.hpp"

namespace {

// Node 10 finishes the batch of immediates before it runs "inserted".
void tick_inside_immediate() {
  next_tick([] { say("nextTick1"); });
  next_tick([] { say("nextTick2"); });
  set_immediate([] {
    say("setImmediate1");
    next_tick([] { say("inserted"); });
  });
  set_immediate([] { say("setImmediate2"); });
  say("main");
}

Task<> say_async() {
  say("async");
  co_return;
}

void one_of_each() {
  say("Beginning");
  next_tick([] { say("nextTick1"); });
  set_timeout([] { say("setTimeout"); }, 0ms);
  Promise<>([](auto resolve) {
    say("promise");
    resolve();
  }).then([] { say("promise then"); });
  say_async();
  set_immediate([] { say("setImmediate"); });
  next_tick([] { say("nextTick2"); });
  say("Ending");
}

// A next_tick callback that a microtask queues waits for all the other microtasks.
void tick_inside_microtask() {
  say("Beginning");
  next_tick([] {
    say("nextTick1");
    next_tick([] { say("nextTick2"); });
  });
  set_timeout([] {
    const Promise<> promise([](auto resolve) {
      say("promise");
      resolve();
    });
    promise.then([] { next_tick([] { say("nextTick3"); }); }).then([] { say("promise then"); });
    say("setTimeout");
  });
  say("Ending");
}

void all_phases() {
  next_tick([] { say("1"); });
  next_tick([] {
    say("2");
    set_immediate([] { say("3"); });
    next_tick([] { say("4"); });
  });
  set_immediate([] {
    say("5");
    next_tick([] { say("6"); });
    set_immediate([] { say("7"); });
  });
  set_timeout([] {
    say("8");
    Promise<>([](auto resolve) {
      say("8promise");
      resolve();
    }).then([] { say("8promise+then"); });
  });
  set_timeout([] { say("9"); });
  set_immediate([] {
    say("10");
    next_tick([] { say("11"); });
    next_tick([] { say("12"); });
    set_immediate([] { say("13"); });
  });
  say("14");
  Promise<>([](auto resolve) {
    say("15");
    resolve();
  }).then([] { say("16"); });
}

}  // namespace

std::vector<Program> node_programs() {
  return {
      {"tick-inside-immediate", tick_inside_immediate},
      {"node-demo1", one_of_each},
      {"node-demo2", tick_inside_microtask},
      {"all-phases", all_phases},
  };
}
