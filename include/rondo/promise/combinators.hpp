#pragma once

#include <iterator>
#include <rondo/promise/join_layouts.hpp>
#include <vector>

// Each combinator takes Tasks and Promises, as arguments or as a range. Over Promises alone it is exactly
// JavaScript's and gives a Promise. Otherwise it consumes the Tasks and gives a Task: once the result is
// decided, the Tasks that still run are aborted and waited for.

namespace rondo {

/// A range of Tasks or of Promises.
template <class R>
concept ThenableRange = requires(R& range) {
  { *std::ranges::begin(range) } -> Thenable;
  std::ranges::end(range);
};

namespace detail {

template <class Layout>
struct All {
  static constexpr DecidedBy decided_by{.value = false, .error = true};
  using Result = typename Layout::Values;

  static Result result([[maybe_unused]] Inputs inputs, Join::Input* /*winner*/) {
    if constexpr (!std::is_void_v<Result>) {
      return Layout::template gather<Result>(
          inputs, [](auto task, auto& state) { return state.template take<task>(); });
    }
  }

  static void pass_reservations(Realm& realm, State<Result>& output, Inputs inputs, Join::Input* /*winner*/) {
    Layout::template pass_reservations<std::type_identity_t>(realm, output, inputs);
  }
};

template <class Layout>
struct AllSettled {
  static constexpr DecidedBy decided_by{.value = false, .error = false};
  using Result = typename Layout::Outcomes;

  static Result result(Inputs inputs, Join::Input* /*winner*/) {
    return Layout::template gather<Result>(inputs,
                                           [](auto task, auto& state) { return outcome_of<task>(state); });
  }

  static void pass_reservations(Realm& realm, State<Result>& output, Inputs inputs, Join::Input* /*winner*/) {
    Layout::template pass_reservations<InOutcome>(realm, output, inputs);
  }
};

template <class Layout>
struct Race {
  static constexpr DecidedBy decided_by{.value = true, .error = true};
  using Result = typename Layout::Winner;

  static Stored<Result> result(Inputs inputs, Join::Input* winner) { return Layout::pick(inputs, *winner); }

  static void pass_reservations(Realm& realm, State<Result>& output, Inputs inputs, Join::Input* winner) {
    Layout::pass_winners_reservation(realm, output, inputs, *winner);
  }
};

template <class Layout>
struct Any : Race<Layout> {
  static constexpr DecidedBy decided_by{.value = true, .error = false};
};

template <class Layout>
struct FirstOf {
  static constexpr DecidedBy decided_by{.value = true, .error = true, .keeps_losers = true};
  using Result = typename Layout::Arrivals;

  static Result result(Inputs inputs, Join::Input* /*winner*/) { return Layout::gather_arrivals(inputs); }
  static bool has_value_to_lose(Inputs inputs) noexcept { return Layout::has_value_to_lose(inputs); }

  static void pass_reservations(Realm& realm, State<Result>& output, Inputs inputs, Join::Input* /*winner*/) {
    Layout::template pass_reservations<InOutcome>(realm, output, inputs);
  }
};

template <class Kind>
class JoinState final : public PooledState<JoinState<Kind>, typename Kind::Result>, public Join {
 public:
  JoinState(Realm& realm, bool is_task) noexcept
      : PooledState<JoinState, typename Kind::Result>(realm.pending_key, is_task),
        Join(*this, Kind::decided_by) {}

  StateBase* on_abort(Realm& realm) noexcept override {
    realm.spread_abort(*this, *this);
    return nullptr;
  }

  StateBase* on_let_go(Realm& realm) noexcept override { return on_abort(realm); }
  StateBase* on_unwanted(Realm& realm) noexcept override {
    return this->flags.aborted ? on_abort(realm) : nullptr;
  }

 private:
  void settle(Realm& realm, Inputs inputs, Input* winner) noexcept override {
    const StateBase* const failed = winner && winner->source->is_rejected() ? winner->source : nullptr;
    if (failed && !outweighs_failure(inputs)) return realm.pass_failure(*this, failed);
    if (Kind::decided_by.value && !winner) return fail_with_all(realm, inputs);
    if (!store_or_reject(realm, *this, [&] { return Kind::result(inputs, winner); })) return;
    Kind::pass_reservations(realm, *this, inputs, winner);
    realm.fulfil(*this);
    if (failed && !failed->failure->is_quiet()) realm.report_and_go_on(*failed->failure);
  }

  // The report has the place and the locals of the first error.
  void fail_with_all(Realm& realm, Inputs inputs) noexcept {
    try {
      std::vector<std::exception_ptr> errors;
      errors.reserve(inputs.size());
      for (const Join::Input& input : inputs) errors.push_back(input.source->failure->error());
      const Failure* const first = inputs.empty() ? nullptr : inputs[0].source->failure;
      const ContextScope scope(realm, first ? first->locals() : realm.local_values());
      realm.reject(*this, std::make_exception_ptr(AggregateError(std::move(errors))),
                   first ? first->origin() : Where::current());
    } catch (const std::bad_alloc&) {
      realm.reject_with_caught(*this);
    }
  }

  static bool outweighs_failure([[maybe_unused]] Inputs inputs) noexcept {
    if constexpr (Kind::decided_by.keeps_losers) return Kind::has_value_to_lose(inputs);
    return false;
  }
};

template <template <class> class Kind, class Layout, class VisitStates>
auto join(const char* caller, Where where, std::size_t count, VisitStates visit_states) {
  auto& realm = current<Realm>(caller);
  auto state = realm.make<JoinState<Kind<Layout>>>(realm, Layout::has_task);
  state->start(realm, count, caller, where, visit_states);
  return make_handle<Layout::has_task>(std::move(state));
}

template <template <class> class Kind, class... H>
auto join_arguments(const char* caller, H&&... handles) {
  using Layout = Arguments<HandleOf<is_task<H>, ValueOf<H>>...>;
  return join<Kind, Layout>(caller, Where(), sizeof...(H),
                            [&]([[maybe_unused]] auto visit) { (visit(Access::state(handles)), ...); });
}

template <template <class> class Kind, class R>
auto join_range(const char* caller, Where where, R& range) {
  using Iterator = decltype(std::ranges::begin(range));
  using Element = std::iter_reference_t<Iterator>;
  using H = HandleOf<is_task<Element>, ValueOf<Element>>;
  if constexpr (std::forward_iterator<Iterator> && std::is_reference_v<Element>) {
    const auto count = static_cast<std::size_t>(std::ranges::distance(range));
    return join<Kind, Elements<H>>(caller, where, count, [&](auto visit) {
      for (const auto& handle : range) visit(Access::state(handle));
    });
  } else {  // such as a view that starts a task for each element, which must happen only once
    std::vector<H> handles;
    for (auto&& handle : range) handles.push_back(std::forward<decltype(handle)>(handle));
    return join_range<Kind>(caller, where, handles);
  }
}

}  // namespace detail

/// Gives every value in input order, or the first error. The values come as a tuple, with
/// `std::monostate` for `void`; if all are `void`, so is the result.
template <Thenable... H>
auto all(H&&... handles) {
  return detail::join_arguments<detail::All>("all()", std::forward<H>(handles)...);
}

/// Gives every value in a vector, or the first error.
template <ThenableRange R>
auto all(R&& handles, detail::Where where = detail::Where::current()) {
  return detail::join_range<detail::All>("all()", where, handles);
}

/// Gives a tuple with the `Settled` outcome of each input.
template <Thenable... H>
auto all_settled(H&&... handles) {
  return detail::join_arguments<detail::AllSettled>("all_settled()", std::forward<H>(handles)...);
}

/// Gives a vector with the `Settled` outcome of each input.
template <ThenableRange R>
auto all_settled(R&& handles, detail::Where where = detail::Where::current()) {
  return detail::join_range<detail::AllSettled>("all_settled()", where, handles);
}

/// Gives the first outcome. If the inputs differ in type, the value is a variant with the winner's index.
template <Thenable... H>
auto race(H&&... handles) {
  return detail::join_arguments<detail::Race>("race()", std::forward<H>(handles)...);
}

/// Gives the first outcome. With no input it never settles.
template <ThenableRange R>
auto race(R&& handles, detail::Where where = detail::Where::current()) {
  return detail::join_range<detail::Race>("race()", where, handles);
}

/// Waits for one input, aborts and waits for the rest, and gives a tuple of optionals with every value that
/// arrived. If the first to finish failed, so does this; unless a value would be lost that way, in which case
/// the error is reported instead.
template <Thenable... H>
  requires(sizeof...(H) > 0)
auto first_of(H&&... handles) {
  return detail::join_arguments<detail::FirstOf>("first_of()", std::forward<H>(handles)...);
}

/// Gives the first value as `race` would, or an `AggregateError` if every input fails.
template <Thenable... H>
auto any(H&&... handles) {
  return detail::join_arguments<detail::Any>("any()", std::forward<H>(handles)...);
}

/// Gives the first value, or an `AggregateError` if every input fails.
template <ThenableRange R>
auto any(R&& handles, detail::Where where = detail::Where::current()) {
  return detail::join_range<detail::Any>("any()", where, handles);
}

}  // namespace rondo
