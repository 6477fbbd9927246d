#pragma once

#include <unistd.h>

#include <boost/system/system_error.hpp>
#include <cerrno>
#include <string>
#include <utility>

namespace rondo::detail {

/// Owns a file descriptor. Every one is made close-on-exec by the call that creates it, since another thread
/// may start a program at any moment.
class Descriptor {
 public:
  Descriptor() = default;
  /// Empty if `number` is negative.
  explicit Descriptor(int number) noexcept : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_ = -1;
};

inline boost::system::system_error system_failure(int code, const std::string& what) {
  return {code, boost::system::system_category(), what};
}

/// The result of a system call, unless that is negative. Then it throws `errno` with the text `describe()`.
template <class Result, class Describe>
Result checked_call(Result result, Describe describe) {
  if (result >= 0) return result;
  const int code = errno;
  throw system_failure(code, describe());
}

}  // namespace rondo::detail
