#pragma once

#include "failing_new.hpp"
#include "helpers.hpp"

namespace test {

/// Runs `script` once for each of its allocations, failing that one. It must give `expected` or `bad_alloc`,
/// and leave a loop that works. Under AddressSanitizer every block is an allocation, and leaks are found.
inline void fail_each_allocation(
    const std::function<Task<int>()>& script, int expected,
    const std::function<void()>& check_remains = [] {}) {
  long failures = 0;
  for (bool has_failed = true; has_failed; ++failures) {
    rondo::EventLoop loop(simulated);
    std::exception_ptr error;
    int value = 0;
    loop.run([&] { rondo::on_uncaught_exception([&](const std::exception_ptr& thrown) { error = thrown; }); });
    allocations_until_failure = failures;
    try {
      value = loop.run([&] { return script(); });
    } catch (...) {
      error = std::current_exception();
    }
    has_failed = std::exchange(allocations_until_failure, -1) < 0;
    BOOST_TEST_CONTEXT("allocation " << failures) {
      error ? expect_in(describe(error), "bad_alloc") : expect(value, expected);
      expect(loop.run([] { return after(1ms, 1); }), 1);
      check_remains();
    }
  }
  BOOST_TEST(failures > 1);
}

}  // namespace test
