#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

// In `auto [a, b] = co_await …`, GCC 15 loses track of whether a pair or tuple has been made: it destroys one
// that never was if the await throws, or leaks it later. It gets a plain struct right. So on that compiler, an
// await gives a struct in place of a pair or tuple that has a destructor. It converts to the tuple, and works
// with `std::get`, `std::apply`, `std::tie` and `==`. Elsewhere all of this header does nothing.

namespace rondo::detail {

template <class T>
struct UnpackableFor {
  using type = T;
};

/// What an await gives for a value of type `T`.
template <class T>
using Unpackable = typename UnpackableFor<T>::type;

}  // namespace rondo::detail

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 15

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>

namespace rondo::detail {

/// A class that derives from a pair is unpacked by its members.
template <class First, class Second>
struct UnpackablePair : std::pair<First, Second> {
  UnpackablePair(std::pair<First, Second>&& pair) : std::pair<First, Second>(std::move(pair)) {}
};

/// With too many elements for a struct below, unpacking it does not compile.
template <class... T>
struct Fields : std::tuple<T...> {
  static std::tuple<T...>& tie(Fields& self) noexcept { return self; }
  static const std::tuple<T...>& tie(const Fields& self) noexcept { return self; }
};

#define RONDO_FIELD(z, index, unused) T##index field##index;
#define RONDO_FIELDS(z, count, unused)                                                                 \
  template <BOOST_PP_ENUM_PARAMS(count, class T)>                                                      \
  struct Fields<BOOST_PP_ENUM_PARAMS(count, T)> {                                                      \
    BOOST_PP_REPEAT(count, RONDO_FIELD, ~)                                                             \
    static auto tie(auto& self) noexcept { return std::tie(BOOST_PP_ENUM_PARAMS(count, self.field)); } \
  };
BOOST_PP_REPEAT_FROM_TO(1, 17, RONDO_FIELDS, ~)
#undef RONDO_FIELDS
#undef RONDO_FIELD

template <class... T>
struct UnpackableTuple : Fields<T...> {
  UnpackableTuple(std::tuple<T...>&& tuple)
      : Fields<T...>(std::apply([](T&... each) { return make(std::move(each)...); }, tuple)) {}

  operator std::tuple<T...>() const& { return std::tuple<T...>(Fields<T...>::tie(*this)); }
  operator std::tuple<T...>() && {
    return std::apply([](T&... each) { return std::tuple<T...>(std::move(each)...); },
                      Fields<T...>::tie(*this));
  }
  /// For `std::tie(a, b) = co_await …`.
  template <class... U>
    requires(std::same_as<U, T> && ...)
  operator std::tuple<U&...>() && {
    return Fields<T...>::tie(*this);
  }

  template <class... U>
  bool operator==(const std::tuple<U...>& other) const {
    return Fields<T...>::tie(*this) == other;
  }
  bool operator==(const UnpackableTuple& other) const { return *this == Fields<T...>::tie(other); }

 private:
  static Fields<T...> make(T&&... each) {
    if constexpr (std::is_base_of_v<std::tuple<T...>, Fields<T...>>) {
      return {std::tuple<T...>(std::move(each)...)};
    } else {
      return {std::move(each)...};
    }
  }
};

template <class First, class Second>
  requires(!std::is_trivially_destructible_v<std::pair<First, Second>>)
struct UnpackableFor<std::pair<First, Second>> {
  using type = UnpackablePair<First, Second>;
};

template <class... T>
  requires(!std::is_trivially_destructible_v<std::tuple<T...>> && (std::is_object_v<T> && ...))
struct UnpackableFor<std::tuple<T...>> {
  using type = UnpackableTuple<T...>;
};

template <class T>
inline constexpr bool is_unpackable_tuple = false;
template <class... T>
inline constexpr bool is_unpackable_tuple<UnpackableTuple<T...>> = true;

template <class T>
concept StandsForTuple = is_unpackable_tuple<std::remove_cvref_t<T>>;

/// A tuple of references to the elements, which are rvalues if `whole` is one.
template <StandsForTuple Whole>
auto elements_of(Whole&& whole) noexcept {
  const auto refer = [](auto&... each) {
    if constexpr (std::is_lvalue_reference_v<Whole>) {
      return std::tie(each...);
    } else {
      return std::forward_as_tuple(std::move(each)...);
    }
  };
  return std::apply(refer, whole.tie(whole));
}

template <class Element, class... T>
constexpr std::size_t index_in(const UnpackableTuple<T...>* /*type*/) {
  static_assert((std::is_same_v<Element, T> + ...) == 1, "std::get needs a type that the tuple has once");
  std::size_t index = 0;
  static_cast<void>(((!std::is_same_v<Element, T> && ++index != 0) && ...));
  return index;
}

}  // namespace rondo::detail

// Programs name these as std::get and std::apply, so no other namespace would do.
namespace std {

template <size_t index, rondo::detail::StandsForTuple Whole>
decltype(auto) get(Whole&& whole) noexcept {
  return std::get<index>(rondo::detail::elements_of(std::forward<Whole>(whole)));
}

template <class Element, rondo::detail::StandsForTuple Whole>
decltype(auto) get(Whole&& whole) noexcept {
  constexpr size_t index = rondo::detail::index_in<Element>(static_cast<remove_reference_t<Whole>*>(nullptr));
  return std::get<index>(rondo::detail::elements_of(std::forward<Whole>(whole)));
}

#define RONDO_APPLY(qualifiers)                                                               \
  template <class F, class... T>                                                              \
  decltype(auto) apply(F&& function, rondo::detail::UnpackableTuple<T...> qualifiers whole) { \
    return std::apply(std::forward<F>(function),                                              \
                      rondo::detail::elements_of(std::forward<decltype(whole)>(whole)));      \
  }
RONDO_APPLY(&)
RONDO_APPLY(const&)
RONDO_APPLY(&&)
#undef RONDO_APPLY

}  // namespace std
#endif
