#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/loop/loop_local.hpp>
#include <rondo/loop/microtasks.hpp>
#include <unordered_map>
#include <vector>

namespace rondo {

template <std::movable T>
class Observable;

namespace detail {
struct ObserverState;

struct Registration : Link {
  ObserverState* observer = nullptr;
};

/// An observable's identity, and who observes it.
struct Subject {
  List<Registration> registrations;
};
}  // namespace detail

/// One change of one `Observable`.
class MutationRecord {
 public:
  MutationRecord(std::shared_ptr<const detail::Subject> subject, std::shared_ptr<const void> old_value) noexcept
      : subject_(std::move(subject)), old_value_(std::move(old_value)) {}

  template <class T>
  bool is_for(const Observable<T>& observable) const noexcept {
    return subject_ == observable.subject_;
  }

  /// What `observable` held before. Null if this record is for another, or for an `update`.
  template <class T>
  const T* old_value(const Observable<T>& observable) const noexcept {
    const auto* old = is_for(observable) ? static_cast<const std::optional<T>*>(old_value_.get()) : nullptr;
    return old && *old ? &**old : nullptr;
  }

 private:
  std::shared_ptr<const detail::Subject> subject_;
  std::shared_ptr<const void> old_value_;
};

using MutationRecords = std::vector<MutationRecord>;

namespace detail {

struct ObserverState : std::enable_shared_from_this<ObserverState> {
  std::unordered_map<const Subject*, Registration> registrations;
  std::function<void(MutationRecords)> callback;
  MutationRecords records;
  std::uint64_t serial = 0;
  Ref<Context> context;
  bool is_pending = false;
};

/// The observers of a loop that have records, which one microtask serves.
class PendingObservers {
 public:
  void add(ObserverState& observer, const MutationRecord& record) {
    observer.records.push_back(record);
    if (observer.is_pending) return;
    if (pending_.empty()) queue_microtask([this] { notify(); });
    pending_.push_back(observer.shared_from_this());
    observer.is_pending = true;
  }

 private:
  void notify() {
    auto observers = std::exchange(pending_, {});
    std::sort(observers.begin(), observers.end(),
              [](const auto& a, const auto& b) { return a->serial < b->serial; });
    for (const auto& observer : observers) observer->is_pending = false;
    for (const auto& observer : observers) {
      if (observer->records.empty()) continue;
      try {
        current_scheduler->context = observer->context.get();
        observer->callback(std::exchange(observer->records, {}));
      } catch (...) {  // the other observers are still owed their records
        queue_microtask([error = std::current_exception()] { std::rethrow_exception(error); });
      }
    }
  }

  std::vector<std::shared_ptr<ObserverState>> pending_;
};

RONDO_VISIBLE inline constinit LoopLocal<PendingObservers> pending_observers;
RONDO_VISIBLE inline constinit LoopLocal<std::uint64_t> last_observer_serial;

}  // namespace detail

/// A value whose changes `MutationObserver`s are told of. Thread safety: one loop only.
template <std::movable T>
class Observable {
 public:
  explicit Observable(T value = T()) : value_(std::move(value)) {}
  Observable(const Observable&) = delete;
  Observable& operator=(const Observable&) = delete;
  ~Observable() {
    while (auto* each = subject_->registrations.pop_front())
      each->observer->registrations.erase(subject_.get());
  }

  const T& get() const noexcept { return value_; }

  /// Replaces the value. Every call is a change, equal or not.
  void set(T value) {
    if (!subject_->registrations.empty()) {
      const auto old_value = std::make_shared<std::optional<T>>();
      record(old_value);
      old_value->emplace(std::move(value_));
    }
    value_ = std::move(value);
  }

  /// Changes the value in place with `change(value)`.
  template <std::invocable<T&> F>
  void update(F&& change) {
    record(nullptr);
    std::forward<F>(change)(value_);
  }

 private:
  friend class MutationRecord;
  friend class MutationObserver;

  void record(std::shared_ptr<const void> old_value) {
    if (subject_->registrations.empty()) return;
    detail::current<detail::Realm>("changing an observed value");
    auto& pending = *detail::pending_observers;
    const MutationRecord change(subject_, std::move(old_value));
    subject_->registrations.for_each([&](const auto& each) { pending.add(*each.observer, change); });
  }

  T value_;
  std::shared_ptr<detail::Subject> subject_ = std::make_shared<detail::Subject>();
};

/// Hears of changes in batches: the first change queues one microtask, which calls every observer that has
/// records, oldest observer first. Destroying it disconnects it. Thread safety: one loop only.
class MutationObserver {
 public:
  template <Callback<MutationRecords> F>
  explicit MutationObserver(F&& callback) {
    auto& realm = detail::current<detail::Realm>("a MutationObserver");
    state_->callback = detail::SharedCallable<std::decay_t<F>>(std::forward<F>(callback));
    state_->serial = ++*detail::last_observer_serial;
    state_->context = detail::Ref(realm.context);
  }
  MutationObserver(const MutationObserver&) = delete;
  MutationObserver& operator=(const MutationObserver&) = delete;
  ~MutationObserver() { disconnect(); }

  /// Observing the same value again has no effect.
  template <class T>
  void observe(Observable<T>& observable) {
    detail::Registration& registration = state_->registrations[observable.subject_.get()];
    registration.observer = state_.get();
    if (!registration.is_linked()) observable.subject_->registrations.push_back(registration);
  }

  /// Stops observing everything, and drops the records that have not been delivered.
  void disconnect() noexcept {
    for (auto& [subject, registration] : state_->registrations) registration.unlink();
    state_->registrations.clear();
    state_->records.clear();
  }

  /// Takes the records that have not been delivered.
  MutationRecords take_records() noexcept { return std::exchange(state_->records, {}); }

 private:
  std::shared_ptr<detail::ObserverState> state_ = std::make_shared<detail::ObserverState>();
};

}  // namespace rondo
