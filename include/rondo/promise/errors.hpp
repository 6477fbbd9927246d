#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <rondo/jobs/error_report.hpp>
#include <rondo/support/exceptions.hpp>
#include <rondo/support/never_destroyed.hpp>
#include <rondo/support/usage_error.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace rondo {

/// Thrown from an await of a task that was aborted. It is deliberately not a `std::exception`, so that a
/// retry loop does not swallow it.
class RONDO_VISIBLE AbortError final {
 public:
  static const char* what() noexcept { return "the task was aborted"; }
};

/// An operation did not finish within its time limit.
class RONDO_VISIBLE TimeoutError : public std::runtime_error {
 public:
  explicit TimeoutError(const std::string& message = "the operation timed out") : std::runtime_error(message) {}
};

/// What was waited for can no longer happen: its channel, port, emitter or semaphore was closed or destroyed.
class RONDO_VISIBLE ClosedError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Several errors at once: every input of `any` failed, or more than one member of a task group did.
class RONDO_VISIBLE AggregateError : public std::runtime_error {
 public:
  explicit AggregateError(std::vector<std::exception_ptr> errors)
      : std::runtime_error(summarize(errors)),
        errors_(std::make_shared<const std::vector<std::exception_ptr>>(std::move(errors))) {}

  /// In input order for `any`, and in order of failure for a group.
  const std::vector<std::exception_ptr>& errors() const noexcept { return *errors_; }

 private:
  static std::string summarize(const std::vector<std::exception_ptr>& errors) {
    constexpr std::size_t most_errors = 4;
    constexpr std::size_t most_characters = 200;
    std::string text = std::to_string(errors.size()) + " errors";
    for (std::size_t i = 0; i < errors.size() && i < most_errors; ++i) {
      text += (i == 0 ? ": " : "; ") + detail::to_text(errors[i]).substr(0, most_characters);
    }
    return errors.size() > most_errors ? text + "; ..." : text;
  }

  std::shared_ptr<const std::vector<std::exception_ptr>> errors_;  // copying an exception must not throw
};

namespace detail {

/// One exception object serves every abort, which makes aborting free of allocation and cheap to recognise.
RONDO_VISIBLE inline const std::exception_ptr& abort_error() noexcept {
  static const NeverDestroyed<std::exception_ptr> error(std::make_exception_ptr(AbortError()));
  return error.object;
}

/// The error of a Task whose resolvers have all gone. One object, so that it can be told from others.
RONDO_VISIBLE inline const std::exception_ptr& no_resolver_error() noexcept {
  static const NeverDestroyed<std::exception_ptr> error([] {
    try {
      throw ClosedError("every resolver of the task was destroyed before it completed");
    } catch (...) {
      return std::current_exception();
    }
  }());
  return error.object;
}

inline bool is_abort(const std::exception_ptr& error) noexcept {
  return error == abort_error() || exception_as<AbortError>(error) != nullptr;
}

/// Whether `error` goes unreported when nobody handles it.
inline bool is_quiet(const std::exception_ptr& error) noexcept {
  const auto is_itself_quiet = [](const std::exception_ptr& one) {
    return is_abort(one) || one == no_resolver_error();
  };
  if (const auto* several = exception_as<AggregateError>(error); several && !several->errors().empty())
    return std::all_of(several->errors().begin(), several->errors().end(), is_itself_quiet);
  return is_itself_quiet(error);
}

/// An `exception_ptr` as it is, or any other object as if it had been thrown.
template <class E>
std::exception_ptr to_exception(E&& error) {
  if constexpr (std::is_convertible_v<E, std::exception_ptr>) {
    std::exception_ptr pointer = std::forward<E>(error);
    if (!pointer) misuse("a rejection needs an error, but this exception_ptr is null");
    return pointer;
  } else {
    return std::make_exception_ptr(std::forward<E>(error));
  }
}

}  // namespace detail
}  // namespace rondo
