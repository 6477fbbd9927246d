#pragma once

#include <rondo/interop/completion.hpp>
#include <stop_token>

namespace rondo {

/// Settles one Task from any thread: the way to wrap a library that calls back on threads of its own.
///
/// The first use of any copy counts. The loop keeps running until then. If every copy is
/// destroyed unused, the Task fails with `ClosedError`. Aborting the Task fails it at once. Thread safety:
/// safe.
template <TaskValue T = void>
class ThreadSafeResolver {
 public:
  explicit ThreadSafeResolver(detail::Completion<T> completion) {
    auto slot = completion.slot();
    copies_ = std::make_shared<Copies>(std::make_shared<Shared>(std::move(completion)));
    slot.assign([shared = copies_->shared](boost::asio::cancellation_type /*type*/) {
      // Letting go and teardown do not wait for an outcome that is on its way.
      const bool was_unused = shared->claim();
      if (shared->completion && (was_unused || shared->completion.is_let_go()))
        std::move(shared->completion).fail(detail::abort_error());
      shared->stop.request_stop();
    });
  }
  ThreadSafeResolver(const ThreadSafeResolver&) = default;  // and no moves, so that it is never empty
  ThreadSafeResolver& operator=(const ThreadSafeResolver&) = default;

  /// Returns false, and leaves `value` untouched, if the Task has been settled or aborted already.
  template <std::convertible_to<T> V = detail::Stored<T>>
  bool resolve(V&& value) const {
    return copies_->use([&] {
      // NOLINTNEXTLINE(*-avoid-c-arrays): the value may be a string literal
      return [kept = T(std::forward<V>(value))](Completion completion) mutable {
        std::move(completion).complete([&] { return std::move(kept); });
      };
    });
  }

  bool resolve() const
    requires std::is_void_v<T>
  {
    return copies_->use([] { return [](Completion completion) { std::move(completion).complete([] {}); }; });
  }

  /// Takes a `std::exception_ptr`, or any object that could be thrown.
  template <class E>
    requires std::copy_constructible<std::decay_t<E>>
  bool reject(E&& error, detail::Where where = detail::Where::current()) const {
    const std::exception_ptr pointer = detail::to_exception(std::forward<E>(error));
    return copies_->use([&] {
      return [pointer, where](Completion completion) { std::move(completion).fail(pointer, where); };
    });
  }

  /// A stop is requested when the Task is aborted, or its loop destroyed.
  std::stop_token stop_token() const noexcept { return copies_->shared->stop.get_token(); }

 private:
  using Completion = detail::Completion<T>;

  // The completion never leaves the loop, so that teardown can end it whatever other threads are doing.
  struct Shared {
    explicit Shared(Completion given) : home(given.executor()), completion(std::move(given)) {}

    bool claim() noexcept { return !is_claimed.exchange(true); }

    const LoopExecutor home;
    Completion completion;
    std::stop_source stop;
    std::atomic<bool> is_claimed = false;
  };

  /// What the copies of a resolver share.
  struct Copies {
    explicit Copies(std::shared_ptr<Shared> given) noexcept : shared(std::move(given)) {}
    Copies(const Copies&) = delete;
    Copies& operator=(const Copies&) = delete;
    ~Copies() {
      if (shared->claim()) give_up();
    }

    /// If no copy has been used, has the loop pass the completion to what `make_settle` returns.
    template <class MakeSettle>
    bool use(MakeSettle make_settle) const {
      if (!shared->claim()) return false;
      try {
        send(make_settle());
      } catch (...) {
        give_up();
        throw;
      }
      return true;
    }

    template <class Settle>
    void send(Settle settle) const {
      // The caller may hold a lock that the loop's callbacks take, so none of them runs inside this call.
      const LoopExecutor& home = shared->home;
      (home.running_in_this_thread() ? home : home.require(boost::asio::execution::blocking.never))
          .execute([shared = shared, settle = std::move(settle)]() mutable {
            if (shared->completion) settle(std::move(shared->completion));
          });
    }

    void give_up() const noexcept {
      try {
        send([](Completion completion) { std::move(completion).fail(detail::no_resolver_error()); });
      } catch (const std::bad_alloc&) {
        shared->is_claimed = false;  // so that an abort still ends the Task
      }
    }

    const std::shared_ptr<Shared> shared;
  };

  std::shared_ptr<const Copies> copies_;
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
  const ThreadSafeResolver<T> resolver(
      detail::Completion<T>(task, "with_thread_safe_resolver()", detail::Cancelling::ends_it));
  return {std::move(task), resolver};
}

}  // namespace rondo
