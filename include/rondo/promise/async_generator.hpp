#pragma once

#include <rondo/promise/generator_frame.hpp>
#include <rondo/promise/task.hpp>

namespace rondo {
namespace detail {
template <class T>
class NextItem;
}  // namespace detail

/// JavaScript's async generator: a coroutine that may both `co_await` and `co_yield`. It starts at the first
/// `next()`. Its clean-up is its locals' destructors, which also run if it is dropped between items.
///
/// Move-only. Thread safety: only the loop that made it may use it.
template <std::move_constructible T>
class AsyncGenerator {
 public:
  using promise_type = detail::GeneratorFrame<T>;
  using value_type = T;

  AsyncGenerator() = default;
  explicit AsyncGenerator(detail::Ref<detail::GeneratorCore<T>> core) noexcept : core_(std::move(core)) {}
  AsyncGenerator(AsyncGenerator&&) noexcept = default;
  AsyncGenerator& operator=(AsyncGenerator&&) noexcept = default;

  /// Asks for the next item; `nullopt` means that the generator has finished. Requests are served in
  /// order. Aborting one aborts the await in which the generator is working on it.
  RONDO_HOT Task<std::optional<T>> next() { return request("next()", false); }

  /// Ends the generator where it is suspended, after earlier requests, and runs its clean-up.
  /// Gives `nullopt`.
  Task<std::optional<T>> return_() { return request("return_()", true); }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(core_); }

 private:
  friend class detail::NextItem<T>;

  RONDO_HOT detail::Realm& home(const char* caller) const {
    if (!core_) [[unlikely]]
      detail::misuse(caller, " was used on an empty AsyncGenerator: it was moved from");
    auto& realm = detail::current<detail::Realm>(caller);
    if (realm.pending_key != core_->loop_key) [[unlikely]]
      detail::misuse(caller, " was used on a generator of another loop");
    return realm;
  }

  RONDO_HOT Task<std::optional<T>> request(const char* caller, bool is_return) {
    detail::Realm& realm = home(caller);
    auto request = realm.make<detail::GeneratorRequest<T>>(realm, is_return);
    core_->submit(realm, *request);
    return detail::make_handle<true>(std::move(request));
  }

  detail::Ref<detail::GeneratorCore<T>> core_;
};

namespace detail {

/// Awaiting this is `co_await generator.next()`, but gives a pointer. Since nothing comes between the call and
/// the await, the item's two ticks can be skipped when nothing else is queued, and one request then serves for
/// the next item too.
template <class T>
class NextItem : public AwaiterSource {
  using Request = GeneratorRequest<T>;

  class ItemAwaiter : public Awaiter<true, std::optional<T>> {
   public:
    ItemAwaiter(Frame& consumer, Request& request, GeneratorCore<T>& core) noexcept
        : Awaiter<true, std::optional<T>>(consumer, &request), core_(core) {}

    // A pending request keeps the core alive.
    RONDO_HOT bool await_ready() const noexcept {
      auto& request = static_cast<Request&>(*this->operand_);
      return request.is_pending() && this->frame_.is_unwatched() &&
             core_.take_back_yield(Frame::home(), request);
    }

    // The item stays in the request until the next await.
    RONDO_HOT T* await_resume() const {
      this->frame_.finish_await();
      std::optional<T>& item = this->operand_->value;
      return item ? std::addressof(*item) : nullptr;
    }

   private:
    GeneratorCore<T>& core_;
  };

 public:
  explicit NextItem(AsyncGenerator<T>& generator) noexcept : generator_(generator) {}

  RONDO_HOT ItemAwaiter awaiter_for(Frame& consumer) {
    if (consumer.is_aborted()) [[unlikely]]
      std::rethrow_exception(abort_error());  // the await would drop the item
    Realm& realm = generator_.home("for_await()");
    if (request_ && request_->is_pending()) {
      request_->destroy_value();
    } else {
      request_ = realm.make<Request>(realm, false);
    }
    GeneratorCore<T>& core = *generator_.core_;
    core.submit(realm, *request_);
    return {consumer, *request_, core};
  }

 private:
  AsyncGenerator<T>& generator_;
  Ref<Request> request_;
};

template <class R>
concept LoopBodyResult = std::is_void_v<Unwrapped<R>> || std::same_as<Unwrapped<R>, bool>;

/// True if the body's Task has finished already, so that waiting for it would cost a tick that JavaScript's
/// inline body does not take. Otherwise arranges that its end costs none either.
template <Thenable H>
bool finish_without_tick(H& body) {
  if constexpr (is_task<H>) {
    StateBase* const state = Access::state(body);
    check_consumable(state, "a for_await() body");
    state->flags.seamless = state->is_pending();
    if (state->is_pending()) return false;
    consume(*state);
    if (state->is_rejected()) std::rethrow_exception(state->failure->error());
  }
  return is_task<H>;
}

/// `Generator` is an `AsyncGenerator` or a reference to one.
template <class Generator, class Body>
Task<> iterate(Generator generator, Body body) {
  using Result = ResultOf<Body, typename std::remove_cvref_t<Generator>::value_type>;
  NextItem next_item(generator);
  std::exception_ptr error;
  for (bool goes_on = true; goes_on && !error;) {
    auto* const item = co_await next_item;
    if (!item) co_return;
    try {
      if constexpr (std::is_void_v<Result>) {
        body(std::move(*item));
      } else if constexpr (!Thenable<Result>) {
        goes_on = body(std::move(*item));
      } else if constexpr (auto step = body(std::move(*item)); std::is_void_v<Unwrapped<Result>>) {
        if (!finish_without_tick(step)) co_await step;
      } else if (finish_without_tick(step)) {
        goes_on = Access::state(step)->value;
      } else {
        goes_on = co_await step;
      }
    } catch (...) {
      error = std::current_exception();
    }
  }
  co_await shield(generator.return_());
  if (error) std::rethrow_exception(error);
}

template <class G>
inline constexpr bool is_generator = false;
template <class T>
inline constexpr bool is_generator<AsyncGenerator<T>> = true;

}  // namespace detail

/// `co_await for_await(generator, body)` is JavaScript's `for await`, tick for tick. `body` takes each item,
/// and may be a coroutine that returns a Task. If it gives `false` or throws, the generator is ended early.
/// A generator passed as an lvalue must outlive the loop.
template <class Generator, class Body>
  requires detail::is_generator<std::remove_reference_t<Generator>> &&
           Callback<Body, typename std::remove_reference_t<Generator>::value_type> &&
           detail::LoopBodyResult<
               detail::ResultOf<Body, typename std::remove_reference_t<Generator>::value_type>>
auto for_await(Generator&& generator, Body&& body) {
  using Kept =
      detail::Awaited<Body, detail::ResultOf<Body, typename std::remove_reference_t<Generator>::value_type>>;
  auto loop = detail::iterate<Generator>(std::forward<Generator>(generator), Kept(std::forward<Body>(body)));
  detail::Access::state(loop)->flags.seamless = true;
  return detail::mark_for<Body>(std::move(loop));
}

}  // namespace rondo
