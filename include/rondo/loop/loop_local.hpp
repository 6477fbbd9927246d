#pragma once

#include <rondo/loop/loop_core.hpp>

namespace rondo {
namespace detail {

RONDO_VISIBLE inline constinit std::atomic<std::uint64_t> last_loop_local_key = 0;

}  // namespace detail

/// One `T` for each loop, as `thread_local` gives one for each thread. Declare it at namespace scope or
/// `static`.
///
/// A loop makes its value at the first use, and destroys it at teardown, after every coroutine and callback and
/// before the values that it made earlier. Thread safety: one object serves any number of loops.
template <std::default_initializable T>
class LoopLocal {
 public:
  constexpr LoopLocal() = default;
  LoopLocal(const LoopLocal&) = delete;
  LoopLocal& operator=(const LoopLocal&) = delete;

  /// The current loop's value.
  T& get() const {
    auto& loop = detail::current<detail::LoopCore>("a LoopLocal");
    const auto found = loop.locals.find(key());
    return found != loop.locals.end() ? *static_cast<T*>(found->second) : make(loop);
  }
  T& operator*() const { return get(); }
  T* operator->() const { return std::addressof(get()); }

 private:
  // Taken at the first use, so that an object at namespace scope is ready before any constructor runs.
  std::uint64_t key() const noexcept {
    if (std::uint64_t none = 0; key_ == none) key_.compare_exchange_strong(none, ++detail::last_loop_local_key);
    return key_;
  }

  T& make(detail::LoopCore& loop) const {
    const auto value = std::make_shared<T>();
    loop.local_owners.emplace_back(key(), value);
    loop.locals.emplace(key(), value.get());
    return *value;
  }

  mutable std::atomic<std::uint64_t> key_ = 0;
};

}  // namespace rondo
