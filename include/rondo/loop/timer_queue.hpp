#pragma once

#include <cstdint>
#include <rondo/jobs/job.hpp>
#include <rondo/loop/clock.hpp>
#include <rondo/support/block_pool.hpp>
#include <unordered_map>
#include <vector>

namespace rondo::detail {

/// A job that waits for its time, or as an immediate for its turn. `Timers` schedules it.
class TimerJob : public Job {
 public:
  enum class Place : std::uint8_t { none, timer_list, queue };

  TimerJob(Context* inherited, Delay delay, bool repeats) noexcept
      : Job(inherited), milliseconds(delay.duration().count() & milliseconds_mask), is_interval(repeats) {}

  /// The loop holds a count while the job is in a list or queue, and while it runs.
  virtual void retain() noexcept = 0;
  virtual void release() noexcept = 0;
  virtual void fire() = 0;

  std::chrono::milliseconds duration() const noexcept { return std::chrono::milliseconds(milliseconds); }
  TimePoint deadline() const noexcept { return later_by(start, duration()); }

  static constexpr std::int64_t milliseconds_mask = (std::int64_t{1} << 42) - 1;

  TimePoint start;
  std::uint64_t milliseconds : 42;
  bool is_interval : 1;
  bool is_referenced : 1 = true;
  bool is_running : 1 = false;
  bool is_cleared : 1 = false;
  bool is_immediate : 1 = false;
  Place place = Place::none;
  std::uint8_t nesting_level = 0;

 protected:
  ~TimerJob() = default;
};

/// The timers of one duration, oldest first.
struct TimerList {
  List<TimerJob> timers;  // first, so that a list's last timer leads to it
  TimePoint expiry;
  std::uint64_t serial = 0;
  std::uint64_t key = 0;
  std::size_t position = 0;

  bool precedes(const TimerList& other) const noexcept {
    return expiry != other.expiry ? expiry < other.expiry : serial < other.serial;
  }
};

/// Node's timer structure: a list for each duration, in a heap ordered by expiry and then serial number.
/// Setting and clearing take constant time unless they make or remove a list.
class TimerQueue {
 public:
  /// Without sharing, each timer has a list of its own, which orders timers by deadline and then creation.
  TimerQueue(BlockPool& pool, bool shares_lists) noexcept : pool_(pool), shares_lists_(shares_lists) {}

  bool empty() const noexcept { return heap_.empty(); }
  TimerList& first() const noexcept { return *heap_.front(); }
  TimerList& last() const noexcept { return *heap_.back(); }

  /// A binary heap: each list precedes the two below it.
  const std::vector<TimerList*>& lists() const noexcept { return heap_; }

  /// The list that `timer` belongs in, made if need be. Only this can fail, and then nothing has changed.
  RONDO_HOT TimerList& list_for(const TimerJob& timer, TimePoint start) {
    TimerList* list = find(timer.milliseconds);
    return list ? *list : make_list(timer.milliseconds, later_by(start, timer.duration()));
  }

  RONDO_HOT TimerList* find(std::uint64_t milliseconds) noexcept {
    TimerList*& cached = recent_[slot_of(milliseconds)];
    if (cached && cached->key == milliseconds) return cached;
    const auto found = by_duration_.find(milliseconds);
    return found == by_duration_.end() ? nullptr : cached = found->second;
  }

  /// Takes `timer` out of its list, and removes the list if that leaves it empty.
  RONDO_HOT void remove(TimerJob& timer) noexcept {
    List<TimerJob>* const emptied = List<TimerJob>::sole_holder(timer);
    timer.unlink();
    if (emptied) erase(*reinterpret_cast<TimerList*>(emptied));
  }

  /// The list's first timer is not yet due: the list takes its expiry, and loses every tie.
  void postpone(TimerList& list) noexcept {
    list.expiry = list.timers.front().deadline();
    list.serial = ++serials_;
    settle(list, list.position);
  }

  BOOST_NOINLINE void erase(TimerList& list) noexcept {
    if (running == &list) running = nullptr;
    if (TimerList*& cached = recent_[slot_of(list.key)]; cached == &list) cached = nullptr;
    if (shares_lists_) by_duration_.erase(list.key);
    TimerList& moved = last();
    heap_.pop_back();
    if (&moved != &list) settle(moved, list.position);
    BlockPool::destroy(&list);
    if (heap_.empty() && heap_.capacity() > burst) {
      decltype(heap_)().swap(heap_);
      decltype(by_duration_)().swap(by_duration_);
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const TimerList* list : heap_) list->timers.for_each(visit);
  }

  /// The list that the timers phase is in. A callback that removes it makes this null.
  TimerList* running = nullptr;

 private:
  static constexpr std::size_t burst = 4096;
  static constexpr int cache_bits = 8;

  // Fibonacci hashing, since durations tend to be round numbers.
  static std::size_t slot_of(std::uint64_t key) noexcept {
    return key * 0x9e3779b97f4a7c15 >> (64 - cache_bits);
  }

  BOOST_NOINLINE TimerList& make_list(std::uint64_t key, TimePoint expiry) {
    auto* list = pool_.create<TimerList>();
    const std::size_t position = heap_.size();
    try {
      heap_.push_back(list);
      if (shares_lists_) recent_[slot_of(key)] = by_duration_[key] = list;
    } catch (...) {
      heap_.resize(position);
      BlockPool::destroy(list);
      throw;
    }
    list->expiry = expiry;
    list->serial = ++serials_;
    list->key = key;
    settle(*list, position);
    return *list;
  }

  // Finds the place of `list`, starting from the hole at `position`.
  void settle(TimerList& list, std::size_t position) noexcept {
    const auto fill_from = [&](std::size_t other) {
      (heap_[position] = heap_[other])->position = position;
      position = other;
    };
    while (position > 0 && list.precedes(*heap_[(position - 1) / 2])) fill_from((position - 1) / 2);
    for (std::size_t child = 0; (child = (2 * position) + 1) < heap_.size(); fill_from(child)) {
      if (child + 1 < heap_.size() && heap_[child + 1]->precedes(*heap_[child])) ++child;
      if (!heap_[child]->precedes(list)) break;
    }
    (heap_[position] = &list)->position = position;
  }

  BlockPool& pool_;
  std::vector<TimerList*> heap_;
  std::unordered_map<std::uint64_t, TimerList*> by_duration_;
  std::array<TimerList*, 1 << cache_bits> recent_{};
  std::uint64_t serials_ = 0;
  bool shares_lists_;
};

}  // namespace rondo::detail
