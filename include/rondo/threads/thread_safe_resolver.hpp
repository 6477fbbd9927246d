#pragma once

#include <rondo/interop/completion.hpp>
#include <stop_token>

namespace rondo {

/// Settles one Task from any thread: the way to wrap a library that calls back on threads of its own.
///
/// Copies share one right, and the first use counts. The loop keeps running until then. If every copy is
/// destroyed unused, the Task fails. Aborting the Task fails it at once. Thread safety: safe.
template <TaskValue T = void>
class ThreadSafeResolver {
 public:
  explicit ThreadSafeResolver(detail::Completion<T> completion) {
    auto slot = completion.slot();
    shared_ = std::make_shared<Shared>(std::move(completion));
    slot.assign([weak = std::weak_ptr(shared_)](boost::asio::cancellation_type /*type*/) {
      if (const auto shared = weak.lock()) {
        shared->reject(detail::abort_error());
        shared->stop.request_stop();
      }
    });
  }
  ThreadSafeResolver(const ThreadSafeResolver&) = default;  // and no moves, so that it is never empty
  ThreadSafeResolver& operator=(const ThreadSafeResolver&) = default;

  /// Returns false, and leaves `value` untouched, if the Task has been settled or aborted already.
  template <std::convertible_to<T> V = detail::Stored<T>>
  bool resolve(V&& value) const {
    if (!shared_->claim()) return false;
    take().complete([kept = T(std::forward<V>(value))]() mutable { return std::move(kept); });
    return true;
  }

  bool resolve() const
    requires std::is_void_v<T>
  {
    if (!shared_->claim()) return false;
    take().complete([] {});
    return true;
  }

  /// Takes a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  bool reject(E&& error) const {
    return shared_->reject(detail::to_exception(std::forward<E>(error)));
  }

  /// A stop is requested when the Task is aborted, or its loop destroyed.
  std::stop_token stop_token() const noexcept { return shared_->stop.get_token(); }

 private:
  struct Shared {
    explicit Shared(detail::Completion<T> given) : completion(std::move(given)) {}

    bool claim() noexcept { return !is_claimed.exchange(true); }
    bool reject(std::exception_ptr error) {
      if (!claim()) return false;
      std::move(completion).fail(std::move(error));
      return true;
    }

    detail::Completion<T> completion;
    std::stop_source stop;
    std::atomic<bool> is_claimed = false;
  };

  detail::Completion<T> take() const noexcept { return std::move(shared_->completion); }

  std::shared_ptr<Shared> shared_;
};

/// What `with_thread_safe_resolver()` gives.
template <TaskValue T = void>
struct WithThreadSafeResolver {
  Task<T> task;
  ThreadSafeResolver<T> resolver;
};

/// A pending Task of the current loop, with a resolver that any thread may use.
template <TaskValue T = void>
WithThreadSafeResolver<T> with_thread_safe_resolver() {
  Task<T> task;
  const ThreadSafeResolver<T> resolver(detail::Completion<T>(task, "with_thread_safe_resolver()"));
  return {std::move(task), resolver};
}

}  // namespace rondo
