#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <rondo/loop/hooks.hpp>
#include <rondo/promise/task.hpp>
#include <vector>

namespace rondo {

/// Owns the background Tasks of an object. Declare it as the last member, so that it goes first: its
/// destructor lets go of the Tasks, youngest first, while the other members are still whole.
///
/// A Task that fails is reported at once, as by `report_error`, and the rest go on. Thread safety: one loop
/// only. It may be made before the loop runs, and destroyed between runs or after the loop.
class TaskScope {
 public:
  TaskScope() = default;
  TaskScope(const TaskScope&) = delete;
  TaskScope& operator=(const TaskScope&) = delete;
  ~TaskScope() {
    members_->is_destroyed = true;
    auto& tasks = members_->tasks;
    while (!tasks.empty()) {
      const auto youngest = tasks.extract(std::prev(tasks.end()));
      youngest.mapped().report_unseen_failure();
      youngest.mapped().watching.abort();
    }
  }

  /// Starts `callable(args...)`, and keeps both alive until it has finished. A member function takes its
  /// object first: `scope.spawn(&Server::accept_all, this)`.
  template <class F, class... Args>
    requires Callback<F, std::decay_t<Args>...> && Thenable<detail::ResultOf<F, std::decay_t<Args>...>> &&
             detail::is_task<detail::ResultOf<F, std::decay_t<Args>...>>
  void spawn(F&& callable, Args&&... args) {
    const auto members = members_;  // the call may destroy this scope
    adopt(members, rondo::spawn(std::forward<F>(callable), std::forward<Args>(args)...));
  }

  /// Takes over a running Task. During `stop`, it is aborted.
  template <class T>
  void add(Task<T> task) {
    adopt(members_, std::move(task));
  }

  /// The number of Tasks that have not finished.
  std::size_t size() const noexcept { return members_->tasks.size(); }

  /// Aborts every Task, and is fulfilled once all have finished. The scope can then be used again.
  /// Like a group, it goes on waiting when it is aborted; unless it is one of those Tasks that awaits it.
  Task<> stop() {
    if (members_->tasks.empty()) return Task<>::resolve();
    Task<> stopped = Stop::start(members_);
    if (std::exchange(members_->is_stopping, true)) return stopped;
    const auto members = members_;
    auto& tasks = members->tasks;
    for (auto each = tasks.begin(); each != tasks.end();) {
      const std::uint64_t serial = each->first;
      each->second.watching.abort();
      each = tasks.upper_bound(serial);
    }
    return stopped;
  }

 private:
  class Stop;

  struct Member {
    // Letting go would drop an error that is still on its way to `watching`.
    void report_unseen_failure() const noexcept {
      if (!task->is_rejected() || task->failure->is_quiet()) return;
      if (detail::exception_as<ClosedError>(task->failure->error())) return;  // the owner's members are going
      detail::at_home_of(*task, [this](detail::Realm& realm) {
        if (!realm.is_closed()) realm.report_and_go_on(*task->failure);
      });
    }

    detail::Ref<detail::StateBase> task;
    Task<> watching;
  };

  struct Members {
    std::map<std::uint64_t, Member> tasks;
    std::vector<detail::Ref<Stop>> stops;
    std::uint64_t last_serial = 0;
    bool is_stopping = false;
    bool is_destroyed = false;
  };

  class Stop final : public detail::PooledState<Stop, void> {
   public:
    static Task<> start(const std::shared_ptr<Members>& members) {
      auto& realm = detail::current<detail::Realm>("stop()");
      auto stop = realm.make<Stop>(realm, members);
      members->stops.push_back(stop);
      return detail::make_handle<true>(std::move(stop));
    }

    Stop(detail::Realm& realm, const std::shared_ptr<Members>& members) noexcept
        : PooledState(realm.pending_key, true), members_(members) {}

    StateBase* on_abort(detail::Realm& realm) noexcept override {
      return is_awaited_by_member() ? StateBase::on_abort(realm) : nullptr;
    }
    StateBase* on_let_go(detail::Realm& realm) noexcept override {
      return realm.is_closed() ? nullptr : StateBase::on_abort(realm);
    }

   private:
    bool is_awaited_by_member() const noexcept {
      const StateBase* outermost = nullptr;
      is_awaited_by([&](const StateBase& state) { return outermost = &state, false; });
      const auto members = members_.lock();
      return members && std::any_of(members->tasks.begin(), members->tasks.end(), [&](const auto& each) {
               return detail::Access::state(each.second.watching) == outermost;
             });
    }

    std::weak_ptr<Members> members_;
  };

  template <class T>
  static void adopt(const std::shared_ptr<Members>& members, Task<T> task) {
    detail::check_consumable(detail::Access::state(task), "adding to a TaskScope");
    const std::uint64_t serial = ++members->last_serial;
    detail::Ref<detail::StateBase> state(detail::Access::state(task));
    Task<> watching = watch(members, serial, std::move(task));
    if (members->is_stopping || members->is_destroyed) watching.abort();
    if (!members->is_destroyed) members->tasks.emplace(serial, Member{std::move(state), std::move(watching)});
  }

  template <class T>
  static Task<> watch(std::shared_ptr<Members> members, std::uint64_t serial, Task<T> task) {
    try {
      co_await task;
    } catch (...) {
      members->tasks.erase(serial);  // first, since a hook may destroy the scope
      report_error(current_error());
    }
    members->tasks.erase(serial);
    if (!members->tasks.empty()) co_return;
    members->is_stopping = false;
    for (const auto& stop : std::exchange(members->stops, {})) {
      if (stop->is_pending()) detail::Frame::home().fulfil(*stop);
    }
  }

  std::shared_ptr<Members> members_ = std::make_shared<Members>();
};

}  // namespace rondo
