#pragma once

#include <rondo/promise/frame.hpp>

namespace rondo {
namespace detail {

struct NextMicrotask {};

template <class H>
struct Propagate {
  const H* handle;
};

struct Fail {
  explicit Fail(std::exception_ptr reason) noexcept : error(std::move(reason)) {}
  std::exception_ptr error;
};

/// The operand's handle outlives the awaiter or, once the frame has suspended, is no longer needed.
template <bool from_task, class T>
class Awaiter {
 public:
  Awaiter(Frame& frame, State<T>* operand) noexcept : frame_(frame), operand_(operand) {}

  RONDO_HOT bool await_ready() const noexcept { return frame_.can_go_on<from_task>(operand_); }

  RONDO_HOT void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) const {
    frame_.suspend_on<from_task>(operand_, where);
  }

  RONDO_HOT_THROWING T await_resume() const {
    const Ref<StateBase> alive = frame_.finish_await();
    if constexpr (!std::is_void_v<T>) return operand_->template take<from_task>();
  }

 protected:
  Frame& frame_;
  State<T>* operand_;
};

template <bool from_task, class T>
struct PropagatingAwaiter : Awaiter<from_task, T> {
  using Awaiter<from_task, T>::Awaiter;

  void await_suspend(std::coroutine_handle<> self, Where where = Where::current()) const {
    Awaiter<from_task, T>::await_suspend(self, where);
    this->frame_.propagate_failure();
  }
};

template <class H>
class OwningAwaiter : public Awaiter<true, ValueOf<H>> {
 public:
  OwningAwaiter(Frame& frame, H task) noexcept
      : Awaiter<true, ValueOf<H>>(frame, Access::state(task)), task_(std::move(task)) {}

 private:
  H task_;
};

class TickAwaiter {
 public:
  explicit TickAwaiter(Frame& frame) noexcept : frame_(frame) {}

  RONDO_HOT bool await_ready() const noexcept { return frame_.can_skip_tick(); }
  RONDO_HOT void await_suspend(std::coroutine_handle<> /*self*/,
                               Where where = Where::current()) const noexcept {
    frame_.suspend_for_tick(where);
  }
  RONDO_HOT_THROWING void await_resume() const { frame_.finish_await(); }

 private:
  Frame& frame_;
};

class FailAwaiter : public std::suspend_always {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is kept, not thrown
  FailAwaiter(Frame& frame, std::exception_ptr error) noexcept : frame_(frame), error_(std::move(error)) {}

  void await_suspend(std::coroutine_handle<> /*self*/, Where where = Where::current()) noexcept {
    Realm& realm = Frame::home();
    frame_.fail(realm, Failure::of(realm, std::move(error_), where));
  }

 private:
  Frame& frame_;
  std::exception_ptr error_;
};

/// The base of an operand that makes its own awaiter, with `awaiter_for(Frame&)`.
struct AwaiterSource {};

/// Higher layers specialise this, with `static Task<R> to_task(Operand&&)`, for what else can be awaited.
template <class Operand>
struct ForeignOperand;

template <class Operand>
concept ForeignAwaitable = requires { sizeof(ForeignOperand<Operand>); };

/// A frame with the list of what it can await.
class AwaitingFrame : public Frame {
 public:
  template <class Operand>
  RONDO_HOT auto await_transform(Operand&& operand) {
    if constexpr (Thenable<Operand>) {
      return Awaiter<is_task<Operand>, ValueOf<Operand>>(*this, Access::state(operand));
    } else if constexpr (std::derived_from<std::remove_cvref_t<Operand>, AwaiterSource>) {
      return operand.awaiter_for(*this);
    } else if constexpr (ForeignAwaitable<Operand>) {
      return OwningAwaiter(*this, ForeignOperand<Operand>::to_task(std::forward<Operand>(operand)));
    } else {
      static_assert(ForeignAwaitable<Operand>,
                    "rondo: co_await takes a Task, a Promise, a deferred Asio operation or a C++ awaiter; run "
                    "an asio::awaitable with co_spawn(executor, awaitable, rondo::use_task)");
      return std::suspend_never();
    }
  }

  TickAwaiter await_transform(NextMicrotask /*tag*/) noexcept { return TickAwaiter(*this); }
  FailAwaiter await_transform(Fail failure) noexcept { return {*this, std::move(failure.error)}; }

  template <class H>
  PropagatingAwaiter<is_task<H>, ValueOf<H>> await_transform(Propagate<H> operand) noexcept {
    return {*this, Access::state(*operand.handle)};
  }

 protected:
  using Frame::Frame;
  RONDO_HOT ~AwaitingFrame() = default;
};

}  // namespace detail

/// `co_await next_microtask()` takes one tick, as JavaScript's `await` of a plain value does.
[[nodiscard]] inline detail::NextMicrotask next_microtask() noexcept { return {}; }

/// `co_await fail(error)` ends the coroutine with `error` at a fraction of the cost of a throw.
/// Destructors run, but `catch` blocks in the coroutine do not.
template <class E>
  requires std::copy_constructible<std::decay_t<E>>
[[nodiscard]] detail::Fail fail(E&& error) {
  return detail::Fail(detail::to_exception(std::forward<E>(error)));
}

/// `co_await propagate(p)` is `co_await p`, except that a failure ends the coroutine as `fail` does.
template <Thenable H>
[[nodiscard]] auto propagate(H&& handle) noexcept {
  return detail::Propagate<std::remove_cvref_t<H>>{std::addressof(handle)};
}

}  // namespace rondo
