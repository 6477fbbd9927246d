#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <rondo/loop/loop_core.hpp>
#include <rondo/loop/microtasks.hpp>
#include <vector>

namespace rondo {

template <std::movable T>
class Observable;

namespace detail {
struct ObserverState;

/// An observable's identity, and who observes it.
struct Subject {
  std::vector<std::weak_ptr<ObserverState>> observers;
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
    return is_for(observable) ? static_cast<const T*>(old_value_.get()) : nullptr;
  }

 private:
  std::shared_ptr<const detail::Subject> subject_;
  std::shared_ptr<const void> old_value_;
};

using MutationRecords = std::vector<MutationRecord>;

namespace detail {

struct ObserverState {
  std::function<void(MutationRecords)> callback;
  MutationRecords records;
  std::uint64_t serial = 0;
  Ref<Context> context;
  bool is_pending = false;
};

/// The observers of a loop that have records, which one microtask serves.
class PendingObservers {
 public:
  void add(const std::shared_ptr<ObserverState>& observer, const MutationRecord& record) {
    observer->records.push_back(record);
    if (observer->is_pending) return;
    if (pending_.empty()) queue_microtask([this] { notify(); });
    pending_.push_back(observer);
    observer->is_pending = true;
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

}  // namespace detail

/// A value whose changes `MutationObserver`s are told of. Thread safety: one loop only.
template <std::movable T>
class Observable {
 public:
  explicit Observable(T value = T()) : value_(std::move(value)) {}
  Observable(const Observable&) = delete;
  Observable& operator=(const Observable&) = delete;

  const T& get() const noexcept { return value_; }

  /// Replaces the value. Every call is a change, equal or not.
  void set(T value) {
    if (!subject_->observers.empty()) detail::current<detail::LoopCore>("changing an observed value");
    std::swap(value_, value);
    if (!subject_->observers.empty()) record(std::make_shared<const T>(std::move(value)));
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
    std::erase_if(subject_->observers, [](const auto& observer) { return observer.expired(); });
    if (subject_->observers.empty()) return;
    auto& pending =
        detail::current<detail::LoopCore>("changing an observed value").local<detail::PendingObservers>();
    const MutationRecord change(subject_, std::move(old_value));
    for (const auto& observer : subject_->observers) pending.add(observer.lock(), change);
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
    state_->serial = ++realm.births;
    state_->context = detail::Ref(realm.context);
  }
  MutationObserver(const MutationObserver&) = delete;
  MutationObserver& operator=(const MutationObserver&) = delete;
  ~MutationObserver() { disconnect(); }

  /// Observing the same value again has no effect.
  template <class T>
  void observe(Observable<T>& observable) {
    auto& observers = observable.subject_->observers;
    if (std::any_of(observers.begin(), observers.end(), [this](const auto& each) { return is_this(each); }))
      return;
    subjects_.push_back(observable.subject_);
    observers.push_back(state_);
  }

  /// Stops observing everything, and drops the records that have not been delivered.
  void disconnect() noexcept {
    for (const auto& weak : std::exchange(subjects_, {})) {
      if (const auto subject = weak.lock())
        std::erase_if(subject->observers, [this](const auto& each) { return is_this(each); });
    }
    state_->records.clear();
  }

  /// Takes the records that have not been delivered.
  MutationRecords take_records() noexcept { return std::exchange(state_->records, {}); }

 private:
  bool is_this(const std::weak_ptr<detail::ObserverState>& observer) const noexcept {
    return observer.lock() == state_;
  }

  std::shared_ptr<detail::ObserverState> state_ = std::make_shared<detail::ObserverState>();
  std::vector<std::weak_ptr<detail::Subject>> subjects_;
};

}  // namespace rondo
