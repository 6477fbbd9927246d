#pragma once

#include <exception>
#include <rondo/promise/handle_traits.hpp>
#include <utility>
#include <variant>

namespace rondo {

/// The outcome of a Task or Promise: its value or its error.
template <TaskValue T = void>
class Settled {
  using Value = detail::Stored<T>;

 public:
  Settled(std::in_place_t /*tag*/, Value value) : outcome_(std::in_place_index<0>, std::move(value)) {}
  explicit Settled(std::exception_ptr error) noexcept : outcome_(std::in_place_index<1>, std::move(error)) {}

  bool fulfilled() const noexcept { return outcome_.index() == 0; }
  bool rejected() const noexcept { return !fulfilled(); }
  explicit operator bool() const noexcept { return fulfilled(); }

  /// The value. Throws the error if there is one.
  Value& value() & { return *checked(std::get_if<0>(&outcome_)); }
  const Value& value() const& { return *checked(std::get_if<0>(&outcome_)); }
  Value value() && { return std::move(value()); }

  /// Null if there is a value.
  std::exception_ptr error() const noexcept { return fulfilled() ? nullptr : *std::get_if<1>(&outcome_); }

  /// The error, if `catch (const E&)` would catch it, and otherwise null. It lives as long as this object.
  template <class E>
    requires std::is_object_v<E>
  const E* error_as() const noexcept {
    return fulfilled() ? nullptr : detail::exception_as<E>(*std::get_if<1>(&outcome_));
  }

 private:
  template <class Pointer>
  Pointer checked(Pointer value) const {
    if (!value) std::rethrow_exception(error());
    return value;
  }

  std::variant<Value, std::exception_ptr> outcome_;
};

namespace detail {

/// For `pass_reservation`: the value inside the `Settled` or `std::optional` that `Part` finds.
template <class Part>
struct InOutcome {
  template <class Value>
  auto& operator()(Value& whole, std::size_t index) const {
    return Part()(whole, index).value();
  }
};

template <bool from_task, class T>
Settled<T> outcome_of(State<T>& settled) {
  if (settled.is_rejected()) return Settled<T>(settled.failure->error());
  return Settled<T>(std::in_place, settled.template take<from_task>());
}

}  // namespace detail
}  // namespace rondo
