// Worker processes that share a Redis Streams job queue, through Boost.Redis and use_task.
//
//   job_queue PORT add COUNT             queues the numbers from 1 to COUNT
//   job_queue PORT work NAME WORK_MS     squares numbers into the hash "squares" until SIGINT or SIGTERM
//
// Redis remembers who holds a job until it is acknowledged. A worker renews its hold as it works, and others
// take over a job whose hold has lapsed. So a killed worker loses nothing, and a job is done at least once.
#include <boost/redis/connection.hpp>
#include <boost/redis/src.hpp>
#include <boost/version.hpp>
#include <cstdio>
#include <print>
#include <rondo/signals.hpp>

using namespace std::chrono_literals;
using rondo::Task, rondo::use_task;
namespace redis = boost::redis;

namespace {

constexpr std::chrono::milliseconds lease = 1s;

struct Job {
  std::string id;
  long long number;
};

Task<std::vector<redis::resp3::node>> execute(redis::connection& server, redis::request request) {
  redis::generic_response response;
  co_await server.async_exec(request, response, use_task);
  if (response.has_error()) throw std::runtime_error(response.error().diagnostic);
  co_return std::move(response).value();
}

template <class... Args>
auto command(redis::connection& server, std::string_view name, const Args&... args) {
  redis::request request;
  request.push(name, args...);
  return execute(server, std::move(request));
}

// A reply is a flattened tree, in which an entry reads: its id, the list of fields, "number", the number.
std::optional<Job> job_in(const std::vector<redis::resp3::node>& reply) {
  for (std::size_t i = 2; i + 1 < reply.size(); ++i) {
    if (reply[i].value == "number") return Job{reply[i - 2].value, std::stoll(reply[i + 1].value)};
  }
  return std::nullopt;
}

Task<> create_queue(redis::connection& server) {
  try {
    co_await command(server, "XGROUP", "CREATE", "jobs", "workers", "0", "MKSTREAM");
  } catch (const std::runtime_error& error) {
    if (!std::string_view(error.what()).starts_with("BUSYGROUP")) throw;
  }
}

Task<Job> next_job(redis::connection& server, std::string name) {
  for (std::string cursor = "0";;) {
    auto reply =
        co_await command(server, "XAUTOCLAIM", "jobs", "workers", name, lease.count(), cursor, "COUNT", 1);
    cursor = reply.at(1).value;
    if (!job_in(reply)) {
      reply = co_await command(server, "XREADGROUP", "GROUP", "workers", name, "COUNT", 1, "BLOCK", 200,
                               "STREAMS", "jobs", ">");
    }
    if (const auto job = job_in(reply)) co_return *job;
  }
}

Task<> keep_holding(redis::connection& server, std::string name, Job job) {
  for (;;) {
    co_await rondo::delay(lease / 4);
    co_await command(server, "XCLAIM", "jobs", "workers", name, 0, job.id, "JUSTID");
  }
}

// The result is stored first, and storing it twice does no harm.
Task<> finish(redis::connection& server, Job job) {
  co_await command(server, "HSET", "squares", job.number, job.number * job.number);
  redis::request request;
  request.push("MULTI");
  request.push("XACK", "jobs", "workers", job.id);
  request.push("XDEL", "jobs", job.id);
  request.push("EXEC");
  co_await execute(server, std::move(request));
}

Task<> work(redis::connection& server, std::string name, std::chrono::milliseconds work_time) {
  co_await create_queue(server);
  for (;;) {
    const Job job = co_await next_job(server, name);
    std::println("took {}", job.number);
    std::fflush(stdout);
    co_await rondo::race(rondo::delay(work_time), keep_holding(server, name, job));
    co_await finish(server, job);
  }
}

Task<> add(redis::connection& server, int count) {
  for (int number = 1; number <= count; ++number)
    co_await command(server, "XADD", "jobs", "*", "number", number);
}

Task<> stay_connected(redis::connection& server, const redis::config& config) {
#if BOOST_VERSION >= 108900
  return server.async_run(config, use_task);
#else
  return server.async_run(config, redis::logger(), use_task);
#endif
}

Task<> run_role(std::vector<std::string> args) {
  auto signal = rondo::wait_for_signal();
  redis::config config;
  config.addr = {"127.0.0.1", args[0]};
  config.reconnect_wait_interval = 0s;  // a worker that loses Redis exits, for its supervisor to restart
  redis::connection server(rondo::EventLoop::current().executor());
  auto role = args[1] == "add" ? add(server, std::stoi(args[2]))
                               : work(server, args[2], std::chrono::milliseconds(std::stoi(args[3])));
  co_await rondo::race(stay_connected(server, config), std::move(role), signal.then([] {}));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (!(args.size() == 3 && args[1] == "add") && !(args.size() == 4 && args[1] == "work")) {
    std::fputs("usage: job_queue PORT add COUNT\n       job_queue PORT work NAME WORK_MS\n", stderr);
    return 2;
  }
  try {
    rondo::run([&] { return run_role(args); });
  } catch (const std::exception& error) {
    std::println(stderr, "job_queue: {}", error.what());
    return 1;
  }
}
