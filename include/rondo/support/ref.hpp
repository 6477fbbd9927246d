#pragma once

#include <concepts>
#include <rondo/support/config.hpp>
#include <utility>

namespace rondo::detail {

/// A pointer that owns one count of an object with `retain()` and `release()`. Counts are not atomic.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) noexcept : object_(object) {
    if (object_) object_->retain();
  }
  Ref(const Ref& other) noexcept : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <std::derived_from<T> U>
  Ref(Ref<U>&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    swap(other);
    return *this;
  }
  RONDO_HOT ~Ref() {
    if (object_) object_->release();
  }

  void swap(Ref& other) noexcept { std::swap(object_, other.object_); }

  /// Takes over a count that the caller holds.
  static Ref adopt(T* object) noexcept {
    Ref result;
    result.object_ = object;
    return result;
  }

  /// Hands the count to the caller.
  T* leak() noexcept { return std::exchange(object_, nullptr); }
  RONDO_HOT void reset() noexcept { adopt(leak()); }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace rondo::detail
