#pragma once

#include <rondo/diagnostics/queues.hpp>
#include <rondo/diagnostics/step.hpp>
#include <rondo/loop/timers.hpp>
#include <typeinfo>
#include <unordered_map>

namespace rondo::detail {

/// What is known about a loop's jobs. It is kept here so that jobs need no room for it.
///
/// Nothing says when a job is destroyed, so an entry can outlive its job, and the address be reused. A type
/// of job either always announces its place or never does; an entry of the same type is therefore right.
class JobLedger {
 public:
  struct Entry {
    const std::type_info* type = nullptr;
    Where where;
    std::optional<Instant> queued;
    /// How many callbacks had begun when it was queued.
    std::uint64_t queued_after = 0;
    bool is_in_use = true;
  };

  explicit JobLedger(const Phases& loop) noexcept : loop_(loop) {}

  Entry& entry_for(const Job& job) {
    if (entries_.size() >= sweep_at_) sweep();
    Entry& entry = entries_[&job];
    if (entry.type != &typeid(job)) {
      entry = Entry();
      entry.type = &typeid(job);
    }
    entry.is_in_use = true;
    return entry;
  }

  /// `job` is null for a callback that waited in no queue.
  Label label_of(const Job* job, Queue queue) const noexcept {
    if (!job)
      return {queue == Queue::script ? "script" : queue == Queue::io ? "Asio handler" : "render hook", {}};
    const auto found = entries_.find(job);
    const Where where =
        found != entries_.end() && found->second.type == &typeid(*job) ? found->second.where : Where();
    if (Waiter* waiter = const_cast<Job*>(job)->as_waiter()) {
      if (const Where* await = waiter->suspension_point()) return {"co_await", *await};
      if (!waiter->product()) return {"bookkeeping", {}};
      return {where.line() != 0 ? "promise handler" : "promise step", where};
    }
    if (const TimerJob* timer = as_timer(*job, queue)) {
      return {timer->is_interval                       ? "interval"
              : dynamic_cast<const DelayState*>(timer) ? "delay"
                                                       : "timeout",
              where};
    }
    return {queue == Queue::immediate ? "immediate" : "callback", where};
  }

  /// In the browser profile, a timer that is due waits among the tasks.
  static const TimerJob* as_timer(const Job& job, Queue queue) noexcept {
    return queue == Queue::timer || queue == Queue::task ? dynamic_cast<const TimerJob*>(&job) : nullptr;
  }

 private:
  static constexpr std::size_t least_room = 4096;

  // Forgets the jobs that wait nowhere and have not been heard of since the last sweep.
  void sweep() {
    std::size_t waiting = 0;
    const auto keep = [&](const Job& job) {
      if (const auto found = entries_.find(&job); found != entries_.end()) found->second.is_in_use = true;
      ++waiting;
      return true;
    };
    loop_.for_each_waiter(keep);
    for (const Queue queue : listed_queues) visit_queue(loop_, queue, keep);
    std::erase_if(entries_, [](const auto& each) { return !each.second.is_in_use; });
    for (auto& [job, entry] : entries_) entry.is_in_use = false;
    sweep_at_ = entries_.size() + std::max(waiting, least_room);
  }

  const Phases& loop_;
  std::unordered_map<const Job*, Entry> entries_;
  std::size_t sweep_at_ = least_room;
};

}  // namespace rondo::detail
