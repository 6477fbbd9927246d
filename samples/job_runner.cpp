// Runs each line of standard input with `sh -c`, four at a time, and prefixes what a job prints with its
// number. A job is stopped at its time limit. All are stopped on SIGINT or SIGTERM, or when the output has no
// reader left.
//
//   job_runner [seconds] < commands.txt
#include <cstdio>
#include <cstdlib>
#include <format>
#include <print>
#include <rondo/process.hpp>
#include <rondo/signals.hpp>

using rondo::Stream, rondo::Task;
namespace process = rondo::process;

namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t jobs_at_once = 4;
constexpr std::size_t longest_line = 1 << 20;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// A line that is too long comes in pieces, so that no job can fill the memory.
Task<std::optional<std::string>> line_or_piece(const Stream& stream) {
  try {
    co_return co_await stream.read_line(longest_line);
  } catch (const std::length_error&) {  // NOLINT(bugprone-empty-catch): the bytes are still there
  }
  co_return co_await stream.read(longest_line);
}

Task<> relay(const Stream& from, int job) {
  const Stream output = process::standard_output();
  while (const auto line = co_await line_or_piece(from))
    co_await output.write(std::format("[{}] {}\n", job, *line));
}

Task<int> follow(const process::Child& child, int job) {
  co_await rondo::all(relay(child.out(), job), relay(child.err(), job));
  co_return co_await child.exited();
}

Task<> run_job(int job, std::string command, Seconds limit, int& status) {
  const process::Child child = process::spawn(process::Command("sh", "-c", command).input(""));
  std::optional<int> code;
  std::exception_ptr error;
  try {
    code = co_await rondo::with_timeout(follow(child, job), limit);
  } catch (const rondo::TimeoutError&) {  // NOLINT(bugprone-empty-catch): it has no code
  } catch (...) {
    error = std::current_exception();
  }
  co_await rondo::shield(child.stop());  // the job keeps its place until it has gone
  if (error) std::rethrow_exception(error);

  if (code != 0) status = EXIT_FAILURE;
  const std::string end = code ? std::format("exited with {}", *code) : "timed out";
  co_await process::standard_output().write(std::format("job {} {}\n", job, end));
}

Task<int> run_jobs(Seconds limit) {
  const Stream input = process::standard_input();
  rondo::Semaphore places(jobs_at_once);
  int status = EXIT_SUCCESS;
  auto jobs = rondo::with_group([&](rondo::TaskGroup& group) -> Task<> {
    int job = 0;
    while (auto line = co_await input.read_line(longest_line)) {
      if (line->starts_with(byte_order_mark)) line->erase(0, byte_order_mark.size());
      if (line->find_first_not_of(" \t\r") == std::string::npos) continue;
      auto place = co_await places.acquire();
      group.add(run_job(++job, *line, limit, status).finally([place = std::move(place)] {}));
    }
  });

  // Subscriptions, since after a single wait a second Ctrl-C would end this program before its children.
  int signal = 0;
  const auto stop = [&](int number) {
    signal = number;
    jobs.abort();
  };
  const auto on_interrupt = rondo::on_signal(SIGINT, stop);
  const auto on_terminate = rondo::on_signal(SIGTERM, stop);
  try {
    co_await jobs;
  } catch (const rondo::AbortError&) {
    co_return 128 + signal;
  } catch (const std::exception& error) {
    std::println(stderr, "job_runner: {}", error.what());
    co_return EXIT_FAILURE;
  }
  co_return status;
}

}  // namespace

int main(int argc, char** argv) {
  char* rest = nullptr;
  const double seconds = argc > 1 ? std::strtod(argv[1], &rest) : 60;
  if (argc > 2 || !(seconds > 0) || (rest && *rest)) {
    std::println(stderr, "usage: job_runner [seconds] < commands.txt");
    return 2;
  }
  return rondo::run([&] { return run_jobs(Seconds(seconds)); });
}
