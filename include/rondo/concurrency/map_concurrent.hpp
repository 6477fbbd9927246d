#pragma once

#include <iterator>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/promise/combinators.hpp>

namespace rondo {
namespace detail {

template <class Range>
using ItemOf = std::iter_value_t<decltype(std::ranges::begin(std::declval<Range&>()))>;

/// Awaiting this is `co_await propagate(handle)`, but leaves the value in the handle for a later consumer.
template <Thenable H>
struct Fulfilment : AwaiterSource {
  struct Wait : PropagatingAwaiter<is_task<H>, ValueOf<H>> {
    using PropagatingAwaiter<is_task<H>, ValueOf<H>>::PropagatingAwaiter;

    void await_resume() const {
      this->frame_.finish_await();
      this->operand_->flags.consumed = false;
    }
  };

  explicit Fulfilment(const H& of) noexcept : handle(of) {}
  Wait awaiter_for(Frame& frame) const noexcept { return {frame, Access::state(handle)}; }

  const H& handle;
};

template <class Item, class F>
struct Mapping {
  using Value = ValueOf<ResultOf<F, Item>>;
  static constexpr bool gives_tasks = is_task<ResultOf<F, Item>>;
  using Results = std::conditional_t<std::is_void_v<Value>, void, std::vector<Stored<Value>>>;

  static Task<Results> run(std::vector<Item> items, std::size_t limit, F transform) {
    Mapping mapping{items, transform, {}, {}};
    if constexpr (!std::is_void_v<Value>) mapping.values.resize(items.size());
    co_await with_group([&](TaskGroup& group) {
      for (std::size_t i = 0; i < limit && mapping.next < items.size(); ++i) group.add(mapping.work(group));
    });
    if constexpr (!std::is_void_v<Value>) {
      if (!mapping.reserving.empty()) co_return mapping.gather_with_reservations();
      co_return mapping.gather();
    }
  }

  Task<> work(const TaskGroup& group) {
    while (next < items.size()) {
      if (group.is_aborting()) co_await fail(abort_error());
      const std::size_t index = next++;
      HandleOf<gives_tasks, Value> call = transform(std::move(items[index]));
      co_await Fulfilment(call);
      if constexpr (!std::is_void_v<Value>) keep(index, call);
    }
  }

  // A reserved value stays in its Task, from where it can still go back.
  void keep(std::size_t index, HandleOf<gives_tasks, Value>& call) {
    State<Value>& state = *Access::state(call);
    if constexpr (gives_tasks) {
      if (state.flags.reserves) {
        reserving.resize(items.size());
        reserving[index] = std::move(call);
        return;
      }
    }
    consume(state);
    values[index].emplace(state.template take<gives_tasks>());
  }

  Results gather() {
    Results results;
    results.reserve(items.size());
    for (auto& value : values) results.push_back(std::move(value.value()));
    return results;
  }

  Task<Results> gather_with_reservations() {
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (values[i]) reserving[i] = Task<Value>::resolve(std::move(values[i].value()));
    }
    return all(reserving);
  }

  std::vector<Item>& items;
  F& transform;
  std::vector<std::optional<Stored<Value>>> values;
  std::vector<Task<Value>> reserving;
  std::size_t next = 0;
};

}  // namespace detail

/// Calls `transform(item)` for each item, with at most `limit` unfinished at a time, and gives the values in
/// the order of the items. The first failure aborts the rest, as in a group. The items are copied first, or
/// moved if the range is a temporary container.
template <class Range, class F>
  requires Callback<F, detail::ItemOf<Range>> && Thenable<detail::ResultOf<F, detail::ItemOf<Range>>>
auto map_concurrent(Range&& range, std::size_t limit, F&& transform) {
  using Item = detail::ItemOf<Range>;
  if (limit == 0) detail::misuse("map_concurrent() needs a limit of at least 1");
  std::vector<Item> items;
  for (auto&& item : range) {
    constexpr bool owns_items = !std::is_reference_v<Range> && requires { typename Range::allocator_type; };
    if constexpr (owns_items) {
      items.push_back(std::move(item));
    } else {
      items.push_back(std::forward<decltype(item)>(item));
    }
  }
  using Kept = detail::Awaited<F, detail::ResultOf<F, Item>>;
  return detail::mark_for<F, detail::AsValue<Range>>(
      detail::Mapping<Item, Kept>::run(std::move(items), limit, Kept(std::forward<F>(transform))));
}

}  // namespace rondo
