#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <random>
#include <rondo/diagnostics/health.hpp>
#include <shared_mutex>

#include "helpers.hpp"

BOOST_AUTO_TEST_SUITE(teardown_property)

namespace asio = boost::asio;

/// Three loops, each owned or attached, whose coroutines are busy with workers, ports, resolvers, offloaded
/// work and each other, while one thread posts to them and another resolves. They and their host are then
/// destroyed in a random order. Nothing may hang, and every coroutine must be destroyed once, with its locals
/// whole.
class Crowd {
 public:
  explicit Crowd(unsigned seed) : random_(seed) {}

  std::atomic<int> started = 0;
  std::atomic<int> alive = 0;

  void run() {
    start_host();
    for (Member& member : members_) start(member);
    for (std::size_t i = 0; i < members_.size(); ++i) {
      Member& neighbour = members_.at((i + 1) % members_.size());
      rondo::MessageChannel<int> channel(4);
      members_.at(i).loop->post(
          [this, port = std::move(channel.port1)]() mutable { chatter(std::move(port)); });
      neighbour.loop->post([this, port = std::move(channel.port2)]() mutable { listen(std::move(port)); });
      for (int count = 0; count < 5; ++count)
        members_.at(i).loop->post([this, kind = random_(), &neighbour, home = *members_.at(i).executor] {
          occupy(kind, neighbour, home);
        });
    }
    const std::jthread library([this](const std::stop_token& stop) { pester(stop); });
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 3000));
    std::array order{0, 1, 2, 3};
    std::shuffle(order.begin(), order.end(), random_);
    for (const int victim : order) {
      if (victim == 3) {
        end_host();
      } else {
        end(members_.at(static_cast<std::size_t>(victim)));
      }
    }
  }

 private:
  struct Member {
    std::shared_mutex is_whole;  // nobody may call an `EventLoop` whose destructor has begun
    std::unique_ptr<rondo::EventLoop> loop;
    std::optional<rondo::LoopExecutor> executor;
    std::jthread runner;
  };

  /// A coroutine's local, which others borrow.
  struct Local {
    explicit Local(Crowd& of) : crowd(of) { ++crowd.started, ++crowd.alive; }
    Local(const Local&) = delete;
    ~Local() { --crowd.alive; }

    Crowd& crowd;
    std::unique_ptr<std::atomic<int>> uses = std::make_unique<std::atomic<int>>(0);
  };

  void start_host() {
    work_.emplace(io_->get_executor());
    hosts_.resize(random_() % 3);
    for (auto& thread : hosts_) thread = std::jthread([this] { io_->run(); });
  }

  void end_host() {
    io_->stop();
    hosts_.clear();
    work_.reset();
    io_.reset();
  }

  void start(Member& member) {
    const auto kind = random_() % 3;
    if (kind == 0) member.loop = std::make_unique<rondo::EventLoop>();
    if (kind == 1) member.loop = std::make_unique<rondo::EventLoop>(io_->get_executor());
    if (kind == 2) member.loop = std::make_unique<rondo::EventLoop>(asio::make_strand(*io_));
    member.executor = member.loop->executor();
    if (kind == 0)
      member.runner = std::jthread([&loop = *member.loop] { loop.run([] { rondo::set_timeout([] {}, 1h); }); });
  }

  static void end(Member& member) {
    if (member.runner.joinable()) {
      member.loop->stop();
      member.runner.join();
    }
    std::unique_lock lock(member.is_whole);
    const auto ending = std::move(member.loop);
    lock.unlock();
  }

  void pester(const std::stop_token& stop) {
    for (std::size_t round = 0; !stop.stop_requested(); ++round) {
      Member& member = members_.at(round % members_.size());
      asio::post(*member.executor, [token = std::make_unique<Local>(*this)] {});
      std::unique_lock lock(mutex_);
      const auto due = std::exchange(resolvers_, {});
      lock.unlock();
      for (const auto& resolver : due) {
        if (round % 4 != 0) resolver.resolve(1);
      }
      std::this_thread::sleep_for(50us);
    }
  }

  Task<> chatter(rondo::MessagePort<int> port) {
    const Local local(*this);
    for (bool is_open = true; is_open;) is_open = (co_await port.post_message(1).settled()).fulfilled();
  }

  Task<> listen(rondo::MessagePort<int> port) {
    const Local local(*this);
    for (bool is_open = true; is_open;) is_open = (co_await port.receive()).has_value();
  }

  Task<> occupy(std::uint_fast32_t kind, Member& neighbour, rondo::LoopExecutor home) {
    const Local local(*this);
    for (;; kind = kind * 48271 % 2147483647) {
      auto step = one_step(kind % 7, local, neighbour, home);
      if (kind % 5 == 0) step = rondo::with_timeout(step, 1ms);
      step = step.catch_([](const std::exception&) {});  // a timeout, or a neighbour that has gone
      if (kind % 11 == 0) {
        co_await rondo::delay(0ms);
        step.abort();
      } else {
        co_await step.settled();
      }
    }
  }

  Task<> one_step(std::uint_fast32_t kind, const Local& lender, Member& neighbour, rondo::LoopExecutor home) {
    const Local local(*this);

    const auto use = [&] { ++*local.uses, ++*lender.uses; };
    if (kind == 0) {
      co_await rondo::offload(use);
    } else if (kind == 1) {
      co_await hand_to_library();
    } else if (kind == 2) {
      rondo::Worker<int> worker([&use](rondo::MessagePort<int>& port) {
        port.on_message([&](int number) { use(), port.post_message(number); });
      });
      worker.post_message(1);
      co_await worker.receive();
    } else if (kind == 3) {
      co_await ask(neighbour);
    } else if (kind == 4) {
      const std::shared_lock lock(neighbour.is_whole);
      if (neighbour.loop) test::error_from([&] { rondo::HealthMonitor(*neighbour.loop).read(); });
    } else if (kind == 5) {
      const auto blocks = [&use, executor = home] { asio::post(executor, asio::use_future).get(), use(); };
      co_await rondo::offload(blocks);
    }
    co_await rondo::delay(0ms);
  }

  Task<int> hand_to_library() {
    auto pending = rondo::with_thread_safe_resolver<int>();
    const std::lock_guard lock(mutex_);
    resolvers_.push_back(pending.resolver);
    return std::move(pending.task);
  }

  Task<> ask(Member& neighbour) {
    const std::shared_lock lock(neighbour.is_whole);
    if (!neighbour.loop) return Task<>::resolve();
    const auto serve = [this]() -> Task<> {
      const Local local(*this);
      co_await rondo::delay(0ms);
    };
    return rondo::async_wait(*neighbour.loop, serve, rondo::use_task);
  }

  std::minstd_rand random_;
  std::mutex mutex_;
  std::vector<rondo::ThreadSafeResolver<int>> resolvers_;
  std::unique_ptr<asio::io_context> io_ = std::make_unique<asio::io_context>();
  std::optional<asio::executor_work_guard<asio::io_context::executor_type>> work_;
  std::vector<std::jthread> hosts_;
  std::array<Member, 3> members_;
};

BOOST_AUTO_TEST_CASE(loops_and_their_host_may_be_destroyed_in_any_order_while_threads_are_busy) {
  int started = 0;
  for (unsigned seed = 1; seed <= 150; ++seed) {
    Crowd crowd(seed * 7919);
    crowd.run();
    BOOST_TEST_INFO("seed " << seed);
    BOOST_TEST_REQUIRE(crowd.alive == 0);
    started += crowd.started;
  }
  BOOST_TEST(started > 1000);
}

BOOST_AUTO_TEST_SUITE_END()
