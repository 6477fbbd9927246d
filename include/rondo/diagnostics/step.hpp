#pragma once

#include <array>
#include <optional>
#include <rondo/jobs/observer.hpp>
#include <rondo/loop/clock.hpp>
#include <string>
#include <string_view>

namespace rondo::detail {

/// A microtask or next_tick callback belongs to the phase of the callback that it follows.
/// `current` is the phase in which watching began.
enum class Phase : std::uint8_t { current, script, timers, poll, immediates, close, task, render };

constexpr const char* name_of(Phase phase) noexcept {
  constexpr std::array names{"current", "script", "timers", "poll", "immediates", "close", "task", "render"};
  return names[static_cast<std::size_t>(phase)];
}

constexpr const char* name_of(Queue queue) noexcept {
  switch (queue) {
    case Queue::script:
      return "script";
    case Queue::io:
      return "io";
    case Queue::next_tick:
      return "next_tick";
    case Queue::microtask:
      return "microtask";
    case Queue::task:
      return "task";
    case Queue::immediate:
      return "immediate";
    case Queue::close:
      return "close";
    case Queue::timer:
      return "timer";
    case Queue::frame:
      break;
  }
  return "frame";
}

/// Whether the queue is one of the two that a checkpoint drains.
constexpr bool is_drained_by_checkpoint(Queue queue) noexcept {
  return queue == Queue::next_tick || queue == Queue::microtask;
}

/// What a callback is, and where it was scheduled. It owns nothing, so any thread may keep it.
struct Label {
  const char* kind = "";
  Where where;

  bool has_place() const noexcept { return where.line() != 0; }

  /// Such as "timeout at main.cpp:12".
  std::string text() const {
    if (!has_place()) return kind;
    const std::string_view path = where.file_name();
    return std::string(kind) + " at " + std::string(path.substr(path.rfind('/') + 1)) + ':' +
           std::to_string(where.line());
  }
};

/// One moment by the steady clock and by the loop's, which differ if that is simulated.
struct Instant {
  TimePoint real;
  TimePoint loop;
};

/// One callback, as it begins.
struct Step {
  Label label;
  Queue queue = Queue::script;
  Phase phase = Phase::current;
  bool starts_phase = false;
  /// It runs inside another callback.
  bool is_nested = false;
  Instant began;
  /// When an earlier callback queued it.
  std::optional<Instant> queued;
  /// A timer's deadline.
  std::optional<TimePoint> due;
};

}  // namespace rondo::detail
