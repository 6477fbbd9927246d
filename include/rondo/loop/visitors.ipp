#pragma once

// How code outside a loop's callbacks gets at the loop.

#include <rondo/loop/loop_core.hpp>

namespace rondo::detail {

RONDO_DECL void LoopCore::send(std::unique_ptr<Letter> letter) noexcept {
  const Pointer alive = shared_from_this();  // the letter may have the caller's
  if (!gate.send(std::move(letter))) return has_mail.set(true);
  const Scope scope(*this, std::adopt_lock);
}

RONDO_DECL void LoopCore::deliver_mail() noexcept {
  has_mail.set(false);
  gate.deliver_mail();
}

RONDO_DECL void LoopCore::tell(std::function<void()> look) {
  struct Request final : Letter {
    void deliver() noexcept override {
      try {
        look();
      } catch (...) {
        print({std::current_exception(), {}}, "a loop could not be looked at");
      }
    }

    std::function<void()> look;
  };
  if (gate.is_held_here()) {
    const Scope scope(*this);
    return look();
  }
  auto request = std::make_unique<Request>();
  request->look = std::move(look);
  send(std::move(request));
}

// A loop that waits for an answer goes on answering others, so two may ask each other at once.
RONDO_DECL bool LoopCore::ask(std::function<void()> look) {
  struct Answer {
    Pointer asker = current_scheduler ? of(*current_scheduler).shared_from_this() : nullptr;
    Gate no_loops_gate;
    Gate& gate = asker ? asker->gate : no_loops_gate;
    std::atomic<bool> is_given = false;
  };

  const auto answer = std::make_shared<Answer>();
  tell([answer, look = std::move(look)] {
    look();
    answer->is_given = true;
    answer->gate.ring();
  });
  return answer->gate.deliver_until([&] { return answer->is_given.load(); },
                                    std::chrono::steady_clock::now() + patience);
}

RONDO_DECL bool LoopCore::enter(void (*call)(Realm&, void*), void* data) noexcept {
  if (!gate.is_held_here()) {
    if (run_state != Run::none) return false;
    // A thread that has one loop never waits for another, whose holder may be waiting for that one.
    if (!gate.try_enter()) {
      if (current_scheduler) return false;
      gate.wait_to_enter();
    }
  }
  const Scope scope(*this, std::adopt_lock);
  call(*this, data);
  try {
    if (!is_retired()) wake();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next handler looks at the queues
  }
  return true;
}

RONDO_DECL void LoopCore::leave_with_duties() noexcept {
  const Pointer alive = shared_from_this();  // once this thread has left, another may destroy the loop
  do {
    ++scope_depth_;
    gate.deliver_mail();
    if (stage() != Stage::open) advance_teardown();
    --scope_depth_;
  } while (!gate.leave_unless_mail());
}

}  // namespace rondo::detail
