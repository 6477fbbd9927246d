#pragma once

#include <rondo/interop/use_task.hpp>

// Lets a rondo coroutine await deferred Asio operations and plain C++ awaitables. Each becomes a Task, so the
// coroutine always resumes on its own loop.

namespace rondo::detail {

template <class Operand>
concept DeferredOperation = boost::asio::is_async_operation<Operand>::value;

template <DeferredOperation Operand>
struct ForeignOperand<Operand> {
  static auto to_task(Operand&& operation) { return std::forward<Operand>(operation)(use_task); }
};

template <class A>
decltype(auto) awaiter_of(A&& awaitable) {
  if constexpr (requires { std::forward<A>(awaitable).operator co_await(); }) {
    return std::forward<A>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); }) {
    return operator co_await(std::forward<A>(awaitable));
  } else {
    return std::forward<A>(awaitable);
  }
}

/// A coroutine with no machinery, which any awaiter may resume on any thread.
struct Bridge {
  struct promise_type {
    static Bridge get_return_object() noexcept { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() noexcept {}
    static void unhandled_exception() noexcept {}  // dropping the completion fails the Task
  };
};

template <class Operand>
concept PlainAwaitable =
    !DeferredOperation<Operand> &&
    requires(std::remove_reference_t<decltype(awaiter_of(std::declval<Operand>()))>& awaiter,
             std::coroutine_handle<Bridge::promise_type> handle) {
      awaiter.await_ready();
      awaiter.await_suspend(handle);
      awaiter.await_resume();
    };

template <PlainAwaitable Operand>
struct ForeignOperand<Operand> {
  using Awaiter = decltype(awaiter_of(std::declval<Operand>()));
  using Value = std::remove_cvref_t<decltype(std::declval<Awaiter&>().await_resume())>;

  // g++ copies an awaiter that it is given by reference, which not every awaiter survives.
  struct Borrowed {
    std::remove_reference_t<Awaiter>* awaiter;

    bool await_ready() { return awaiter->await_ready(); }
    auto await_suspend(std::coroutine_handle<Bridge::promise_type> self) {
      return awaiter->await_suspend(self);
    }
    decltype(auto) await_resume() { return awaiter->await_resume(); }
  };

  /// The operand outlives the Task: it is part of the await expression, which cannot be cut short.
  static Task<Value> to_task(Operand&& operand) {
    return start_operation<Value>("co_await", [&](Completion<Value> completion) {
      bridge(std::addressof(operand), std::move(completion));
    });
  }

  static Bridge bridge(std::remove_reference_t<Operand>* operand, Completion<Value> completion) {
    std::exception_ptr error;
    try {
      Awaiter awaiter = awaiter_of(static_cast<Operand&&>(*operand));
      const Borrowed borrowed{std::addressof(awaiter)};
      if constexpr (std::is_void_v<Value>) {
        co_await Borrowed(borrowed);
        std::move(completion).complete([] {});
      } else {
        Value value = co_await Borrowed(borrowed);
        std::move(completion).complete([value = std::move(value)]() mutable { return std::move(value); });
      }
    } catch (...) {
      error = std::current_exception();
    }
    // NOLINTNEXTLINE(*-use-after-move): it says whether it has been used
    if (error && completion) std::move(completion).fail(std::move(error));
  }
};

}  // namespace rondo::detail
