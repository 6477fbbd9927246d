#pragma once

#include <memory>
#include <mutex>
#include <rondo/diagnostics/job_ledger.hpp>
#include <rondo/loop/event_loop.hpp>
#include <rondo/loop/loop_local.hpp>
#include <vector>

namespace rondo::detail {

class Probes;

/// Hears of each callback of one loop, from inside it and with its own mutex held. It must not schedule
/// anything.
class Probe {
 public:
  Probe() = default;
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  virtual ~Probe() = default;

  virtual void on_begin(const Step& step) = 0;
  /// `is_drained` says that no microtask or next_tick callback follows.
  virtual void on_end(const Step& step, Instant now, bool is_drained) = 0;
  virtual void on_attached(Instant /*now*/) {}
  /// It was removed, or the loop is being torn down. A callback may be in progress.
  virtual void on_detached(Instant /*now*/) noexcept {}
  /// Whether it has no more use for the loop.
  virtual bool is_finished() const noexcept { return false; }

  /// Null once it is detached.
  Probes* home() const noexcept { return home_; }

  /// Lets other threads read it and dismiss it, without waiting for the loop.
  std::mutex mutex;
  /// From then on it hears nothing.
  bool is_dismissed = false;

 private:
  friend Probes;
  Probes* home_ = nullptr;
  std::size_t open_steps_ = 0;  // it hears no end of a callback that began before it came
};

/// A loop's one observer, which turns the bare events into steps for any number of probes.
/// The loop owns it until teardown, so probes may come and go in the middle of a callback.
class Probes final : public Observer {
 public:
  Probes() noexcept : loop(Phases::of(*current_scheduler)), ledger(loop) {}
  ~Probes() override {
    while (!probes_.empty()) remove(*probes_.back());
  }

  Phases& loop;
  JobLedger ledger;

  /// Has `action` called by whoever has the loop, unless that is closed by then. Any thread may call it.
  static inline void tell(LoopCore& core, std::function<void(Probes&)> action);

  void attach(std::shared_ptr<Probe> probe) {
    const std::lock_guard lock(probe->mutex);
    if (probe->is_dismissed) return;
    probes_.push_back(probe);
    probe->home_ = this;
    probe->on_attached(now());
    loop.set_observer(this);
  }

  void remove(Probe& probe) noexcept {
    {
      const std::lock_guard lock(probe.mutex);
      if (!probe.is_dismissed) probe.on_detached(now());
      probe.home_ = nullptr;
    }
    std::erase_if(probes_, [&](const auto& each) { return each.get() == &probe; });
    if (probes_.empty()) loop.set_observer(nullptr);
  }

  Instant now() const noexcept {
    const TimePoint real = std::chrono::steady_clock::now();
    return {real, loop.clock.is_simulated() ? loop.clock.now() : real};
  }

  void on_created(const Job& job, Where where) noexcept override {
    record(job, [&](JobLedger::Entry& entry) {
      entry.where = where;
      entry.queued.reset();
    });
  }

  void on_queued(const Job& job, Queue /*queue*/) noexcept override {
    record(job, [&](JobLedger::Entry& entry) {
      entry.queued_after = steps_;
      if (depth_ != 0) entry.queued = now();
    });
  }

  void on_begin(const Job* job, Queue queue) noexcept override {
    if (++depth_ > open_.size()) return;
    Step& step = open_[depth_ - 1] = describe(job, queue);
    tell_each([&](Probe& probe) {
      ++probe.open_steps_;
      probe.on_begin(step);
    });
  }

  void on_end() noexcept override {
    if (--depth_ >= open_.size()) return;
    const Instant ended = now();
    is_drained_ = depth_ == 0 && loop.ticks.empty() && loop.microtasks.empty();
    tell_each([&](Probe& probe) {
      if (probe.open_steps_ == 0) return;
      --probe.open_steps_;
      probe.on_end(open_[depth_], ended, is_drained_);
    });
  }

 private:
  template <class Change>
  void record(const Job& job, Change change) noexcept {
    try {
      change(ledger.entry_for(job));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the job is shown without its place
    }
  }

  template <class Tell>
  static bool stays_after(Tell& tell, Probe& probe) {
    const std::lock_guard lock(probe.mutex);
    if (probe.is_dismissed) return false;
    tell(probe);
    return !probe.is_finished();
  }

  // A probe's failure must not become the program's.
  template <class Tell>
  void tell_each(Tell tell) noexcept {
    for (std::size_t i = 0; i < probes_.size();) {
      try {
        if (stays_after(tell, *probes_[i])) {
          ++i;
        } else {
          remove(*probes_[i]);
        }
      } catch (const std::exception& error) {
        std::fprintf(stderr, "rondo: a diagnostic failed and was switched off: %s\n", error.what());
        remove(*probes_[i]);
      }
    }
  }

  Step describe(const Job* job, Queue queue) noexcept {
    Step step;
    step.label = ledger.label_of(job, queue);
    step.queue = queue;
    step.is_nested = depth_ > 1;
    std::uint64_t queued_after = 0;
    if (job) {
      record(*job, [&](JobLedger::Entry& entry) {
        step.queued = std::exchange(entry.queued, std::nullopt);
        queued_after = entry.queued_after;
      });
      if (const TimerJob* timer = JobLedger::as_timer(*job, queue)) step.due = timer->deadline();
    }
    step.began = now();
    ++steps_;
    step.starts_phase = !step.is_nested && !continues_phase(step, queued_after);
    if (step.starts_phase) {
      phase_ = phase_of(queue);
      phase_began_ = step.began.loop;
      first_step_of_phase_ = steps_;
    }
    step.phase = phase_;
    return step;
  }

  // A phase runs only what was ready when it began. Knowing that saves the loop from announcing its phases.
  bool continues_phase(const Step& step, std::uint64_t queued_after) const noexcept {
    if (is_drained_by_checkpoint(step.queue)) return !is_drained_;
    if (phase_of(step.queue) != phase_ || phase_ == Phase::script || phase_ == Phase::poll) return false;
    return queued_after < first_step_of_phase_ && (!step.due || *step.due <= phase_began_);
  }

  Phase phase_of(Queue queue) const noexcept {
    if (queue == Queue::script) return Phase::script;
    if (queue == Queue::io) return Phase::poll;
    if (queue == Queue::timer) return Phase::timers;
    if (queue == Queue::immediate) return Phase::immediates;
    if (queue == Queue::close) return Phase::close;
    if (queue == Queue::task) return Phase::task;
    return queue == Queue::frame ? Phase::render : phase_;
  }

  std::vector<std::shared_ptr<Probe>> probes_;
  std::array<Step, 4> open_;  // the loop nests callbacks two deep at most
  std::size_t depth_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t first_step_of_phase_ = 0;
  TimePoint phase_began_;
  Phase phase_ = Phase::current;
  bool is_drained_ = true;
};

RONDO_VISIBLE inline constinit LoopLocal<Probes> loop_probes;

inline void Probes::tell(LoopCore& core, std::function<void(Probes&)> action) {
  if (core.is_retired()) misuse("a loop that has been torn down cannot be watched");
  core.tell([&core, action = std::move(action)] {
    if (!core.is_closed()) action(*loop_probes);
  });
}

/// Keeps a probe attached for as long as it exists. It and the loop may be destroyed in either order.
template <std::derived_from<Probe> P>
class AttachedProbe {
 public:
  template <class... Args>
  explicit AttachedProbe(const EventLoop& loop, Args&&... args)
      : core_(loop.executor().core().shared_from_this()),
        probe_(std::make_shared<P>(std::forward<Args>(args)...)) {
    Probes::tell(*core_, [probe = probe_](Probes& probes) { probes.attach(probe); });
  }
  AttachedProbe(const AttachedProbe&) = delete;
  AttachedProbe& operator=(const AttachedProbe&) = delete;

  // From elsewhere than the loop, the next callback removes it.
  ~AttachedProbe() {
    if (current_scheduler == core_.get() && probe_->home()) probe_->home()->remove(*probe_);
    const std::lock_guard lock(probe_->mutex);
    if (probe_->home()) probe_->on_detached({std::chrono::steady_clock::now(), {}});
    probe_->is_dismissed = true;
  }

  /// Has `look(probe)` called with the loop held. False if the loop was too busy to answer.
  template <class Look>
  bool ask(Look look) const {
    return core_->ask([probe = probe_, look] {
      const std::lock_guard lock(probe->mutex);
      look(*probe);
    });
  }

  P& get() const noexcept { return *probe_; }

 private:
  LoopCore::Pointer core_;
  std::shared_ptr<P> probe_;
};

}  // namespace rondo::detail
