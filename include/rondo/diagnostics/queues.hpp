#pragma once

#include <rondo/loop/phases.hpp>

namespace rondo::detail {

/// Visits the jobs that wait in one queue, until `visit` returns false. All but the timers come in order.
template <class Visit>
void visit_queue(const Phases& loop, Queue queue, Visit visit) {
  const auto visit_list = [&](const auto* list) {
    if (!list || list->empty()) return true;
    for (const auto* job = &list->front(); job; job = list->after(*job)) {
      if (!visit(static_cast<const Job&>(*job))) return false;
    }
    return true;
  };
  if (queue == Queue::next_tick || queue == Queue::microtask) {
    const JobQueue& jobs = queue == Queue::next_tick ? loop.ticks : loop.microtasks;
    for (const Job* job = jobs.first(); job && visit(*job);) job = jobs.after(*job);
  } else if (queue == Queue::timer) {
    for (const TimerList* list : loop.timers.lists()) {
      if (!visit_list(&list->timers)) return;
    }
  } else if (visit_list(loop.batch_of(queue))) {
    if (queue == Queue::task) visit_list(&loop.tasks);
    if (queue == Queue::immediate) visit_list(&loop.immediates);
    if (queue == Queue::close) visit_list(&loop.close_callbacks);
  }
}

/// The queues that `visit_queue` can read.
inline constexpr std::array listed_queues{Queue::next_tick, Queue::microtask, Queue::timer,
                                          Queue::immediate, Queue::task,      Queue::close};

}  // namespace rondo::detail
