#pragma once

#include <boost/core/demangle.hpp>
#include <cstdint>
#include <exception>
#include <memory>
#include <rondo/support/config.hpp>
#include <source_location>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace rondo {
namespace detail {

inline std::string to_text(std::source_location where) {
  return std::string(where.file_name()) + ':' + std::to_string(where.line());
}

inline bool is_in_rondo(std::source_location where) {
  constexpr std::string_view this_file = __FILE__;
  return std::string_view(where.file_name()).starts_with(this_file.substr(0, this_file.rfind("jobs/")));
}

/// The type and message of `error`.
inline std::string to_text(const std::exception_ptr& error) {
  if (!error) return "no error";
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& standard) {
    return boost::core::demangle(typeid(standard).name()) + ": " + standard.what();
  } catch (const char* text) {
    return std::string("const char*: ") + (text ? text : "");
  } catch (const std::string& text) {
    return "std::string: " + text;
  } catch (...) {
    return boost::core::demangle(abi::__cxa_current_exception_type()->name());
  }
}

}  // namespace detail

/// An error that nobody handled, as the error hooks receive it. It converts to `std::exception_ptr`.
struct ErrorReport {
  std::exception_ptr error;
  /// The awaits that the error passed through, innermost first; no more than `most_awaits`.
  std::vector<std::source_location> awaits;
  /// Where it began: the coroutine that threw, or the call that set up the callback or operation that failed.
  std::source_location origin = {};
  /// The `AsyncLocal` values of the code that failed. A hook runs with them.
  std::shared_ptr<const void> locals = {};

  static constexpr std::uint32_t most_awaits = 64;

  operator std::exception_ptr() const noexcept { return error; }

  /// The error's type and message, its origin unless it first crossed an await of yours, and a line for each
  /// await.
  std::string describe() const {
    std::string text = detail::to_text(error);
    const bool shows_origin = origin.line() != 0 && (awaits.empty() || detail::is_in_rondo(awaits.front()));
    if (shows_origin) text += "\n    from " + detail::to_text(origin);
    for (const auto& where : awaits) text += "\n    through co_await at " + detail::to_text(where);
    if (awaits.size() == most_awaits) text += "\n    and any further out, which are not recorded";
    return text;
  }
};

}  // namespace rondo
