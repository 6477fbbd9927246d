// Adds rondo to a service that already runs Asio on four threads. The existing code, an asio::awaitable for
// each request, stays as it is, and calls a price cache that is written with rondo and needs no locks.
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <map>
#include <print>
#include <rondo/rondo.hpp>

namespace asio = boost::asio;
using namespace std::chrono_literals;

// The existing service's slow backend.
asio::awaitable<int> query_backend(int item) {
  asio::steady_timer latency(co_await asio::this_coro::executor, 20ms);
  co_await latency.async_wait(asio::use_awaitable);
  co_return item * 100;
}

// The new part. Requests for one item share one query, whichever threads they come from.
class PriceCache {
 public:
  rondo::Promise<int> price_of(int item) {
    rondo::Promise<int>& price = prices_[item];
    if (!price.valid()) price = rondo::retry([this, item] { return query(item); }).share();
    return price;
  }

  int queries() const { return queries_; }

 private:
  rondo::Task<int> query(int item) {
    ++queries_;
    const auto executor = rondo::EventLoop::current().executor();
    return rondo::with_timeout(asio::co_spawn(executor, query_backend(item), rondo::use_task), 10s);
  }

  std::map<int, rondo::Promise<int>> prices_;
  int queries_ = 0;
};

// The existing service's request handler.
asio::awaitable<int> handle_request(const rondo::EventLoop& loop, PriceCache& cache, int item) {
  const auto lookup = [&] { return cache.price_of(item); };
  co_return co_await rondo::async_wait(loop, lookup, asio::use_awaitable);
}

int main() {
  asio::io_context io;
  PriceCache cache;
  rondo::EventLoop loop(asio::make_strand(io));

  std::vector<std::future<int>> replies(100);
  for (std::size_t i = 0; i < replies.size(); ++i) {
    replies[i] = asio::co_spawn(io, handle_request(loop, cache, static_cast<int>(i % 5)), asio::use_future);
  }
  std::array<std::jthread, 4> threads;
  for (auto& thread : threads) thread = std::jthread([&io] { io.run(); });

  int total = 0;
  for (auto& reply : replies) total += reply.get();
  threads = {};
  std::println("{} requests, {} backend queries, total {}", replies.size(), cache.queries(), total);
}
