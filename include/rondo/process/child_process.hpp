#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/io/pollable.hpp>
#include <rondo/process/process_group.hpp>
#include <rondo/stream/stream.hpp>

namespace rondo::detail {

/// A child that leads a process group: how it exits, and how it and its group are stopped.
class ChildProcess final : public Counted, public Pollable {
 public:
  const pid_t pid;
  const std::string program;
  /// Its output and error output. During a stop they are read ahead, so that it can say its last words.
  std::array<Stream, 2> outputs;
  /// The signal that ended it, or 0.
  int end_signal = 0;

  /// If this throws, the child has been killed and reaped.
  static Ref<ChildProcess> adopt(pid_t pid, const std::string& program, Delay grace) {
    try {
      Descriptor handle(checked_call(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)),
                                     [&] { return "cannot wait for " + program; }));
      return Ref(new ChildProcess(std::move(handle), pid, program, grace));
    } catch (...) {
      ::kill(-pid, SIGKILL);
      ::waitpid(pid, nullptr, 0);
      throw;
    }
  }

  LoopCore& loop() const noexcept { return executor.core(); }

  /// Gives the exit code. An abort withdraws only this wait.
  Task<int> exited() {
    Task<int> wait = exits_.wait();
    if (is_reaped_) {
      announce_exit();
    } else {
      watch();
    }
    return wait;
  }

  /// False if it and its group have gone.
  bool signal(int number) {
    reap(WNOHANG);
    if (!group_.exists()) return false;
    if (group_.signal(number)) return true;
    if (errno == ESRCH) return false;
    throw system_failure(errno, "cannot send signal " + std::to_string(number) + " to " + program);
  }

  /// What is left of its group is nobody's concern any more.
  void leave_alone() noexcept { is_left_alone_ = true; }

  /// Sends the group SIGTERM, and SIGKILL after the grace. It goes on by itself, and keeps the loop running.
  void stop() noexcept {
    if (is_left_alone_ || parent_ != ::getpid() || std::exchange(is_stopping_, true)) return;
    if (reap(WNOHANG) && !group_.exists()) return finish();
    group_.signal(SIGTERM);
    group_.signal(SIGCONT);  // or one that is stopped would not hear it
    real_deadline_ = later_by(std::chrono::steady_clock::now(), grace_.duration());
    self_ = Ref(this);
    if (loop().is_closed()) return;
    try {
      grace_timer_ = ScopedTimer(set_timeout([this] { kill_the_rest(); }, grace_));
      read_ahead(last_words);
      on_readable();
    } catch (const std::exception&) {
      finish_blocking();
    }
  }

  /// Each output receives up to `size` more bytes unasked, until it is next read.
  void read_ahead(std::size_t size) noexcept {
    for (const Stream& output : outputs) {
      if (output.is_open()) StreamAccess::core(output, "a Child").reader.read_ahead(size);
    }
  }

  /// Ends when a `stop` has. An abort does not hasten it, but letting go ends it at once.
  Task<> stopped() {
    if (!self_ || !is_stopping_) return Task<>::resolve();
    return make_handle<true>(Ref(stop_waits_.emplace_back(loop().make<Stopped>(loop()))));
  }

 private:
  static constexpr std::chrono::milliseconds look_interval{5};
  static constexpr int most_looks_after_kill = 40;  // a member may be another user's, and not die
  static constexpr std::size_t last_words = std::size_t{16} << 20;

  struct Stopped final : PooledState<Stopped, void> {
    explicit Stopped(Realm& realm) noexcept : PooledState(realm.pending_key, true) {}

    StateBase* on_abort(Realm& /*realm*/) noexcept override { return nullptr; }
    StateBase* on_let_go(Realm& realm) noexcept override {
      if (!realm.is_closed()) realm.pass_failure(*this, nullptr);
      return nullptr;
    }
  };

  /// At the back of teardown's line, so that all children have their grace at the same time.
  struct LastWait final : detail::Operation {
    explicit LastWait(ChildProcess& of) noexcept : child(of) {}
    void cancel() noexcept override { child.finish_blocking(); }

    ChildProcess& child;
  };

  ChildProcess(Descriptor handle, pid_t number, std::string name, Delay grace)
      : Pollable(std::move(handle)), pid(number), program(std::move(name)), group_(number), grace_(grace) {}

  void watch() {
    await_readable();
    self_ = Ref(this);
  }

  bool reap(int flags) noexcept {
    int status = 0;
    pid_t found = 0;
    while (!is_reaped_ && (found = ::waitpid(pid, &status, flags)) < 0 && errno == EINTR) {
    }
    if (found == 0) return is_reaped_;
    is_reaped_ = true;
    group_.note_leader_reaped();
    is_status_lost_ = found < 0;
    end_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    code_ = end_signal != 0 ? 128 + end_signal : WEXITSTATUS(status);
    announce_exit();
    return true;
  }

  void announce_exit() noexcept {
    try {
      if (!is_status_lost_) return exits_.wake_all(code_);
      throw system_failure(
          ECHILD, "cannot tell how " + program + " exited: SIGCHLD is ignored, or other code reaped it");
    } catch (...) {
      exits_.fail_all(std::current_exception());
    }
  }

  void on_readable() noexcept override {
    const Ref<ChildProcess> alive(this);
    try {
      if (!reap(WNOHANG)) {
        note_drained();
        return await_readable();
      }
      const bool has_given_up = has_killed_ && ++looks_since_kill_ > most_looks_after_kill;
      if (!is_stopping_ || has_given_up || !group_.has_living_member()) return finish();
      look_timer_ = ScopedTimer(set_timeout([this] { on_readable(); }, look_interval));
    } catch (const std::exception&) {
      finish_blocking();
    }
  }

  void kill_the_rest() noexcept {
    has_killed_ = true;
    group_.signal(SIGKILL);
    on_readable();
  }

  // A member that seems dead may have threads left.
  void finish() noexcept {
    const Ref<ChildProcess> alive = std::move(self_);
    if (is_stopping_) group_.signal(SIGKILL);
    grace_timer_ = {};
    look_timer_ = {};
    stop_awaiting_readable();
    if (!group_.exists()) release_descriptor();
    if (is_stopping_) read_ahead(0);
    for (const Ref<Stopped>& wait : std::exchange(stop_waits_, {})) {
      if (wait->is_pending()) loop().fulfil(*wait);
    }
  }

  void finish_blocking() noexcept {
    try {
      while (std::chrono::steady_clock::now() < real_deadline_ &&
             (!reap(WNOHANG) || group_.has_living_member())) {
        std::this_thread::sleep_for(look_interval);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its grace ends early
    }
    group_.signal(SIGKILL);
    reap(0);
    finish();
  }

  // The child of a `fork` has only a copy of this.
  void on_teardown() noexcept override {
    const Ref<ChildProcess> alive(this);
    stop();
    if (is_stopping_ && self_ && parent_ == ::getpid()) return loop().operations.sockets.push_back(last_wait_);
    self_.reset();
  }

  ProcessGroup group_;
  const Delay grace_;
  const pid_t parent_ = ::getpid();
  LastWait last_wait_{*this};
  WaitList<int> exits_;
  std::vector<Ref<Stopped>> stop_waits_;
  Ref<ChildProcess> self_;  // while it is being watched
  ScopedTimer grace_timer_;
  ScopedTimer look_timer_;
  TimePoint real_deadline_;
  int code_ = 0;
  int looks_since_kill_ = 0;
  bool is_reaped_ = false;
  bool is_status_lost_ = false;
  bool is_stopping_ = false;
  bool is_left_alone_ = false;
  bool has_killed_ = false;
};

}  // namespace rondo::detail
