#pragma once

#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <cstdio>
#include <rondo/rondo.hpp>
#include <rondo/testing.hpp>
#include <string>
#include <string_view>

using namespace std::chrono_literals;
using rondo::Promise, rondo::Task;

namespace test {

inline constexpr rondo::LoopOptions simulated{.clock = rondo::ClockMode::simulated};

/// What happened, in order, as words: `BOOST_TEST(log.text == "a b")`.
struct Log {
  std::string text;

  void operator()(std::string_view word) { text.append(text.empty() ? "" : " ").append(word); }
  void operator()(long long number) { (*this)(std::to_string(number)); }

  /// A callback that logs `word`.
  auto later(const char* word) {
    return [this, word] { (*this)(word); };
  }
};

/// Logs its name when it is destroyed, unless it was moved from.
class Witness {
 public:
  Witness(Log& log, const char* name) : log_(&log), name_(name) {}
  Witness(Witness&& other) noexcept : log_(std::exchange(other.log_, nullptr)), name_(other.name_) {}
  ~Witness() {
    if (log_) (*log_)(name_);
  }

 private:
  Log* log_;
  const char* name_;
};

/// The simulated clock's reading.
inline long long now_ms() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(rondo::now().time_since_epoch()).count();
}

/// The type and message of an error, or "none".
inline std::string describe(const std::exception_ptr& error) {
  return error ? rondo::ErrorReport{error, {}}.describe() : "none";
}

/// What `action` throws, as `describe` gives it.
template <class F>
std::string error_from(F&& action) {
  try {
    static_cast<void>(std::forward<F>(action)());
  } catch (...) {
    return describe(std::current_exception());
  }
  return "none";
}

inline boost::test_tools::predicate_result contains(const std::string& text, std::string_view part) {
  boost::test_tools::predicate_result result(text.find(part) != std::string::npos);
  result.message() << '"' << part << "\" in \"" << text << '"';
  return result;
}

/// `BOOST_TEST(actual == expected)` as a function, whose arguments may safely contain `co_await`.
template <class A, class B>
void expect(const A& actual, const B& expected, std::source_location where = std::source_location::current()) {
  BOOST_TEST_INFO(where.file_name() << ':' << where.line());
  BOOST_CHECK_EQUAL(actual, expected);
}

inline void expect_in(const std::string& text, std::string_view part,
                      std::source_location where = std::source_location::current()) {
  BOOST_TEST_INFO(where.file_name() << ':' << where.line());
  BOOST_TEST(contains(text, part));
}

inline std::string text_of(std::monostate /*nothing*/) { return "done"; }
inline std::string text_of(const std::string& text) { return text; }
inline std::string text_of(long long number) { return std::to_string(number); }
template <class T>
std::string text_of(const std::optional<T>& item) {
  return item ? text_of(*item) : "nullopt";
}
template <class T>
std::string text_of(const std::vector<T>& items);
template <class T>
std::string text_of(const rondo::Settled<T>& outcome) {
  return outcome ? text_of(outcome.value()) : describe(outcome.error());
}
template <class T>
std::string text_of(const std::vector<T>& items) {
  std::string text;
  for (const T& item : items) text += (text.empty() ? "" : ",") + text_of(item);
  return '[' + text + ']';
}

/// Waits for a Task or Promise, and gives its value or error as text.
template <rondo::Thenable H>
Task<std::string> outcome(const H& handle) {
  return [](auto settled) -> Task<std::string> { co_return text_of(co_await settled); }(handle.settled());
}

inline const std::string aborted = "rondo::AbortError";

/// What `action` writes to the standard error stream.
template <class F>
std::string stderr_of(F&& action) {
  std::FILE* const file = std::tmpfile();
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  const std::string error = error_from(std::forward<F>(action));
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(static_cast<std::size_t>(lseek(fileno(file), 0, SEEK_END)), '\0');
  BOOST_REQUIRE(pread(fileno(file), text.data(), text.size(), 0) >= 0);
  std::fclose(file);
  BOOST_TEST(error == "none");
  return text;
}

/// Gives `value` after `time`.
template <class T>
Task<T> after(rondo::Delay time, T value) {
  co_await rondo::delay(time);
  co_return value;
}

/// Throws `std::runtime_error(message)` after `time`.
template <class T = void>
Task<T> fail_after(rondo::Delay time, const char* message) {
  co_await rondo::delay(time);
  throw std::runtime_error(message);
}

/// Waits until it is aborted, and logs `name` when its frame goes.
inline Task<> wait_for_abort(Log& log, const char* name) {
  const Witness witness(log, name);
  co_await rondo::delay(24h);
}

/// Waits until it is aborted, then takes `time` to clean up, and logs `name`.
inline Task<> clean_up_slowly(Log& log, const char* name, rondo::Delay time) {
  const auto waited = co_await rondo::delay(24h).settled();
  co_await rondo::shield(rondo::delay(time));
  log(name);
  waited.value();
}

}  // namespace test
