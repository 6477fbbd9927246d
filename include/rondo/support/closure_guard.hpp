#pragma once

#include <concepts>
#include <rondo/support/config.hpp>
#include <source_location>
#include <type_traits>
#include <utility>

// g++ 12 destroys a temporary closure or aggregate twice when it is written inside a co_await expression. On
// that compiler, a function that is given one which owns something returns a marked handle, and awaiting a
// marked temporary does not compile. Elsewhere all of this header does nothing.

namespace rondo::detail {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
inline constexpr bool destroys_temporaries_twice = true;
#else
inline constexpr bool destroys_temporaries_twice = false;
#endif

struct OwningTemporaryMark {};

/// `Arg` is as deduced for a forwarding reference. A closure that captures is never assignable.
template <class Arg>
concept OwningTemporary =
    destroys_temporaries_twice && std::is_class_v<Arg> &&
    (std::derived_from<Arg, OwningTemporaryMark> ||
     (!std::is_trivially_destructible_v<Arg> && (std::is_aggregate_v<Arg> || !std::is_move_assignable_v<Arg>)));

/// Stands for `Arg` in `mark_for` where that is a value and not a callable, so that only an aggregate counts.
template <class Arg>
using AsValue = std::conditional_t<std::is_aggregate_v<Arg>, Arg, int>;

/// `Arg` is such an aggregate, or a closure that is to become a `T`.
template <class Arg, class T>
concept OwningValue = OwningTemporary<Arg> && (std::is_aggregate_v<Arg> || !std::same_as<Arg, T>);

/// A function that takes a `T` has a second overload for these arguments, which marks its result if need be.
template <class Arg, class T>
concept GuardedValue = (OwningValue<T, T> || OwningValue<Arg, T>) && std::convertible_to<Arg, T>;

template <class Handle>
class Marked;

/// Passes `handle` on, marked if any of `Args` calls for it.
template <class... Args, class Handle>
auto mark_for(Handle handle) {
  if constexpr ((OwningTemporary<Args> || ...) && !std::derived_from<Handle, OwningTemporaryMark>) {
    return Marked<Handle>(std::move(handle));
  } else {
    return handle;
  }
}

/// A Task or Promise whose chained calls carry the mark along for as long as it is a temporary.
template <class Handle>
class Marked : public Handle, public OwningTemporaryMark {
  using Where = std::source_location;

 public:
  Marked(Handle handle) : Handle(std::move(handle)) {}

#define RONDO_CARRY_MARK(name)                                              \
  template <class F>                                                        \
  auto name(F&& handler, Where where = Where::current()) const& {           \
    return Handle::name(std::forward<F>(handler), where);                   \
  }                                                                         \
  template <class F>                                                        \
  auto name(F&& handler, Where where = Where::current())&& {                \
    return mark_for<Marked>(Handle::name(std::forward<F>(handler), where)); \
  }
  RONDO_CARRY_MARK(then)
  RONDO_CARRY_MARK(catch_)
  RONDO_CARRY_MARK(finally)
#undef RONDO_CARRY_MARK

  template <class F, class G>
    requires(!std::same_as<std::remove_cvref_t<G>, Where>)
  auto then(F&& on_value, G&& on_error, Where where = Where::current()) const& {
    return Handle::then(std::forward<F>(on_value), std::forward<G>(on_error), where);
  }
  template <class F, class G>
    requires(!std::same_as<std::remove_cvref_t<G>, Where>)
  auto then(F&& on_value, G&& on_error, Where where = Where::current()) && {
    return mark_for<Marked>(Handle::then(std::forward<F>(on_value), std::forward<G>(on_error), where));
  }

  auto settled(Where where = Where::current()) const& { return Handle::settled(where); }
  auto settled(Where where = Where::current()) && { return mark_for<Marked>(Handle::settled(where)); }

  auto share() & { return Handle::share(); }
  auto share() && { return mark_for<Marked>(Handle::share()); }
};

template <class Operand>
constexpr void refuse_marked_operand() noexcept {
  static_assert(
      !std::derived_from<Operand, OwningTemporaryMark>,
      "rondo: g++ 12 destroys a lambda with an owning capture, or a struct with an owning member, twice "
      "when it is written inside a co_await expression. Name the result first: auto next = p.then([s] "
      "{...}); co_await next; or auto sent = channel.send(Job{...}); co_await sent;");
}

/// For a value that is awaited at once, so that there is no result to name.
template <class Arg, class T = Arg>
constexpr void refuse_owning_value() noexcept {
  static_assert(!OwningValue<Arg, T>,
                "rondo: g++ 12 destroys a temporary struct or lambda that owns something twice in co_yield or "
                "co_await. Pass a named variable without std::move, or give the struct a constructor.");
}

}  // namespace rondo::detail
