#pragma once

#include <rondo/promise/keep_alive.hpp>

// Each function sets one hook of the current loop, in place of any earlier one; `nullptr` removes it.
// A hook takes a `const ErrorReport&` or a `std::exception_ptr`.

namespace rondo {

template <class F>
concept ErrorListener = std::is_null_pointer_v<std::decay_t<F>> || Callback<F, const ErrorReport&>;

namespace detail {

template <class F>
ErrorHook make_hook(F&& listener) {
  if constexpr (std::is_null_pointer_v<std::decay_t<F>>) {
    return {};
  } else {
    return SharedCallable<std::decay_t<F>>(std::forward<F>(listener));
  }
}

}  // namespace detail

/// Receives each rejection that has no handler when the profile's engine would report it.
/// Without this hook, such a rejection counts as an uncaught exception.
template <ErrorListener F>
void on_unhandled_rejection(F&& listener) {
  detail::current<detail::Realm>("on_unhandled_rejection()").rejections.unhandled_hook =
      detail::make_hook(std::forward<F>(listener));
}

/// Receives each rejection that gets a handler after it was reported.
template <ErrorListener F>
void on_rejection_handled(F&& listener) {
  detail::current<detail::Realm>("on_rejection_handled()").rejections.handled_hook =
      detail::make_hook(std::forward<F>(listener));
}

/// Receives what a callback throws; the loop then goes on. Without this hook, or if it throws, an owned
/// Node-profile loop throws the error from `run()`, and any other loop prints it.
template <ErrorListener F>
void on_uncaught_exception(F&& listener) {
  detail::current<detail::Realm>("on_uncaught_exception()").uncaught_hook =
      detail::make_hook(std::forward<F>(listener));
}

}  // namespace rondo
