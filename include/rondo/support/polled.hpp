#pragma once

#include <atomic>
#include <rondo/support/config.hpp>

#if defined(__SANITIZE_THREAD__)
#define RONDO_UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define RONDO_UNDER_TSAN
#endif
#endif

namespace rondo::detail {

/// A word that any thread may set, and that a hot path reads again and again. It orders nothing else.
template <class T>
class Polled {
 public:
  constexpr Polled(T initial = {}) noexcept : value_(initial) {}

  void set(T value) noexcept { std::atomic_ref(value_).store(value); }
  T get() const noexcept { return std::atomic_ref(value_).load(); }

  /// The same instruction as a relaxed load, after which GCC would reload all else that it had in registers.
  RONDO_HOT T poll() const noexcept {
#if defined(BOOST_GCC) && !defined(RONDO_UNDER_TSAN)
    return *static_cast<const volatile T*>(&value_);
#else
    return std::atomic_ref(value_).load(std::memory_order_relaxed);
#endif
  }

 private:
  alignas(std::atomic_ref<T>::required_alignment) mutable T value_;
};

}  // namespace rondo::detail
