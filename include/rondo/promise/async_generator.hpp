#pragma once

#include <rondo/promise/conservation.hpp>
#include <rondo/promise/generator_frame.hpp>

namespace rondo {
namespace detail {
template <class T>
class NextItem;
}  // namespace detail

/// JavaScript's async generator: a coroutine that may both `co_await` and `co_yield`. It starts at the first
/// `next()`. If it is left early, its `co_yield` throws `AbortError`, and it may await its clean-up in a
/// shield. Destroying it lets it go, once no request is left.
///
/// Move-only. Thread safety: only the loop that made it may use it.
template <std::move_constructible T>
class AsyncGenerator {
  using Core = detail::GeneratorCore<T>;
  using Request = detail::GeneratorRequest<T>;

 public:
  using promise_type = detail::GeneratorFrame<T>;
  using value_type = T;

  AsyncGenerator() = default;
  explicit AsyncGenerator(detail::Ref<Core> core) noexcept : core_(std::move(core)) {}
  AsyncGenerator(AsyncGenerator&&) noexcept = default;
  AsyncGenerator& operator=(AsyncGenerator&& other) noexcept {
    AsyncGenerator replaced(std::move(other));
    std::swap(core_, replaced.core_);
    return *this;
  }
  ~AsyncGenerator() {
    if (!core_) return;
    core_->held.flush();
    core_->drop();
  }

  /// Asks for the next item; `nullopt` means that the generator has finished. Requests are served in order.
  /// Aborting one withdraws only that request, and an item that nobody takes goes to the next.
  RONDO_HOT Task<std::optional<T>> next() {
    detail::Realm& realm = home("next()");
    if (detail::must_hold(realm)) [[unlikely]]
      return core_->held.unless_aborted(
          [&realm, core = core_] { return request(realm, *core, Request::Kind::next); });
    return request(realm, *core_, Request::Kind::next);
  }

  /// Ends the generator after earlier requests, aborting any await that it is in. Gives `nullopt` once its
  /// clean-up has finished.
  Task<std::optional<T>> return_() {
    detail::Realm& realm = home("return_()");
    core_->held.flush();
    return request(realm, *core_, Request::Kind::end);
  }

  /// False if default-constructed or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(core_); }

 private:
  friend class detail::NextItem<T>;

  RONDO_HOT detail::Realm& home(const char* caller) const {
    if (!core_) [[unlikely]]
      detail::misuse(caller, " was used on an empty AsyncGenerator: it was moved from");
    auto& realm = detail::current<detail::Realm>(caller);
    if (!realm.owns(*core_)) [[unlikely]]
      detail::misuse(caller, " was used on a generator of another loop");
    return realm;
  }

  RONDO_HOT static Task<std::optional<T>> request(detail::Realm& realm, Core& core,
                                                  typename Request::Kind kind) {
    auto request = realm.make<Request>(realm, core, kind);
    core.submit(realm, *request);
    return detail::make_handle<true>(std::move(request));
  }

  detail::Ref<Core> core_;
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
    ItemAwaiter(Frame& consumer, Request& request) noexcept
        : Awaiter<true, std::optional<T>>(consumer, &request) {}

    RONDO_HOT bool await_ready() const noexcept {
      auto& request = static_cast<Request&>(*this->operand_);
      return this->frame_.is_unwatched() && request.core().take_back_yield(Frame::home(), request);
    }

    // The item stays in the request until the next await.
    RONDO_HOT_THROWING T* await_resume() const {
      this->frame_.finish_await();
      auto& request = static_cast<Request&>(*this->operand_);
      if (!request.is_pending()) [[unlikely]]
        request.template consume_value<true>();
      std::optional<T>& item = request.value;
      return item ? std::addressof(*item) : nullptr;
    }
  };

 public:
  explicit NextItem(AsyncGenerator<T>& generator) noexcept : generator_(generator) {}

  /// Whether an abort of the loop has gone on to the generator.
  bool has_aborted_generator() const noexcept { return request_ && request_->core().flags.aborted; }

  /// Whether the loop has been let go, so that the generator may be gone.
  bool is_let_go() const noexcept { return consumer_ && consumer_->is_let_go(); }

  bool has_asked() const noexcept { return consumer_ != nullptr; }

  RONDO_HOT ItemAwaiter awaiter_for(Frame& consumer) {
    if (consumer.is_aborted()) [[unlikely]]
      std::rethrow_exception(abort_error());
    GeneratorCore<T>* const core = generator_.core_.get();
    if (core && request_ && core->can_resubmit(*request_)) [[likely]] {
      core->resubmit(Frame::home(), *request_);
    } else {
      consumer_ = &consumer;
      Realm& realm = generator_.home("for_await()");
      request_ = realm.make<Request>(realm, *core, Request::Kind::next_of_loop);
      core->submit(realm, *request_);
    }
    return {consumer, *request_};
  }

 private:
  AsyncGenerator<T>& generator_;
  Ref<Request> request_;
  Frame* consumer_ = nullptr;
};

template <class R>
concept LoopBodyResult = std::is_void_v<Unwrapped<R>> || std::same_as<Unwrapped<R>, bool>;

/// True if the body's Task has finished already, so that waiting for it would cost a tick that JavaScript's
/// inline body does not take. Otherwise arranges that its end costs none either.
template <Thenable H>
bool finish_without_tick(H& body) {
  if constexpr (is_task<H>) {
    StateBase* const state = Access::state(body);
    Realm& realm = check_consumable(state, "a for_await() body");
    if (state->is_pending()) {
      state->set_skips_tick();
      return false;
    }
    consume(*state);
    if (state->is_rejected()) std::rethrow_exception((realm.last_thrown = Ref(state->failure))->error());
  }
  return is_task<H>;
}

/// `Generator` is an `AsyncGenerator` or a reference to one.
template <class Generator, class Body>
Task<> iterate(Generator generator, Body body) {
  using Result = ResultOf<Body, typename std::remove_cvref_t<Generator>::value_type>;
  Realm& realm = Frame::home();
  NextItem next_item(generator);
  Ref<Failure> failure;
  bool is_in_body = false;
  try {
    if (must_hold(realm)) co_await next_microtask();  // by when an aborted caller has aborted this loop too
    for (;;) {
      bool goes_on = true;
      is_in_body = false;
      auto* const item = co_await next_item;
      if (!item) co_return;
      is_in_body = true;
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
      if (!goes_on) break;
    }
  } catch (...) {
    // An abort between two items leaves a borrowed generator to its owner.
    const bool is_ours = !std::is_reference_v<Generator> || next_item.has_aborted_generator();
    const bool must_end_it =
        is_in_body || (is_ours && next_item.has_asked() && is_abort(std::current_exception()));
    if (!must_end_it || next_item.is_let_go()) throw;
    failure = Frame::current_failure(Where::current());
  }
  if (next_item.is_let_go()) co_await fail(abort_error());
  try {
    co_await shield(generator.return_());
  } catch (...) {
    if (!failure) throw;
    const auto second = Frame::current_failure(Where::current());
    if (!second->is_quiet()) realm.report_and_go_on(*second);
  }
  if (failure) std::rethrow_exception((realm.last_thrown = std::move(failure))->error());
}

template <class G>
inline constexpr bool is_generator = false;
template <class T>
inline constexpr bool is_generator<AsyncGenerator<T>> = true;

}  // namespace detail

/// `co_await for_await(generator, body)` is JavaScript's `for await`, tick for tick. `body` takes each item,
/// and may be a coroutine that returns a Task. If it gives `false` or throws, the generator is ended early,
/// and its clean-up is waited for. A generator passed as an lvalue must outlive the loop.
template <class Generator, class Body>
  requires detail::is_generator<std::remove_reference_t<Generator>> &&
           Callback<Body, typename std::remove_reference_t<Generator>::value_type> &&
           detail::LoopBodyResult<
               detail::ResultOf<Body, typename std::remove_reference_t<Generator>::value_type>>
auto for_await(Generator&& generator, Body&& body) {
  using Kept =
      detail::Awaited<Body, detail::ResultOf<Body, typename std::remove_reference_t<Generator>::value_type>>;
  auto loop = detail::iterate<Generator>(std::forward<Generator>(generator), Kept(std::forward<Body>(body)));
  detail::Access::state(loop)->set_skips_tick();
  return loop;
}

}  // namespace rondo
