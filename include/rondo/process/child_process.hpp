#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/io/pollable.hpp>

namespace rondo::detail {

/// A child that leads a process group: how it exits, and how it is stopped.
///
/// It is reaped only when somebody waits for it. Until then its number cannot go to another process, so its
/// group can be signalled safely.
class ChildProcess final : public Counted, public Pollable {
 public:
  const pid_t pid;
  const std::string program;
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

  /// False if it has been reaped.
  bool signal(int number) const {
    if (is_reaped_) return false;
    checked_call(signal_group(number),
                 [&] { return "cannot send signal " + std::to_string(number) + " to " + program; });
    return true;
  }

  /// Reaps it if it has exited, and otherwise stops it.
  void disown() noexcept {
    if (!is_stopping_ && is_ours() && !reap(WNOHANG)) stop();
  }

  /// Sends the group SIGTERM, and SIGKILL after the grace. It goes on by itself, and keeps the loop running.
  void stop() noexcept {
    if (is_reaped_ || !is_ours() || std::exchange(is_stopping_, true)) return;
    signal_group(SIGTERM);
    signal_group(SIGCONT);  // or one that is stopped would not hear it
    real_deadline_ = later_by(std::chrono::steady_clock::now(), grace_.duration());
    self_ = Ref(this);
    if (loop().is_closed()) {
      if (!has_descriptor()) finish_blocking();
      return;
    }
    try {
      grace_timer_ = ScopedTimer(set_timeout([this] { kill_the_rest(); }, grace_));
      await_readable();
    } catch (const std::exception&) {
      finish_blocking();
    }
  }

  /// Ends when a `stop` has. An abort does not hasten it, but letting go ends it at once.
  Task<> stopped() {
    if (!self_ || !is_stopping_) return Task<>::resolve();
    return make_handle<true>(Ref(stop_waits_.emplace_back(loop().make<Stopped>(loop()))));
  }

 private:
  static constexpr std::chrono::milliseconds look_interval{5};

  struct Stopped final : PooledState<Stopped, void> {
    explicit Stopped(Realm& realm) noexcept : PooledState(realm.pending_key, true) {}

    StateBase* on_abort(Realm& /*realm*/) noexcept override { return nullptr; }
    StateBase* on_let_go(Realm& realm) noexcept override {
      if (!realm.is_closed()) realm.pass_failure(*this, nullptr);
      return nullptr;
    }
  };

  ChildProcess(Descriptor handle, pid_t number, std::string name, Delay grace)
      : Pollable(std::move(handle)), pid(number), program(std::move(name)), grace_(grace) {}

  // The child of a `fork` has only a copy of this.
  bool is_ours() const noexcept { return parent_ == ::getpid(); }

  // The child may have moved itself to another group.
  int signal_group(int number) const noexcept {
    const int result = ::kill(-pid, number);
    return is_reaped_ || ::getpgid(pid) == pid ? result : ::kill(pid, number);
  }

  // A group's number stays its own while it has members.
  bool has_group() const noexcept { return ::kill(-pid, 0) == 0; }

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
      if (!is_stopping_ || has_killed_ || !has_group()) return finish();
      const auto look = [this] {
        if (!has_group()) finish();
      };
      look_timer_ = ScopedTimer(set_interval(look, look_interval));
    } catch (const std::exception&) {
      finish_blocking();
    }
  }

  void kill_the_rest() noexcept {
    has_killed_ = true;
    signal_group(SIGKILL);
    if (is_reaped_) finish();
  }

  void finish() noexcept {
    const Ref<ChildProcess> alive = std::move(self_);
    release_descriptor();
    grace_timer_ = {};
    look_timer_ = {};
    for (const Ref<Stopped>& wait : std::exchange(stop_waits_, {})) {
      if (wait->is_pending()) loop().fulfil(*wait);
    }
  }

  void finish_blocking() noexcept {
    const auto has_gone = [this] { return reap(WNOHANG) && !has_group(); };
    while (is_stopping_ && !has_gone() && std::chrono::steady_clock::now() < real_deadline_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!is_reaped_ || (is_stopping_ && has_group())) signal_group(SIGKILL);
    reap(0);
    finish();
  }

  void on_teardown() noexcept override {
    const Ref<ChildProcess> alive(this);
    const bool was_stopping = is_stopping_;
    disown();
    if (was_stopping && is_ours()) finish_blocking();
    finish();
  }

  const Delay grace_;
  const pid_t parent_ = ::getpid();
  WaitList<int> exits_;
  std::vector<Ref<Stopped>> stop_waits_;
  Ref<ChildProcess> self_;  // while it is being watched
  ScopedTimer grace_timer_;
  ScopedTimer look_timer_;
  TimePoint real_deadline_;
  int code_ = 0;
  bool is_reaped_ = false;
  bool is_status_lost_ = false;
  bool is_stopping_ = false;
  bool has_killed_ = false;
};

}  // namespace rondo::detail
