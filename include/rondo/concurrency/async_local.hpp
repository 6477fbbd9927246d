#pragma once

#include <atomic>
#include <memory>
#include <rondo/promise/keep_alive.hpp>
#include <vector>

namespace rondo {
namespace detail {

/// The value of each `AsyncLocal` that has one. It never changes, so a child cannot affect its parent.
class Locals {
 public:
  Locals(std::uint64_t key, std::shared_ptr<const void> value) {
    if (const Locals* parent = current()) entries_ = parent->entries_;
    std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
    entries_.push_back({key, std::move(value)});
  }

  static const void* find(std::uint64_t key) noexcept {
    const Locals* const locals = current();
    if (!locals) return nullptr;
    for (const Entry& entry : locals->entries_) {
      if (entry.key == key) return entry.value.get();
    }
    return nullptr;
  }

  RONDO_VISIBLE static std::uint64_t next_key() noexcept {
    static constinit std::atomic<std::uint64_t> last = 0;
    return ++last;
  }

 private:
  struct Entry {
    std::uint64_t key;
    std::shared_ptr<const void> value;
  };

  static const Locals* current() noexcept {
    if (!current_scheduler)
      return offloaded_values ? static_cast<const Locals*>(offloaded_values->get()) : nullptr;
    const Context* const context = current_scheduler->context;
    return context ? static_cast<const Locals*>(context->values.get()) : nullptr;
  }

  std::vector<Entry> entries_;
};

}  // namespace detail

/// A value, such as a request's id, that follows the work which it was set for: across awaits, `then`,
/// timers and Asio operations, into offloaded work and the error hooks. Thread safety: one object may serve
/// many loops, each with values of its own.
template <std::move_constructible T>
class AsyncLocal {
 public:
  AsyncLocal() = default;
  AsyncLocal(const AsyncLocal&) = delete;
  AsyncLocal& operator=(const AsyncLocal&) = delete;

  /// Calls `callable(args...)` and returns its result. It, and all that it schedules, sees `value`.
  template <class F, class... Args>
    requires Callback<F, std::decay_t<Args>...>
  auto run(T value, F&& callable, Args&&... args) const {
    auto& realm = detail::current<detail::Realm>("AsyncLocal::run()");
    const detail::ContextScope scope(
        realm, std::make_shared<const detail::Locals>(key_, std::make_shared<const T>(std::move(value))));
    if constexpr (Thenable<detail::ResultOf<F, std::decay_t<Args>...>>) {
      return detail::invoke_kept(realm, std::forward<F>(callable), std::forward<Args>(args)...);
    } else {
      return std::invoke(callable, std::forward<Args>(args)...);
    }
  }

  /// The value of the nearest enclosing `run`, or null. It is valid until the current callback or coroutine
  /// ends.
  const T* get() const noexcept { return static_cast<const T*>(detail::Locals::find(key_)); }

 private:
  std::uint64_t key_ = detail::Locals::next_key();
};

/// Wraps `callback` so that, whenever it is called on this loop, it sees the `AsyncLocal` values of now.
/// For listeners and for plain Asio handlers, which otherwise see those of their caller.
template <class F>
  requires std::move_constructible<std::decay_t<F>>
auto bind_context(F&& callback) {
  detail::Ref context(detail::current<detail::Scheduler>("bind_context()").context);
  return [context = std::move(context),
          callback = detail::SharedCallable<std::decay_t<F>>(std::forward<F>(callback))]<class... Args>(
             Args&&... args) -> std::invoke_result_t<std::decay_t<F>&, Args...> {
    const detail::ContextScope scope(detail::current<detail::Scheduler>("a callback from bind_context()"),
                                     context);
    return std::invoke(callback, std::forward<Args>(args)...);
  };
}

}  // namespace rondo
