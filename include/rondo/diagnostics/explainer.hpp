#pragma once

#include <algorithm>
#include <map>
#include <ostream>
#include <rondo/diagnostics/probe.hpp>

namespace rondo {
namespace detail {

class ExplainProbe final : public Probe {
 public:
  explicit ExplainProbe(std::ostream& out) noexcept : out_(out) {}

  void on_begin(const Step& step) override {
    std::string line = '[' + std::to_string(++steps_) + "] " + name_of(step.phase) + " phase";
    if (step.queue != Queue::script && step.queue != Queue::io) {
      line += std::string(", ") + name_of(step.queue) + " queue";
    }
    out_ << line + ": " + step.label.text() + '\n' << std::flush;
  }

  void on_end(const Step& /*step*/, Instant now, bool /*is_drained*/) override {
    std::string text;
    for (const Queue queue : listed_queues) {
      const std::string jobs = queue == Queue::timer ? list_timers(now.loop) : list(queue);
      if (!jobs.empty()) text += std::string("    | ") + name_of(queue) + ": " + jobs + '\n';
    }
    out_ << (text.empty() ? "    | all queues are empty\n" : text) << std::flush;
  }

 private:
  // Only the front of each queue is read, so that a step costs the same however much is waiting.
  static constexpr std::size_t most_listed = 6;

  static bool add(std::string& text, std::size_t position, const std::string& item) {
    text += (position == 0 ? "" : ", ") + (position < most_listed ? item : "and more");
    return position < most_listed;
  }

  std::string list(Queue queue) const {
    std::string text;
    std::size_t position = 0;
    visit_queue(home()->loop, queue, [&](const Job& job) {
      return add(text, position++, home()->ledger.label_of(&job, queue).text());
    });
    return text;
  }

  std::string list_timers(TimePoint now) const {
    std::string text;
    std::size_t position = 0;
    for (const auto& [deadline, timer] : earliest_timers()) {
      const auto left = std::chrono::round<std::chrono::milliseconds>(deadline - now).count();
      const std::string when =
          deadline <= now ? " (due)" : " (in " + std::to_string(std::max<std::int64_t>(left, 1)) + " ms)";
      if (!add(text, position++, home()->ledger.label_of(timer, Queue::timer).text() + when)) break;
    }
    return text;
  }

  std::multimap<TimePoint, const TimerJob*> earliest_timers() const {
    // The first n lists of a heap lie in its top n levels.
    const auto& heap = home()->loop.timers.lists();
    const auto top = std::min(std::ssize(heap), std::ptrdiff_t{2} << most_listed);
    std::vector<const TimerList*> lists(heap.begin(), heap.begin() + top);
    std::sort(lists.begin(), lists.end(), [](const auto* a, const auto* b) { return a->precedes(*b); });
    std::multimap<TimePoint, const TimerJob*> timers;
    for (const TimerList* list : lists) {
      const TimerJob* timer = list->timers.empty() ? nullptr : &list->timers.front();
      for (std::size_t i = 0; timer && i <= most_listed; ++i, timer = list->timers.after(*timer)) {
        timers.emplace(timer->deadline(), timer);
      }
    }
    return timers;
  }

  std::ostream& out_;
  std::uint64_t steps_ = 0;
};

}  // namespace detail

/// While it exists, writes a line before each callback of a loop, with its phase, its queue and where it was
/// scheduled; and after it, what waits in each queue.
///
/// It and the loop may be destroyed in either order. Thread safety: any thread may make or destroy it.
class Explainer {
 public:
  /// `out` must outlive the Explainer or the loop, and is written to from the loop's thread.
  Explainer(const EventLoop& loop, std::ostream& out) : probe_(loop, out) {}

 private:
  detail::AttachedProbe<detail::ExplainProbe> probe_;
};

}  // namespace rondo
