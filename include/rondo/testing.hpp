#pragma once

// Tests of asynchronous code, on the simulated clock. Only RONDO_TEST_CASE needs Boost.Test.

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <rondo/rondo.hpp>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>

namespace rondo {
namespace testing {

/// A test stalled, left a task alive or dropped an error. The message ends with the task dump.
class TestFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// How much real time a test gets unless it asks for another limit.
inline constexpr std::chrono::milliseconds default_time_limit = std::chrono::seconds(30);

}  // namespace testing

namespace detail {

/// One test's loop, and the first thing that went wrong in it.
class TestRun {
 public:
  TestRun(LoopOptions options, std::chrono::milliseconds time_limit)
      : loop_(options),
        time_limit_(std::min<std::chrono::milliseconds>(time_limit, std::chrono::years(1))),
        timekeeper_([this](const std::stop_token& done) { keep_time(done); }) {
    loop_.executor().core().rejections.held_failures = &held_failures_;
  }
  TestRun(const TestRun&) = delete;
  TestRun& operator=(const TestRun&) = delete;
  ~TestRun() { loop_.executor().core().rejections.held_failures = nullptr; }

  template <class Script>
  auto run(Script&& script) {
    const auto watched = [&] { return start(std::forward<Script>(script)); };
    if constexpr (std::is_void_v<Unwrapped<ResultOf<Script>>>) {
      drive(watched);
      finish();
    } else {
      auto value = drive(watched);
      finish();
      return value;
    }
  }

 private:
  class EndOfScript final : public Waiter {
   public:
    explicit EndOfScript(TestRun& test) noexcept : Waiter(nullptr), test_(test) {}

    void run(Scheduler& /*scheduler*/) override {
      const ScopeExit free([this] { discard(); });
      test_.is_script_pending_ = false;
      test_.has_leftovers_ = !test_.tasks().empty();
      if (test_.has_leftovers_) test_.loop_.stop();  // before a timer can resume one
    }
    void discard() noexcept override {
      take_source();
      BlockPool::destroy(this);
    }

   private:
    TestRun& test_;
  };

  static constexpr int turns_to_wind_down = 100;
  static constexpr std::size_t most_lines = 50;

  template <class Script>
  auto start(Script&& script) {
    core_ = &current<LoopCore>("testing::run()");
    on_uncaught_exception(
        [this](const ErrorReport& report) { fail("left an error unhandled: " + report.describe()); });
    if constexpr (Thenable<ResultOf<Script>>) {
      auto task = to_task(invoke_kept(*core_, std::forward<Script>(script)), "testing::run()");
      core_->watch(*core_->pool.create<EndOfScript>(*this), *Access::state(task));
      is_script_pending_ = true;
      return task;
    } else {
      return task_from(*core_, "testing::run()", [&] { return std::invoke(script); });
    }
  }

  template <class Script>
  auto drive(const Script& script) {
    try {
      return loop_.run(script);
    } catch (const UsageError&) {
      if (is_script_pending_) give_verdict();  // which says better why the script did not finish
      throw;
    } catch (...) {
      if (!failure_.empty()) give_verdict();
      throw;
    }
  }

  void finish() {
    if (has_leftovers_ && failure_.empty() && !is_out_of_time_) {
      loop_.post([this] { look_for_leftovers(turns_to_wind_down); });
      loop_.run();
    }
    give_verdict();
  }

  // A task that was just aborted needs a few turns to end. The clock stands still while handlers are posted.
  void look_for_leftovers(int turns_left) {
    if (tasks().empty()) return;
    if (turns_left == 0) return fail("left a task alive");
    loop_.post([this, turns_left] { look_for_leftovers(turns_left - 1); });
  }

  void give_verdict() {
    if (is_out_of_time_) {
      fail("was still running after " + std::to_string(time_limit_.count()) +
           " ms of real time; an interval or an open socket may be keeping its loop alive");
    }
    if (is_script_pending_) fail("stalled");
    if (!tasks().empty()) fail("left a task alive");
    for (const Ref<StateBase>& task : held_failures_) {
      if (!task->flags.handled && !task->flags.consumed && task->flags.owned && !task->failure->is_quiet())
        fail("left an error unhandled, in a Task that is still held: " + task->failure->report().describe());
    }
    if (!failure_.empty()) throw testing::TestFailure(failure_);
  }

  void fail(const std::string& cause) {
    if (!failure_.empty()) return;
    const std::string dump = tasks();
    failure_ = "the test " + cause + (dump.empty() ? "\nNo task is alive." : "\nLive tasks:\n" + dump);
    loop_.stop();
  }

  std::string tasks() const {
    const LoopCore::Scope scope(*core_);
    return core_->describe_tasks(most_lines);
  }

  // On a thread, since a loop that waits for a socket or chases an interval never sees real time pass.
  void keep_time(const std::stop_token& done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, time_limit_, [] { return false; });
    if (done.stop_requested()) return;
    is_out_of_time_ = true;
    loop_.executor().core().terminate();
  }

  std::string failure_;
  bool is_script_pending_ = false;
  bool has_leftovers_ = false;
  std::atomic<bool> is_out_of_time_ = false;
  LoopCore* core_ = nullptr;
  EventLoop loop_;
  std::vector<Ref<StateBase>> held_failures_;
  std::chrono::milliseconds time_limit_;
  std::jthread timekeeper_;
};

}  // namespace detail

namespace testing {

/// Runs `script` as `rondo::run` does, always on the simulated clock, and gives its value or throws its error.
///
/// Throws `TestFailure` if the script can never finish, if a coroutine outlives it, if an error or rejection
/// reaches no handler or hook, even that of a Task which is still held, or if the loop is still running after
/// `time_limit` of real time.
template <Callback Script>
auto run(LoopOptions options, Script&& script, std::chrono::milliseconds time_limit = default_time_limit) {
  options.clock = ClockMode::simulated;
  return detail::TestRun(options, time_limit).run(std::forward<Script>(script));
}

/// The same in the Node profile.
template <Callback Script>
auto run(Script&& script) {
  return testing::run(LoopOptions(), std::forward<Script>(script));
}

}  // namespace testing
}  // namespace rondo

/// A Boost.Test case whose body is a coroutine that returns `Task<>`, run by `rondo::testing::run`.
/// The body sees the fixture of the enclosing `BOOST_FIXTURE_TEST_SUITE`, if there is one.
#define RONDO_TEST_CASE(name)                                      \
  struct name##_coroutine : BOOST_AUTO_TEST_CASE_FIXTURE {         \
    ::rondo::Task<> rondo_test_body();                             \
  };                                                               \
  BOOST_FIXTURE_TEST_CASE(name, name##_coroutine) {                \
    try {                                                          \
      ::rondo::testing::run([this] { return rondo_test_body(); }); \
    } catch (const ::rondo::testing::TestFailure& rondo_failure) { \
      BOOST_ERROR(rondo_failure.what());                           \
    }                                                              \
  }                                                                \
  ::rondo::Task<> name##_coroutine::rondo_test_body()
