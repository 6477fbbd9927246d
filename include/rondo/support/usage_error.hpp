#pragma once

#include <rondo/support/config.hpp>
#include <stdexcept>
#include <string>

namespace rondo {

/// The program used rondo in a way that cannot work. The message names the cause and the fix.
/// These checks stay on in release builds.
class RONDO_VISIBLE UsageError : public std::logic_error {
 public:
  explicit UsageError(const std::string& message) : std::logic_error("rondo: " + message) {}
};

namespace detail {

[[noreturn]] RONDO_COLD inline void misuse(const char* subject, const char* complaint = "") {
  throw UsageError(std::string(subject) + complaint);
}

}  // namespace detail
}  // namespace rondo
