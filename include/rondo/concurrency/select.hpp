#pragma once

#include <rondo/concurrency/channel.hpp>
#include <variant>

namespace rondo {

/// Receives exactly one item, from whichever channel has one first; the variant's index says which.
/// Busy channels take turns. Gives `nullopt` once every channel is closed and empty.
template <std::move_constructible... U>
  requires(sizeof...(U) > 0)
[[nodiscard]] Task<std::optional<std::variant<U...>>> select(Channel<U>&... channels) {
  return detail::Receive<std::variant<U...>, std::index_sequence_for<U...>, U...>::start("select()",
                                                                                         core_of(channels)...);
}

}  // namespace rondo
