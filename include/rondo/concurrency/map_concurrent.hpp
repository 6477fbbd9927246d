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

/// What the workers of one `map_concurrent` share.
template <class Item, class F>
class Mapping {
  using Value = ValueOf<ResultOf<F, Item>>;
  using Call = HandleOf<is_task<ResultOf<F, Item>>, Value>;
  using Results = std::conditional_t<std::is_void_v<Value>, void, std::vector<Stored<Value>>>;

 public:
  /// Each is in a tuple, since a `vector<bool>` has no elements for a call to borrow.
  using Items = std::vector<std::tuple<Item>>;

  Mapping(Items items, F transform) : items_(std::move(items)), transform_(std::move(transform)) {
    if constexpr (!std::is_void_v<Value>) values_.resize(items_.size());
  }

  static Task<Results> start(Items items, std::size_t limit, F transform, Where where) {
    const auto self = std::make_shared<Mapping>(std::move(items), std::move(transform));
    const Task<> working = with_group(
        [&](TaskGroup& group) {
          for (std::size_t i = 0; i < limit && !self->has_failed_ && self->next_ < self->items_.size(); ++i)
            group.add(work(self, group));
        },
        where);
    return chain<true, Results, Gather>(Frame::home(), *Access::state(working), where, self,
                                        Access::state(working));
  }

 private:
  struct Gather {
    Gather(std::shared_ptr<Mapping> of, StateBase* group) noexcept : mapping(std::move(of)), working(group) {}

    void operator()(Realm& realm, StateBase& workers, State<Results>& output, const Where& where) noexcept {
      if (workers.is_rejected() || !mapping->keeps_values_)
        return realm.pass_failure(output, workers.is_rejected() ? &workers : nullptr);
      if constexpr (std::is_void_v<Value>) {
        realm.fulfil(output);
      } else if (mapping->reserving_.empty()) {
        resolve_with_result(realm, output, [this] { return mapping->gather(); }, where);
      } else {
        resolve_with_result(realm, output, [this] { return mapping->gather_with_reservations(); }, where);
      }
    }

    bool notice_unwanted() noexcept {
      mapping->drop_values();
      if (working->flags.aborted) mapping->give_up_running_calls();
      return false;
    }

    std::shared_ptr<Mapping> mapping;
    Ref<StateBase> working;
  };

  static Task<> work(std::shared_ptr<Mapping> self, const TaskGroup& group) {
    const std::size_t worker = self->running_.size();
    self->running_.push_back(nullptr);
    bool has_finished = false;
    const ScopeExit fail_unless_finished([&] {
      if (has_finished) return;
      self->has_failed_ = true;
      self->drop_values();
      self->give_up_running_calls();
    });
    while (self->next_ < self->items_.size()) {
      if (group.is_aborting() || self->has_failed_) co_await fail(abort_error());
      const std::size_t index = self->next_++;
      Call call = self->transform_(std::get<0>(std::move(self->items_[index])));
      const ScopeExit forget([&] { self->running_[worker] = nullptr; });
      self->running_[worker] = Access::state(call);
      co_await Fulfilment(call);
      if constexpr (!std::is_void_v<Value>) self->keep(index, call);
    }
    has_finished = true;
  }

  // A reserved value stays in its Task, from where it can still go back.
  void keep(std::size_t index, Call& call) {
    if (!keeps_values_) return;
    State<Value>& state = *Access::state(call);
    if constexpr (is_task<Call>) {
      if (state.flags.reserves) {
        reserving_.resize(items_.size());
        reserving_[index] = std::move(call);
        return;
      }
    }
    consume(state);
    values_[index].emplace(state.template take<is_task<Call>>());
  }

  // At once, since the clean-up of another call may need an item or a lock that is here.
  void drop_values() noexcept {
    keeps_values_ = false;
    std::exchange(values_, {});
    std::exchange(reserving_, {});
  }

  // The worker of such a call may see it fail, so this is not for a shielded mapping, which has to go on.
  void give_up_running_calls() noexcept {
    if (std::exchange(has_given_up_, true)) return;
    for (StateBase* const call : running_) {
      if (call) Frame::home().mark_unwanted(*call);
    }
  }

  Results gather() {
    Results results;
    results.reserve(values_.size());
    for (auto& value : values_) results.push_back(std::move(value.value()));
    return results;
  }

  Task<Results> gather_with_reservations() {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i]) reserving_[i] = Task<Value>::resolve(std::move(values_[i].value()));
    }
    return all(reserving_);
  }

  Items items_;
  F transform_;
  std::vector<std::optional<Stored<Value>>> values_;
  std::vector<Task<Value>> reserving_;
  std::vector<StateBase*> running_;  // the call that each worker awaits
  std::size_t next_ = 0;
  bool has_failed_ = false;
  bool has_given_up_ = false;
  bool keeps_values_ = true;
};

}  // namespace detail

/// Calls `transform(item)` for each item, with at most `limit` unfinished at a time, and gives the values in
/// the order of the items. The first failure aborts the rest, as in a group. The items are copied first, or
/// moved if the range is a temporary container.
template <class Range, class F>
  requires Callback<F, detail::ItemOf<Range>> && Thenable<detail::ResultOf<F, detail::ItemOf<Range>>>
auto map_concurrent(Range&& range, std::size_t limit, F&& transform,
                    detail::Where where = detail::Where::current()) {
  using Item = detail::ItemOf<Range>;
  using Kept = detail::Awaited<F, detail::ResultOf<F, Item>>;
  using Mapping = detail::Mapping<Item, Kept>;
  if (limit == 0) detail::misuse("map_concurrent() needs a limit of at least 1");
  detail::current<detail::Realm>("map_concurrent()");
  typename Mapping::Items items;
  for (auto&& item : range) {
    constexpr bool owns_items = !std::is_reference_v<Range> && requires { typename Range::allocator_type; };
    if constexpr (owns_items) {
      items.emplace_back(Item(std::move(item)));
    } else {
      items.emplace_back(Item(std::forward<decltype(item)>(item)));
    }
  }
  return Mapping::start(std::move(items), limit, Kept(std::forward<F>(transform)), where);
}

}  // namespace rondo
