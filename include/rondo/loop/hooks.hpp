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

/// In a `catch` block, the report of the exception being handled, with the awaits that it came through.
inline ErrorReport current_error(detail::Where where = detail::Where::current()) {
  const auto& realm = detail::current<detail::Realm>("current_error()");
  std::exception_ptr error = std::current_exception();
  if (!error)
    detail::misuse("current_error() needs an exception that is being handled; call it in a catch block");
  if (realm.was_last_thrown(error)) return realm.last_thrown->report();
  return {std::move(error), {}, where, realm.local_values()};
}

/// Passes an error to the unhandled-rejection hook, or else to the uncaught-exception hook, or else prints it.
/// The loop goes on. Takes an `ErrorReport`, a `std::exception_ptr`, or any object that could be thrown.
/// An abort, or the loss of a Task's resolvers, is never reported.
template <class E>
  requires std::copy_constructible<std::decay_t<E>>
void report_error(E&& error, detail::Where where = detail::Where::current()) {
  auto& realm = detail::current<detail::Realm>("report_error()");
  ErrorReport report;
  if constexpr (std::same_as<std::decay_t<E>, ErrorReport>) {
    report = std::forward<E>(error);
  } else {
    report = {detail::to_exception(std::forward<E>(error)), {}, where, realm.local_values()};
  }
  if (!detail::is_quiet(detail::to_exception(report.error))) realm.report_and_go_on(std::move(report));
}

}  // namespace rondo
