#pragma once

#include <cstdint>

namespace rondo {

/// Which JavaScript event loop a rondo loop follows.
enum class Profile : std::uint8_t { node, node10, browser };

namespace detail {

/// Everything in which the profiles differ. The defaults are those of current Node.
struct Rules {
  /// There are next_tick and immediate queues, and a zero timeout is 1 ms.
  bool has_node_queues = true;
  /// Otherwise queues drain only after a whole timer list or batch of immediates.
  bool drains_after_each_callback = true;
  /// `await` wraps its operand in a new promise, and a generator waits a tick at its end.
  bool wraps_awaited_promises = false;
  /// A rejection is reported even if an earlier listener of its batch has handled it.
  bool reports_whole_batch = true;
  /// Otherwise the checkpoint reports them.
  bool reports_rejections_in_tasks = false;
  /// Timers join the task queue one by one when due, are clamped when nested, and keep their grid.
  bool timers_are_tasks = false;
  /// Otherwise an error that nobody handles is printed and the loop goes on.
  bool errors_are_fatal = true;
};

constexpr Rules rules_of(Profile profile, bool is_attached) noexcept {
  Rules rules;
  if (profile == Profile::node10) {
    rules = {.drains_after_each_callback = false, .wraps_awaited_promises = true, .reports_whole_batch = false};
  } else if (profile == Profile::browser) {
    rules = {.has_node_queues = false,
             .reports_whole_batch = false,
             .reports_rejections_in_tasks = true,
             .timers_are_tasks = true,
             .errors_are_fatal = false};
  }
  if (is_attached) rules.errors_are_fatal = false;  // there is no run() to throw from
  return rules;
}

}  // namespace detail
}  // namespace rondo
