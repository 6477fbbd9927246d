#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using bench::value;
using rondo::Promise, rondo::Task;

Task<u64> ready_loop(u64 n) {
  const auto one = Promise<int>::resolve(1);
  u64 total = 0;
  for (u64 i = 0; i < n; ++i) {
    bench::opaque(one);
    total += static_cast<u64>(value(i)) * co_await one;
  }
  co_return total;
}

[[gnu::noinline]] Task<int> at_once(u64 i) { co_return value(i); }

Task<> call_loop(u64 n) {
  for (u64 i = 0; i < n; ++i) sum += co_await at_once(i);
}

Task<> take_turns(u64 first, u64 n) {
  for (u64 i = first; i < n; i += bench::interleaved_width) {
    co_await rondo::next_microtask();
    if (turn++ == i) sum += value(i);
  }
}

[[gnu::noinline]] Task<int> suspend_once(u64 i) {
  co_await rondo::next_microtask();
  co_return value(i);
}

Task<> start_and_join(u64 n, bool marks_peak) {
  std::vector<Task<int>> started;
  started.reserve(n);
  for (u64 i = 0; i < n; ++i) started.push_back(suspend_once(i));
  if (marks_peak) bench::mark_peak();
  const std::vector<int> results = co_await rondo::all(started);
  for (const int each : results) sum += each;
}

rondo::Resolve<int> published;

Task<> player(u64 n) {
  while (turn < n) {
    rondo::Resolve<int> partner;
    const Promise<int> pending(
        [&](rondo::Resolve<int> resolve) { partner = std::exchange(published, std::move(resolve)); });
    if (partner) partner(value(turn++));
    const int result = co_await pending;
    sum += result;
  }
  published(0);
}

struct Failure : std::exception {
  explicit Failure(int failed_with) : code(failed_with) {}
  int code;
};

[[gnu::noinline]] Task<int> throwing(u64 i) {
  co_await rondo::next_microtask();
  throw Failure(value(i));
}

[[gnu::noinline]] Task<int> failing(u64 i) {
  co_await rondo::next_microtask();
  co_await rondo::fail(Failure(value(i)));
  co_return 0;
}

// As folly's version does, these pass the error up as a value.
template <auto inner>
[[gnu::noinline]] Task<int> propagating(u64 i) {
  co_return co_await rondo::propagate(inner(i)) + 1;
}

template <auto inner>
Task<> inspect_loop(u64 n) {
  for (u64 i = 0; i < n; ++i) {
    const rondo::Settled<int> outcome = co_await propagating<propagating<inner>>(i).settled();
    sum += outcome.error_as<Failure>()->code;
  }
}

template <auto inner>
[[gnu::noinline]] Task<int> rethrowing(u64 i) {
  co_return co_await inner(i) + 1;
}

Task<> catch_loop(u64 n) {
  for (u64 i = 0; i < n; ++i) {
    try {
      co_await rethrowing<rethrowing<throwing>>(i);
    } catch (const Failure& failure) {
      sum += failure.code;
    }
  }
}

[[gnu::noinline]] rondo::AsyncGenerator<int> produce(u64 n) {
  for (u64 i = 0; i < n; ++i) co_yield value(i);
}

using Channel = rondo::Channel<int>;

Task<> ping(Channel& out, Channel& in, u64 n) {
  for (u64 i = 0; i < n; ++i) {
    if (!out.try_send(value(i))) co_await out.send(value(i));
    const std::optional<int> item = co_await in.receive();
    sum += *item;
  }
}

Task<> pong(Channel& in, Channel& out, u64 n) {
  for (u64 i = 0; i < n; ++i) {
    const std::optional<int> item = co_await in.receive();
    if (!out.try_send(*item)) co_await out.send(*item);
  }
}

}  // namespace

u64 await_ready(u64 n) {
  return loop().run([n] { return ready_loop(n); });
}

u64 await_call(u64 n) {
  return measure([n] { call_loop(n); });
}

u64 await_interleaved(u64 n) {
  return measure([n] {
    for (u64 k = 0; k < bench::interleaved_width; ++k) take_turns(k, n);
  });
}

u64 spawn_join(u64 n) {
  return measure([n] { start_and_join(n, false); });
}

u64 mem_coroutine(u64 n) {
  return measure([n] { start_and_join(n, true); });
}

u64 then_chain(u64 n) {
  turn = 0;
  return loop().run([n] {
    auto chain = Promise<u64>::resolve(0);
    for (u64 i = 0; i < n; ++i) chain = chain.then([](u64 total) { return total + value(turn++); });
    return chain;
  });
}

u64 deferred(u64 n) {
  published = {};
  return measure([n] {
    player(n);
    player(n);
  });
}

u64 reject(u64 n) {
  return measure([n] { inspect_loop<throwing>(n); });
}

u64 reject_thrown(u64 n) {
  return measure([n] { catch_loop(n); });
}

u64 reject_unthrown(u64 n) {
  return measure([n] { inspect_loop<failing>(n); });
}

u64 generator(u64 n) {
  return measure([n] { rondo::for_await(produce(n), [](int item) { sum += item; }); });
}

u64 channel(u64 n) {
  Channel there(1);
  Channel back(1);
  return measure([&] {
    pong(there, back, n);
    ping(there, back, n);
  });
}

}  // namespace workloads
