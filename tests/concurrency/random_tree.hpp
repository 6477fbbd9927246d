#pragma once

#include <cstdint>
#include <functional>
#include <rondo/rondo.hpp>
#include <set>
#include <stdexcept>

namespace test {

/// A random tree of tasks, groups, timeouts, channels, locks and generators, which is disturbed at one step.
/// It checks that each local is destroyed exactly once, before its parent's, and that no item is duplicated.
/// The property test draws its choices from a seed, and the fuzzer from its input.
class RandomTree {
 public:
  enum class Disturbance : std::uint8_t { none, abort, drop, teardown, shutdown, uncaught_exception };

  explicit RandomTree(std::function<unsigned()> random) : random_(std::move(random)) {}

  int steps = 0;
  std::string violation;

  void run(rondo::Profile profile, Disturbance disturbance, int at_step) {
    disturbance_ = disturbance;
    at_step_ = at_step;
    {
      rondo::EventLoop loop({.profile = profile, .clock = rondo::ClockMode::simulated});
      loop.run([this] {
        rondo::on_uncaught_exception([](const std::exception_ptr&) {});
        root_ = rondo::spawn([this] { return root(); });
        if (disturbance_ == Disturbance::drop) root_ = {};
        if (root_.valid()) root_.catch_([] {});
      });
      if (disturbance != Disturbance::teardown) check(live_.empty(), "a task outlived the run");
    }
    root_ = {};
    check(live_.empty(), "a local was never destroyed");
  }

 private:
  using Task = rondo::Task<>;

  struct Shared {
    rondo::Channel<int> channel{1};
    rondo::Channel<int> rendezvous{0};
    rondo::Mutex mutex;
    rondo::EventEmitter<> event;
    rondo::AbortController controller;
  };

  /// A local that a child borrows from.
  class Local {
   public:
    Local(RandomTree& tree, const Local* parent) : tree_(tree), parent_(parent) { tree.live_.insert(this); }
    Local(const Local&) = delete;
    ~Local() {
      tree_.check(tree_.live_.erase(this) == 1, "a local was destroyed twice");
      tree_.check(!parent_ || tree_.live_.contains(parent_), "a child outlived its parent");
    }

   private:
    RandomTree& tree_;
    const Local* parent_;
  };

  void check(bool holds, const char* otherwise) {
    if (!holds && violation.empty()) violation = otherwise;
  }

  unsigned pick(unsigned count) { return random_() % count; }
  rondo::Delay some_time() { return std::chrono::milliseconds(pick(4)); }

  void step() {
    if (++steps != at_step_) return;
    if (disturbance_ == Disturbance::abort)
      root_.valid() ? root_.abort() : rondo::queue_microtask([this] { root_.abort(); });
    if (disturbance_ == Disturbance::teardown) rondo::EventLoop::current().stop();
    if (disturbance_ == Disturbance::shutdown) rondo::EventLoop::current().shutdown();
    if (disturbance_ == Disturbance::uncaught_exception) rondo::queue_microtask([] { throw 0; });
  }

  Task root() {
    Shared shared;
    const Local local(*this, nullptr);
    co_await rondo::all_settled(node(shared, local, 4), node(shared, local, 3));
  }

  Task node(Shared& shared, const Local& parent, int depth) {
    const Local local(*this, &parent);
    for (unsigned count = 1 + pick(3); count > 0; --count) {
      step();
      Task next = depth == 0 ? leaf(shared, local) : branch(shared, local, depth - 1);
      if (pick(2) == 0) next = next.catch_([](const std::exception&) {});
      if (pick(2) == 0) {
        co_await next;
      } else {
        co_await rondo::propagate(next);
      }
    }
    step();
  }

  Task branch(Shared& shared, const Local& local, int depth) {
    const auto child = [this, &shared, &local, depth] { return node(shared, local, depth); };
    switch (pick(12)) {
      case 0:
        return rondo::all(child(), child());
      case 1:
        return rondo::race(child(), child(), rondo::delay(some_time()).share());
      case 2:
        return rondo::any(child(), child());
      case 3:
        return rondo::with_timeout(child(), some_time());
      case 4:
        return rondo::shield(child());
      case 5:
        return child().then(child).finally(child);
      case 6:
        return rondo::retry(child, {.attempts = 2, .first_delay = some_time()});
      case 7:
        return rondo::with_signal(child(), shared.controller.signal());
      case 8:
        return rondo::with_group([this, child](rondo::TaskGroup& group) -> Task {
          for (unsigned count = pick(3); count > 0; --count) group.spawn(child);
          co_await rondo::delay(some_time());
          if (pick(4) == 0) group.abort();
        });
      default:
        return leaf(shared, local);
    }
  }

  Task leaf(Shared& shared, const Local& local) {
    const auto limited = [this](auto wait) -> Task {
      return rondo::with_timeout(wait, some_time()).then([] {});
    };
    const auto note = [this](int item) { check(received_.insert(item).second, "an item came twice"); };
    switch (pick(11)) {
      case 0:
        return Task::reject(std::runtime_error("failed"));
      case 1:
        return limited(shared.channel.send(++items_));
      case 2:
        return limited(shared.rendezvous.send(++items_));
      case 3:
        return limited(shared.channel.receive().then([note](std::optional<int> item) { note(*item); }));
      case 4:
        return limited(rondo::select(shared.channel, shared.rendezvous).then([note](auto item) {
          std::visit(note, *item);
        }));
      case 5:
        return hold_lock(shared, local);
      case 6:
        return limited(shared.event.once());
      case 7:
        return Task::resolve().then(
            [this, &shared] { pick(8) == 0 ? shared.controller.abort() : void(shared.event.emit()); });
      case 8:
        return rondo::for_await(numbers(local), [this](int) { return step(), pick(3) != 0; });
      default:
        return rondo::delay(some_time());
    }
  }

  Task hold_lock(Shared& shared, const Local& parent) {
    const Local local(*this, &parent);
    const auto guard = co_await shared.mutex.lock();
    step();
    co_await rondo::delay(some_time());
  }

  rondo::AsyncGenerator<int> numbers(const Local& parent) {
    const Local local(*this, &parent);
    for (int i = 0; i < 3; ++i) {
      co_await rondo::delay(some_time());
      co_yield i;
    }
  }

  std::function<unsigned()> random_;
  Disturbance disturbance_ = Disturbance::none;
  int at_step_ = 0;
  int items_ = 0;
  std::set<const Local*> live_;
  std::set<int> received_;
  Task root_;
};

}  // namespace test
