#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <rondo/promise/realm.hpp>

namespace rondo::detail {

/// Finds a loop from one of its states, which has room only for the loop's key. Thread safety: safe.
class RealmDirectory {
 public:
  static void add(const std::shared_ptr<Realm>& realm) {
    const std::lock_guard lock(instance().mutex_);
    instance().realms_[realm->pending_key] = realm;
  }

  static void remove(const Realm& realm) noexcept {
    const std::lock_guard lock(instance().mutex_);
    instance().realms_.erase(realm.pending_key);
  }

  /// Null if the loop is gone.
  static std::shared_ptr<Realm> find(std::uint32_t key) noexcept {
    const std::lock_guard lock(instance().mutex_);
    const auto found = instance().realms_.find(key);
    return found == instance().realms_.end() ? nullptr : found->second.lock();
  }

 private:
  RONDO_VISIBLE static RealmDirectory& instance() noexcept {
    static NeverDestroyed<RealmDirectory> directory;
    return directory.object;
  }

  std::mutex mutex_;
  std::map<std::uint32_t, std::weak_ptr<Realm>> realms_;
};

/// Calls `action(realm)` with the loop of a state current, entering that if it is between runs. If the loop is
/// gone, there is nothing left to act on. False only if another thread is running it.
template <class Action>
bool at_home_of(std::uint32_t state_key, Action action) noexcept {
  const std::uint32_t key = state_key & ~StateBase::status_mask;
  if (auto* realm = static_cast<Realm*>(current_scheduler); realm && realm->pending_key == key) {
    action(*realm);
    return true;
  }
  const std::shared_ptr<Realm> home = RealmDirectory::find(key);
  return !home ||
         home->enter([](Realm& realm, void* erased) { (*static_cast<Action*>(erased))(realm); }, &action);
}

template <class Action>
bool at_home_of(const StateBase& state, Action action) noexcept {
  return at_home_of(state.key, std::move(action));
}

/// Aborts `state` for the public function `caller`, also between runs and after its loop is gone.
inline void abort_at_home(StateBase* state, const char* caller) {
  const auto abort = [state](Realm& realm) { realm.abort(*state); };
  if (!state || !at_home_of(*state, abort)) Realm::home_of(state, caller);  // which says what is wrong
}

}  // namespace rondo::detail
