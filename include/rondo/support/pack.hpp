#pragma once

#include <tuple>

namespace rondo::detail {

template <class... Values>
struct Packed {
  using type = std::tuple<Values...>;
};
template <>
struct Packed<> {
  using type = void;
};
template <class Value>
struct Packed<Value> {
  using type = Value;
};

/// No values as `void`, one as itself, and several as a tuple.
template <class... Values>
using Pack = typename Packed<Values...>::type;

}  // namespace rondo::detail
