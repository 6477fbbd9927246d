#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <rondo/loop/timer_queue.hpp>
#include <rondo/promise/realm.hpp>

namespace rondo::detail {

/// The loop's phases other than poll, and the queues that they run. It knows nothing of Asio: `LoopCore`
/// asks it after each handler whether a turn is needed, and when.
class Phases : public Realm {
 public:
  LoopClock clock;
  TimerQueue timers{pool, !rules.timers_are_tasks};
  List<Job> tasks;
  List<Job> immediates;
  List<Job> close_callbacks;

  static Phases& of(Scheduler& scheduler) noexcept { return static_cast<Phases&>(scheduler); }

  void queue_macrotask(Job& job) noexcept final { enqueue(tasks, job, Queue::task); }

  /// Has the task that is running run once more, as the next task.
  void repeat_task(Job& job) noexcept { batch_.push_front(job); }

  /// Queues `job` for the close phase, which follows the immediates.
  void queue_close_callback(Job& job) noexcept { enqueue(close_callbacks, job, Queue::close); }

  /// Asks for `job` to be run at the first rendering opportunity from `due` on. Null withdraws the request.
  void request_frame(Job* job, TimePoint due = {}) noexcept {
    frame_ = job;
    frame_due_ = due;
  }

  /// Queues a callback that runs once and can be cleared: an immediate, or a frame callback.
  void start_immediate(TimerJob& job, List<Job>& queue, Queue name) noexcept {
    job.is_immediate = true;
    job.retain();
    enqueue_timer(queue, job, name);
  }

  /// Starts a new timer. If that throws, nothing has changed.
  RONDO_HOT void start_timer(TimerJob& timer) {
    if (rules.timers_are_tasks) {
      nest(timer, nesting_level_);
    } else if (timer.milliseconds <= 1) {
      timer.milliseconds = 1;
    }
    restart_timer(timer);
  }

  /// Starts `timer` from the present time, whether it is waiting, running or has fired.
  RONDO_HOT void restart_timer(TimerJob& timer) {
    const bool is_shortest = timer.milliseconds == 1;
    schedule(timer, clock.timer_start());
    if (is_shortest) last_shortest_deadline_ = timer.deadline();
  }

  /// Withdraws `timer` for good. The caller holds a count of it.
  RONDO_HOT void clear_timer(TimerJob& timer) noexcept {
    if (is_closed()) return;  // teardown has it already
    timer.is_cleared = true;
    if (timer.place != TimerJob::Place::none) {
      withdraw(timer);
      timer.release();
    } else if (timer.is_linked()) {
      timer.unlink();  // from the fired timers
    } else if (TimerList* list = timer.is_running ? timers.find(timer.milliseconds) : nullptr) {
      if (list->timers.empty()) timers.erase(*list);
    }
  }

  /// A timeout that has fired keeps its callback for `refresh`, and that callback may own the timer's
  /// handle. Listing the timer, without a count, lets teardown break such a cycle.
  void keep_fired(TimerJob& timer) noexcept { fired_.push_back(timer); }

  void set_referenced(TimerJob& timer, bool is_referenced) noexcept {
    if (timer.place == TimerJob::Place::timer_list) {
      referenced_timers_ +=
          static_cast<std::size_t>(is_referenced) - static_cast<std::size_t>(timer.is_referenced);
    }
    timer.is_referenced = is_referenced;
  }

  /// What a timer does when a phase runs it: its callback, and an interval's next start. The caller has taken
  /// over the loop's count of it.
  RONDO_HOT void run_timer(TimerJob& timer) {
    timer.is_running = true;
    if (timer.place == TimerJob::Place::queue) timer.place = TimerJob::Place::none;
    const ScopeExit done([&] { timer.is_running = false; });
    if (rules.timers_are_tasks) nesting_level_ = timer.nesting_level;
    if (!timer.is_interval) return timer.fire();
    rules.timers_are_tasks ? run_interval_on_its_grid(timer) : run_interval_from_its_start(timer);
  }

  bool has_queued_callbacks() const noexcept {
    return !immediates.empty() || !tasks.empty() || !close_callbacks.empty() || !batch_.empty();
  }

  /// The callbacks that the phase in progress has taken from the queue `name`, and has yet to run.
  const List<Job>* batch_of(Queue name) const noexcept {
    return name == interrupted_queue_ ? &batch_ : nullptr;
  }

  /// Whether the loop must go on for the sake of its own queues. Asio counts outstanding I/O itself.
  bool is_alive() const noexcept { return has_queued_callbacks() || referenced_timers_ != 0 || frame_; }

  /// When a timer or a frame next needs a turn.
  std::optional<TimePoint> next_deadline() const noexcept {
    if (timers.empty()) return frame_ ? std::optional(frame_due_) : std::nullopt;
    return frame_ ? std::min(frame_due_, timers.first().expiry) : timers.first().expiry;
  }

  /// Makes the phases return after the callback in progress, with their queues whole. Any thread may set it.
  std::atomic<bool> is_stopping = false;

 protected:
  Phases(Rules profile_rules, ClockMode clock_mode) noexcept : Realm(profile_rules), clock(clock_mode) {}
  ~Phases() = default;

  /// Another thread wants to look at the loop, and should not have to wait for the end of a long turn.
  Polled<bool> has_mail;
  virtual void deliver_mail() noexcept = 0;

  RONDO_HOT void look_for_mail() noexcept {
    if (has_mail.poll()) [[unlikely]]
      deliver_mail();
  }

  template <class Script>
  void run_script(Script&& script) {
    last_shortest_deadline_ = {};
    run_callback(nullptr, Queue::script, std::forward<Script>(script));
    const TimePoint zero_timeouts_due = last_shortest_deadline_;
    checkpoint();
    if (rules.timers_are_tasks || !is_alive() || should_stop()) return;
    clock.pass_until(zero_timeouts_due);  // so they precede the script's immediates on every run
    run_due_timers();
  }

  RONDO_HOT void run_tasks() {
    run_batch(batch_, interrupted_queue_);
    if (rules.timers_are_tasks) queue_due_timers();
    run_batch(tasks, Queue::task);
  }

  void run_turn() {
    run_tasks();
    run_batch(immediates, Queue::immediate);
    run_batch(close_callbacks, Queue::close);
    if (!rules.timers_are_tasks) run_due_timers();
    render_if_due();
  }

  /// Teardown: moves every job to the microtask queue, from which it will be discarded.
  void gather_jobs() noexcept {
    gather_ticks_and_waiters();
    for (List<Job>* queue : {&batch_, &tasks, &immediates, &close_callbacks}) {
      while (Job* job = queue->pop_front()) microtasks.push_back(*job);
    }
    while (TimerJob* timer = fired_.pop_front()) microtasks.push_back(*Ref(timer).leak());
    while (!timers.empty()) {
      while (Job* job = timers.last().timers.pop_front()) microtasks.push_back(*job);
      timers.erase(timers.last());
    }
    referenced_timers_ = 0;
    if (frame_) microtasks.push_back(*std::exchange(frame_, nullptr));
  }

 private:
  static constexpr std::uint8_t deepest_unclamped_level = 6;
  static constexpr std::uint8_t clamped_milliseconds = 4;

  bool should_stop() const noexcept { return is_stopping.load(std::memory_order_relaxed); }

  void enqueue(List<Job>& queue, Job& job, Queue name) noexcept {
    queue.push_back(job);
    note_queued(job, name);
  }

  void enqueue_timer(List<Job>& queue, TimerJob& timer, Queue name) noexcept {
    timer.place = TimerJob::Place::queue;
    enqueue(queue, timer, name);
  }

  static void nest(TimerJob& timer, std::uint8_t outer_level) noexcept {
    timer.nesting_level = std::min(outer_level, deepest_unclamped_level) + 1;
    if (timer.nesting_level > deepest_unclamped_level && timer.milliseconds < clamped_milliseconds) {
      timer.milliseconds = clamped_milliseconds;
    }
  }

  RONDO_HOT void schedule(TimerJob& timer, TimePoint start) {
    if (is_closed()) return;
    TimerList* const list = timer.milliseconds == 0 ? nullptr : &timers.list_for(timer, start);
    if (timer.place == TimerJob::Place::none) {
      if (timer.is_linked()) timer.unlink();  // from the fired timers
      timer.retain();
    } else {
      withdraw(timer, list);
    }
    timer.start = start;
    if (!list) return enqueue_timer(tasks, timer, Queue::timer);
    list->timers.push_back(timer);
    timer.place = TimerJob::Place::timer_list;
    referenced_timers_ += timer.is_referenced ? 1 : 0;
    note_queued(timer, Queue::timer);
  }

  // A timer that is about to rejoin its own list leaves that list in place, even empty.
  RONDO_HOT void withdraw(TimerJob& timer, const TimerList* rejoining = nullptr) noexcept {
    const bool is_listed = timer.place == TimerJob::Place::timer_list;
    timer.place = TimerJob::Place::none;
    if (is_listed) referenced_timers_ -= timer.is_referenced ? 1 : 0;
    is_listed && !(rejoining && !rules.timers_are_tasks) ? timers.remove(timer) : timer.unlink();
  }

  BOOST_NOINLINE void run_interval_from_its_start(TimerJob& timer) {
    const TimePoint start = clock.timer_start();
    std::exception_ptr error;
    try {
      timer.fire();
    } catch (...) {
      error = std::current_exception();
    }
    if (!timer.is_cleared) schedule(timer, start);
    if (error) std::rethrow_exception(error);
  }

  BOOST_NOINLINE void run_interval_on_its_grid(TimerJob& timer) {
    const TimePoint now = clock.now();
    const auto period = timer.duration();
    nest(timer, timer.nesting_level);
    const bool keeps_grid = period == timer.duration() && period.count() != 0;
    schedule(timer, keeps_grid ? now - (now - timer.start) % period : now);
    timer.fire();
  }

  // Callbacks that join `queue` meanwhile wait for the next turn, so that I/O is never starved.
  RONDO_HOT void run_batch(List<Job>& queue, Queue name) {
    if (!queue.empty() && !should_stop()) run_nonempty_batch(queue, name);
  }

  void run_nonempty_batch(List<Job>& queue, Queue name) {
    if (&queue != &batch_) batch_.append(queue);
    interrupted_queue_ = name;
    while (!batch_.empty() && !should_stop()) {
      run_job(*batch_.pop_front(), name);
      look_for_mail();
      if (rules.drains_after_each_callback || name != Queue::immediate || batch_.empty()) checkpoint();
      if (!rules.timers_are_tasks) continue;
      nesting_level_ = 0;
      render_if_due();
      queue_due_timers();
    }
  }

  void queue_due_timers() {
    if (timers.empty()) return;
    for (const TimePoint now = clock.now(); !timers.empty() && timers.first().expiry <= now;) {
      TimerJob& timer = timers.first().timers.front();
      withdraw(timer);
      enqueue_timer(tasks, timer, Queue::timer);
    }
  }

  void render_if_due() {
    if (!frame_ || should_stop() || clock.now() < frame_due_) return;
    std::exchange(frame_, nullptr)->run(*this);
  }

  void run_due_timers() {
    if (timers.empty()) return;
    const TimePoint now = clock.now();
    while (!timers.empty() && timers.first().expiry <= now && !should_stop()) {
      timers.running = &timers.first();
      run_list(now);
    }
  }

  void run_list(TimePoint now) {
    while (is_running_list_due(now) && !should_stop()) {
      TimerJob& timer = timers.running->timers.front();
      withdraw(timer, timers.running);
      run_job(timer, Queue::timer);
      look_for_mail();
      if (!is_running_list_due(now) || rules.drains_after_each_callback) checkpoint();
    }
  }

  // A list that has no more due timers is finished here: removed if it is empty, and otherwise postponed.
  RONDO_HOT bool is_running_list_due(TimePoint now) noexcept {
    TimerList* const list = timers.running;
    if (!list) return false;
    if (!list->timers.empty() && list->timers.front().deadline() <= now) {
      __builtin_prefetch(list->timers.front().next);
      return true;
    }
    timers.running = nullptr;
    list->timers.empty() ? timers.erase(*list) : timers.postpone(*list);
    return false;
  }

  List<TimerJob> fired_;
  List<Job> batch_;
  Queue interrupted_queue_ = Queue::task;
  std::size_t referenced_timers_ = 0;
  TimePoint last_shortest_deadline_;
  std::uint8_t nesting_level_ = 0;
  Job* frame_ = nullptr;
  TimePoint frame_due_;
};

}  // namespace rondo::detail
