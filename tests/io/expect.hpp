#pragma once

#include <source_location>

#include "helpers.hpp"

namespace test {

/// Checks that `task` fails with an error whose type and message hold `part`.
template <class T>
Task<> fails_with(Task<T> task, std::string part,
                  std::source_location where = std::source_location::current()) {
  const auto outcome = co_await task.settled();
  BOOST_TEST_INFO("called on line " << where.line());
  BOOST_TEST(contains(describe(outcome.error()), part));
}

/// Checks that `task` gives `expected`.
template <class T>
Task<> gives(Task<T> task, std::string expected, std::source_location where = std::source_location::current()) {
  const std::optional<std::string> value = co_await task;
  BOOST_TEST_INFO("called on line " << where.line());
  BOOST_TEST(value.value_or("<end>") == expected);
}

/// Collects what the current loop reports.
inline void collect_reports(Log& log) {
  rondo::on_unhandled_rejection([&log](const rondo::ErrorReport& report) { log(describe(report.error)); });
}

}  // namespace test
