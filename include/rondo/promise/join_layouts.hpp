#pragma once

#include <rondo/promise/join.hpp>
#include <rondo/promise/task.hpp>
#include <tuple>
#include <vector>

// The two shapes of a combinator's result: a tuple for arguments, and a vector for a range.

namespace rondo::detail {

using Inputs = std::span<Join::Input>;

template <Thenable H>
State<ValueOf<H>>& source_of(Join::Input& input) noexcept {
  return static_cast<State<ValueOf<H>>&>(*input.source);
}

template <Thenable H, class Part, class Out>
void pass_reservation_of(Realm& realm, State<Out>& output, Join::Input& input, bool is_used = true,
                         std::size_t index = 0) noexcept {
  if constexpr (is_task<H>) {
    if (is_used && (input.source->flags.reserves || input.source->is_rejected()))
      pass_reservation<Part>(realm, output, source_of<H>(input), index);
  }
}

template <Thenable H>
bool has_value(const Join::Input& input) noexcept {
  return input.source && input.source->is_fulfilled() && !(is_task<H> && input.source->flags.taken);
}

template <Thenable H>
std::optional<Stored<ValueOf<H>>> arrival_of(Join::Input& input) {
  if (!has_value<H>(input)) return std::nullopt;
  return std::optional<Stored<ValueOf<H>>>(std::in_place, source_of<H>(input).template take<is_task<H>>());
}

/// How results are laid out for inputs that came as arguments.
template <class... H>
struct Arguments {
  static constexpr bool has_task = (is_task<H> || ...);
  using First = std::tuple_element_t<0, std::tuple<ValueOf<H>..., void>>;
  static constexpr bool is_uniform = (std::same_as<ValueOf<H>, First> && ...);
  using Values =
      std::conditional_t<is_uniform && std::is_void_v<First>, void, std::tuple<Stored<ValueOf<H>>...>>;
  using Outcomes = std::tuple<Settled<ValueOf<H>>...>;
  using Arrivals = std::tuple<std::optional<Stored<ValueOf<H>>>...>;
  using Winner = std::conditional_t<is_uniform, First, std::variant<Stored<ValueOf<H>>...>>;

  template <class Result, class Read>
  static Result gather([[maybe_unused]] Inputs inputs, [[maybe_unused]] Read read) {
    [[maybe_unused]] auto input = inputs.begin();
    return Result{read(std::bool_constant<is_task<H>>(), source_of<H>(*input++))...};
  }

  template <std::size_t position>
  struct At {
    auto& operator()(auto& whole, std::size_t /*index*/) const { return std::get<position>(whole); }
  };

  /// Passes the inputs' reservations to `output`, in which `Wrap<Part>` finds each value.
  template <template <class> class Wrap, class Out>
  static void pass_reservations(Realm& realm, State<Out>& output, Inputs inputs) noexcept {
    [&]<std::size_t... position>(std::index_sequence<position...>) {
      (pass_reservation_of<H, Wrap<At<position>>>(realm, output, inputs[position]), ...);
    }(std::index_sequence_for<H...>());
  }

  static void pass_winners_reservation(Realm& realm, State<Winner>& output, Inputs inputs,
                                       Join::Input& winner) noexcept {
    [&]<std::size_t... position>(std::index_sequence<position...>) {
      (pass_reservation_of<H, std::conditional_t<is_uniform, WholeValue, At<position>>>(
           realm, output, inputs[position], &inputs[position] == &winner),
       ...);
    }(std::index_sequence_for<H...>());
  }

  static Arrivals gather_arrivals([[maybe_unused]] Inputs inputs) {
    [[maybe_unused]] auto input = inputs.begin();
    return Arrivals{arrival_of<H>(*input++)...};
  }

  /// Whether an input has given a value that could not go back to where it came from.
  static bool has_value_to_lose([[maybe_unused]] Inputs inputs) noexcept {
    [[maybe_unused]] auto input = inputs.begin();
    [[maybe_unused]] const auto is_final = [](const Join::Input& each, bool can_be_lost) {
      return can_be_lost && has_value<Task<>>(each) && !each.source->origin_of_item();
    };
    return (is_final(*input++, is_task<H> && !is_nothing_to_lose<ValueOf<H>>) || ...);
  }

  template <std::size_t index = 0>
  static Stored<Winner> pick(Inputs inputs, Join::Input& winner) {
    using Candidate = std::tuple_element_t<index, std::tuple<H..., Promise<>>>;
    if constexpr (index + 1 < sizeof...(H)) {
      if (&inputs[index] != &winner) return pick<index + 1>(inputs, winner);
    }
    auto value = source_of<Candidate>(winner).template take<is_task<Candidate>>();
    if constexpr (is_uniform) {
      return value;
    } else {
      return Winner(std::in_place_index<index>, std::move(value));
    }
  }
};

/// How results are laid out for inputs that came as a range.
template <class H>
struct Elements {
  static constexpr bool has_task = is_task<H>;
  using Winner = ValueOf<H>;
  using Values = std::conditional_t<std::is_void_v<Winner>, void, std::vector<Stored<Winner>>>;
  using Outcomes = std::vector<Settled<Winner>>;

  template <class Result, class Read>
  static Result gather(Inputs inputs, Read read) {
    Result results;
    results.reserve(inputs.size());
    for (Join::Input& input : inputs)
      results.push_back(read(std::bool_constant<has_task>(), source_of<H>(input)));
    return results;
  }

  struct At {
    decltype(auto) operator()(auto& whole, std::size_t index) const { return whole[index]; }
  };

  template <template <class> class Wrap, class Out>
  static void pass_reservations(Realm& realm, State<Out>& output, Inputs inputs) noexcept {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      pass_reservation_of<H, Wrap<At>>(realm, output, inputs[i], true, i);
  }

  static void pass_winners_reservation(Realm& realm, State<Winner>& output, Inputs /*inputs*/,
                                       Join::Input& winner) noexcept {
    pass_reservation_of<H, WholeValue>(realm, output, winner);
  }

  static Stored<Winner> pick(Inputs /*inputs*/, Join::Input& winner) {
    return source_of<H>(winner).template take<has_task>();
  }
};

}  // namespace rondo::detail
