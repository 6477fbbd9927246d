#pragma once

#include <optional>
#include <rondo/promise/task.hpp>
#include <vector>

namespace rondo {

/// What a group does when one of its children fails.
enum class OnFailure : std::uint8_t {
  /// Abort the body and the other children, and fail with the error.
  abort,
  /// Give the error to the unhandled-rejection hook, or print it, and go on: for servers.
  report,
};

namespace detail {

/// Watches the members of a group, the body among them, and settles once none is left.
class Group : public AbortFan {
 public:
  bool is_aborting() const noexcept { return is_aborting_; }
  std::size_t children() const noexcept { return children_; }

  Realm& open_home(const char* caller) const {
    Realm& realm = Realm::home_of(&output_, caller);
    if (!output_.is_pending()) misuse(caller, " was used on a TaskGroup that has finished");
    return realm;
  }

  /// Adds what `start` returns. If it throws, nothing is added.
  template <class Start>
  void add(const char* caller, bool is_body, Start start) {
    Realm& realm = open_home(caller);
    auto* member = realm.pool.create<Member>(realm, *this);
    const ScopeExit free_unless_added([&] {
      if (member) BlockPool::destroy(member);
    });
    const auto& handle = start();
    StateBase* const state = Access::state(handle);
    check_consumable(state, caller);
    consume(*state);
    member->state = Ref(state);
    members_.push_back(*member);
    if (is_body) {
      body_ = member->state;
    } else {
      ++children_;
    }
    realm.subscribe(*std::exchange(member, nullptr), *state);
    if (is_aborting_) abort_member(realm, *state);
    if (output_.flags.let_go && !output_.flags.shielded && state->flags.is_task) realm.mark_let_go(*state);
  }

  void abort_members(Realm& realm) noexcept {
    if (!std::exchange(is_aborting_, true)) realm.spread_abort(*this, output_);
  }

  void abort_children(Realm& realm) noexcept final {
    drop_unwanted_value();
    members_.for_each([&](Member& member) { abort_member(realm, *member.state); });
  }

  void let_go_of_children(Realm& realm) noexcept final {
    members_.for_each([&](Member& member) { realm.let_go_of_source(member); });
  }

 protected:
  Group(StateBase& output, OnFailure on_failure) noexcept : output_(output), on_failure_(on_failure) {}
  ~Group() = default;

  virtual void settle_as_body(Realm& realm, StateBase& body) noexcept = 0;

 private:
  struct Membership : Link {};

  struct Member final : Waiter, Membership {
    Member(Realm& realm, Group& of) noexcept : Waiter(realm.context), group(of), output(&of.output_) {}

    void run(Scheduler& scheduler) override {
      Membership::unlink();
      group.on_finished(Realm::of(scheduler), *take_source());
      BlockPool::destroy(this);
    }
    void discard() noexcept override {
      Membership::unlink();
      take_source();
      BlockPool::destroy(this);
    }
    StateBase* product() noexcept override { return output.get(); }
    void shed() noexcept override {
      const Ref<StateBase> body = group.body_;
      if (body && body->is_fulfilled()) body->drop_outcome();
    }

    Group& group;
    Ref<StateBase> output;
    Ref<StateBase> state;
  };

  /// Whether nobody will get a value from the group, however its members end.
  bool is_in_vain() const noexcept { return first_failure_ || (output_.is_unwanted && output_.flags.aborted); }

  // What is reserved goes back at once, since the clean-up of a member may need it.
  void abort_member(Realm& realm, StateBase& member) noexcept {
    if (!member.flags.is_task) return;
    realm.abort(member);
    if (is_in_vain()) realm.mark_unwanted(member);
  }

  void drop_unwanted_value() noexcept {
    if (!is_in_vain() || !body_ || !body_->is_fulfilled()) return;
    is_incomplete_ = true;
    Ref(body_)->drop_outcome();
  }

  void on_finished(Realm& realm, StateBase& member) noexcept {
    const bool is_body = &member == body_.get();
    if (!is_body) --children_;
    if (is_body) drop_unwanted_value();
    if (member.is_rejected()) on_failed(realm, *member.failure, is_body);
    if (!is_body && member.is_fulfilled() && member.flags.is_task) member.drop_outcome();
    if (members_.empty() && output_.is_pending()) settle(realm);
  }

  void on_failed(Realm& realm, Failure& failure, bool is_body) noexcept {
    if (failure.is_abort()) {
      is_incomplete_ = is_incomplete_ || output_.flags.aborted || (is_body && !is_aborting_);
      if (is_body) abort_members(realm);
      return;
    }
    if (on_failure_ == OnFailure::report && !is_body) {
      if (!failure.is_quiet()) realm.report_and_go_on(failure);
      return;
    }
    try {
      if (first_failure_) return later_errors_.push_back(failure.error());
    } catch (const std::bad_alloc&) {
      return Scheduler::print({failure.error(), {}});
    }
    first_failure_ = Ref(&failure);
    is_aborting_ = true;
    realm.spread_abort(*this, output_);
  }

  void settle(Realm& realm) noexcept {
    const Ref<StateBase> body = std::move(body_);
    if (!first_failure_)
      return is_incomplete_ ? realm.pass_failure(output_, nullptr) : settle_as_body(realm, *body);
    if (later_errors_.empty()) return realm.reject(output_, std::move(first_failure_));
    try {
      later_errors_.insert(later_errors_.begin(), first_failure_->error());
      realm.reject(output_, std::make_exception_ptr(AggregateError(std::move(later_errors_))),
                   first_failure_->origin());
    } catch (const std::bad_alloc&) {
      realm.reject(output_, std::move(first_failure_));
    }
  }

  StateBase& output_;
  List<Member, Membership> members_;
  Ref<StateBase> body_;
  Ref<Failure> first_failure_;
  std::vector<std::exception_ptr> later_errors_;
  std::size_t children_ = 0;
  OnFailure on_failure_;
  bool is_aborting_ = false;
  bool is_incomplete_ = false;  // an abort from outside the group cut some of its work short
};

template <class T>
class GroupState final : public PooledState<GroupState<T>, T>, public Group {
 public:
  GroupState(Realm& realm, OnFailure on_failure) noexcept
      : PooledState<GroupState, T>(realm.pending_key, true), Group(*this, on_failure) {}

  StateBase* on_abort(Realm& realm) noexcept override {
    abort_members(realm);
    return this->is_unwanted ? on_unwanted(realm) : nullptr;
  }

  StateBase* on_let_go(Realm& realm) noexcept override {
    realm.spread_abort(*this, *this);
    return nullptr;
  }

  StateBase* on_unwanted(Realm& realm) noexcept override {
    if (this->flags.aborted) realm.spread_abort(*this, *this);
    return nullptr;
  }

 private:
  // A body can be rejected here only by the group's own `abort`.
  void settle_as_body(Realm& realm, StateBase& body) noexcept override {
    if constexpr (std::is_void_v<T>) {
      realm.fulfil(*this);
    } else {
      settle_as<true>(realm, *this, &body);
    }
  }
};

}  // namespace detail

/// The children of one `with_group` call. It exists until they have all finished.
class TaskGroup {
 public:
  template <class T>
  explicit TaskGroup(detail::GroupState<T>& state) noexcept : group_(state), alive_(&state) {}
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  /// Starts `callable(args...)` as a child, and keeps both alive until it has finished.
  /// If the group is being aborted, so is the child.
  template <class F, class... Args>
    requires Callback<F, std::decay_t<Args>...> && Thenable<detail::ResultOf<F, std::decay_t<Args>...>>
  void spawn(F&& callable, Args&&... args) {
    group_.add("spawn()", false,
               [&] { return rondo::spawn(std::forward<F>(callable), std::forward<Args>(args)...); });
  }

  /// Makes a running Task a child. A Promise is waited for too, but cannot be aborted.
  template <Thenable H>
  void add(H&& handle) {
    group_.add("add()", false, [&]() -> const H& { return handle; });
    if constexpr (!std::is_reference_v<H> && !std::is_const_v<H>) detail::Access::release(handle);
  }

  /// Aborts the body and every child. This is no failure: a `void` group then ends normally.
  void abort() { group_.abort_members(group_.open_home("abort()")); }

  bool is_aborting() const noexcept { return group_.is_aborting(); }

  /// The number of children that have not finished.
  std::size_t size() const noexcept { return group_.children(); }

 private:
  detail::Group& group_;
  detail::Ref<detail::StateBase> alive_;
};

/// Calls `body(group)`, which may be a coroutine, and finishes with its value once it and every child have
/// finished. If one member fails, the result is its error; if several do, an `AggregateError`.
///
/// Children may borrow from the caller and from `body`'s captures, but not from `body`'s locals, which die
/// when it returns.
template <Callback<TaskGroup&> Body>
auto with_group(OnFailure on_failure, Body&& body, detail::Where where = detail::Where::current()) {
  using Result = detail::ResultOf<Body, TaskGroup&>;
  using T = detail::Unwrapped<Result>;
  auto& realm = detail::current<detail::Realm>("with_group()");
  auto open = [&realm, on_failure, where, body = std::forward<Body>(body),
               group = std::unique_ptr<TaskGroup>()]() mutable {
    auto state = realm.make<detail::GroupState<T>>(realm, on_failure);
    group = std::make_unique<TaskGroup>(*state);
    state->add("with_group()", true, [&] {
      auto started = detail::task_from(realm, "with_group()", [&] { return std::invoke(body, *group); }, where);
      // Like a child that is a Promise, it is waited for: it has the group.
      if constexpr (detail::IsPromise<Result>) detail::Access::state(started)->flags.shielded = true;
      return started;
    });
    return detail::make_handle<true>(std::move(state));
  };
  return detail::invoke_kept(realm, std::move(open));
}

/// A group in which the first failure aborts the rest.
template <Callback<TaskGroup&> Body>
auto with_group(Body&& body, detail::Where where = detail::Where::current()) {
  return rondo::with_group(OnFailure::abort, std::forward<Body>(body), where);
}

}  // namespace rondo
