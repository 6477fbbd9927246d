#include <boost/asio/steady_timer.hpp>

#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using bench::value;
using std::chrono::milliseconds;

struct Step {
  u64 n;

  void operator()() const {
    sum += value(turn);
    if (++turn < n) rondo::set_immediate(*this);
  }
};

void set_and_clear(u64 n, bool marks_peak) {
  std::vector<rondo::Timer> timers;
  timers.reserve(n);
  for (u64 i = 0; i < n; ++i) {
    timers.push_back(rondo::set_timeout([] { sum += 1000; }, milliseconds(bench::cancel_delay_ms(i))));
  }
  if (marks_peak) bench::mark_peak();
  for (u64 i = 0; i < n; ++i) {
    rondo::clear_timeout(timers[i]);
    sum += value(i);
  }
}

using Worker = rondo::Worker<int>;

rondo::Task<> send_all(Worker& worker, u64 n) {
  for (u64 i = 0; i < n; ++i) {
    if (!worker.try_post_message(value(i))) co_await worker.post_message(value(i));
  }
  co_await worker.post_message(-1);
}

}  // namespace

u64 microtask(u64 n) {
  return measure([n] {
    for (u64 i = 0; i < n; ++i) rondo::queue_microtask([] { sum += value(turn++); });
  });
}

u64 immediate(u64 n) {
  static const boost::asio::steady_timer reactor_user(
      loop().executor());  // as in the peer: Asio polls only then
  return measure([n] { rondo::set_immediate(Step{n}); });
}

u64 timer_cancel(u64 n) {
  return measure([n] { set_and_clear(n, false); });
}

u64 mem_timer(u64 n) {
  return measure([n] { set_and_clear(n, true); });
}

u64 timer_fire(u64 n) {
  return measure([n] {
    for (u64 i = 0; i < n; ++i)
      rondo::set_timeout([] { sum += value(turn++); }, milliseconds(bench::fire_delay_ms(i)));
  });
}

// As in the peers, the worker outlives each call, so its start is not timed.
u64 worker_roundtrip(u64 n) {
  return measure([n] {
    static Worker worker(
        [](Worker::Port& port) { port.on_message([&](int item) { port.post_message(item); }); });
    worker.on_message([n](int item) {
      sum += item;
      ++turn < n ? void(worker.post_message(value(turn))) : loop().stop();
    });
    worker.post_message(value(0));
  });
}

u64 worker_oneway(u64 n) {
  return measure([n] {
    static Worker worker([](Worker::Port& port) {
      port.on_message([&port, total = 0](int item) mutable {
        item < 0 ? void(port.post_message(std::exchange(total, 0))) : void(total += item);
      });
    });
    worker.on_message([](int total) {
      sum = total;
      loop().stop();
    });
    send_all(worker, n);
  });
}

}  // namespace workloads
