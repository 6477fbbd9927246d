#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <rondo/io/descriptor.hpp>
#include <rondo/support/config.hpp>
#include <rondo/support/never_destroyed.hpp>
#include <thread>

namespace rondo::detail {

/// A set of signals, with bit `n - 1` for signal `n`.
using SignalSet = std::uint64_t;

inline constexpr int last_signal = 64;

constexpr SignalSet signal_bit(int number) noexcept { return SignalSet{1} << (number - 1); }

/// Those that must still end a program that does not listen.
inline constexpr SignalSet ending_signals = signal_bit(SIGINT) | signal_bit(SIGTERM);

/// What a loop shares with the signal handler.
struct SignalMailbox {
  std::atomic<SignalSet> caught = 0;
  std::atomic<SignalSet> arrived = 0;
  std::atomic<SignalSet> subscribed = 0;
  /// Which combinations of the ending signals have waits: see `wait_kind`. An arrival uses those for it up.
  std::atomic<unsigned> wait_kinds = 0;
  int bell = -1;  // an eventfd
  std::atomic<SignalMailbox*> next = nullptr;

  static constexpr unsigned wait_kind(SignalSet signals) noexcept {
    if ((signals & ending_signals) == ending_signals) return 4;
    return ((signals & signal_bit(SIGINT)) != 0 ? 1U : 0U) | ((signals & signal_bit(SIGTERM)) != 0 ? 2U : 0U);
  }

  /// In the handler. False if it finds no wait or subscription.
  bool post(int number) noexcept {
    const SignalSet bit = signal_bit(number);
    if ((caught & bit) == 0) return false;
    const unsigned kinds = (bit & ending_signals) == 0 ? 0 : wait_kind(bit) | wait_kind(ending_signals);
    const bool has_wait = (wait_kinds.fetch_and(~kinds) & kinds) != 0;
    arrived |= bit;
    const std::uint64_t one = 1;
    [[maybe_unused]] const ssize_t written = ::write(bell, &one, sizeof one);
    return has_wait || (subscribed & bit) != 0;
  }
};

/// The process's signal handler, and the loops that it tells. Thread safety: safe.
class SignalTable {
 public:
  RONDO_VISIBLE static SignalTable& instance() noexcept {
    static NeverDestroyed<SignalTable> table;
    return table.object;
  }

  /// Has signal `number` go to `mailbox` from now on.
  void catch_for(SignalMailbox& mailbox, int number) {
    const std::lock_guard lock(mutex_);
    if (process_ != ::getpid()) forget_parent();
    struct sigaction found{};
    const auto describe = [number] { return "cannot wait for signal " + std::to_string(number); };
    checked_call(::sigaction(number, nullptr, &found), describe);
    if (number == SIGKILL || number == SIGSTOP) throw system_failure(EINVAL, describe());
    if ((signal_bit(number) & ending_signals) != 0) checked_call(make_reminder(number), describe);
    if (mailbox.caught.fetch_or(signal_bit(number)) == 0) {
      mailbox.next = mailboxes_.load();
      mailboxes_ = &mailbox;
    }
    if (is_ours(found)) return;
    before_[number] = found;
    struct sigaction action{};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    ::sigfillset(&action.sa_mask);
    ::sigaction(number, &action, nullptr);
  }

  /// A loop has handed the signal to its waits or subscriptions.
  void note_taken(int number) noexcept {
    ++takers_[number];
    untaken_ &= ~signal_bit(number);
  }

  /// All that got it on that loop have given it back.
  void note_untaken(int number) noexcept {
    if (--takers_[number] != 0 || (signal_bit(number) & ending_signals) == 0 || is_handled_elsewhere(number))
      return;
    untaken_ |= signal_bit(number);
    set_reminder(number, seconds_to_take);
  }

  /// Signals that no other loop catches get back the action that they had. An ending one that nobody has taken
  /// has its default action now.
  void release(SignalMailbox& mailbox) noexcept {
    const std::lock_guard lock(mutex_);
    SignalSet kept = 0;
    for (std::atomic<SignalMailbox*>* link = &mailboxes_; *link;) {
      if (*link == &mailbox) {
        *link = mailbox.next.load();
      } else {
        kept |= link->load()->caught;
        link = &link->load()->next;
      }
    }
    for (int number = 1; number <= last_signal; ++number) {
      if ((mailbox.caught & ~kept & signal_bit(number)) != 0) restore(number);
    }
    while (handlers_running_ != 0) std::this_thread::yield();
    mailbox.caught = 0;
    if ((kept & ending_signals) == 0) has_ending_arrived_ = false;
  }

 private:
  static constexpr std::time_t seconds_to_take = 10;

  static bool is_ours(const struct sigaction& action) noexcept {
    return (action.sa_flags & SA_SIGINFO) != 0 && action.sa_sigaction == on_signal;
  }

  RONDO_VISIBLE static void on_signal(int number, siginfo_t* information, void* context) noexcept {
    const int saved = errno;
    SignalTable& table = instance();
    ++table.handlers_running_;
    table.handle(number, information, context);
    --table.handlers_running_;
    errno = saved;
  }

  // Inside the handler it is blocked, and so acts when that returns.
  static void act_by_default(int number) noexcept {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }

  // The child of a `fork` has neither its parent's loops nor its timers.
  void forget_parent() noexcept {
    process_ = ::getpid();
    mailboxes_ = nullptr;
    has_reminder_ = untaken_ = 0;
    has_ending_arrived_ = false;
  }

  // A timer of the system, since the loop may be stuck.
  int make_reminder(int number) noexcept {
    if ((has_reminder_ & signal_bit(number)) != 0) return 0;
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = number;
    event.sigev_value.sival_ptr = this;
    const int result = ::timer_create(CLOCK_MONOTONIC, &event, &reminder(number));
    if (result == 0) has_reminder_ |= signal_bit(number);
    return result;
  }

  timer_t& reminder(int number) noexcept { return reminders_[number == SIGINT ? 0 : 1]; }

  void set_reminder(int number, std::time_t seconds) noexcept {
    const itimerspec time{{}, {seconds, 0}};
    if ((has_reminder_ & signal_bit(number)) != 0) ::timer_settime(reminder(number), 0, &time, nullptr);
  }

  // Other code, such as an `asio::signal_set`, may have been listening first.
  bool is_handled_elsewhere(int number) const noexcept {
    return before_[number].sa_handler != SIG_DFL && before_[number].sa_handler != SIG_IGN;
  }

  bool call_earlier_handler(int number, siginfo_t* information, void* context) const noexcept {
    if (!is_handled_elsewhere(number)) return false;
    const struct sigaction& before = before_[number];
    if ((before.sa_flags & SA_SIGINFO) != 0) {
      before.sa_sigaction(number, information, context);
    } else {
      before.sa_handler(number);
    }
    return true;
  }

  void handle(int number, siginfo_t* information, void* context) noexcept {
    const SignalSet bit = signal_bit(number);
    if (information && information->si_code == SI_TIMER && information->si_value.sival_ptr == this) {
      if ((untaken_ & bit) != 0) act_by_default(number);
      return;
    }
    const bool is_handled = call_earlier_handler(number, information, context);
    if (process_ != ::getpid()) {
      if (!is_handled && before_[number].sa_handler == SIG_DFL) act_by_default(number);
      return;
    }
    const bool may_end = (bit & ending_signals) != 0 && !is_handled;
    const bool was_untaken =
        may_end && (untaken_.fetch_or(bit) & bit) != 0;  // first, as a loop may take it at once
    takers_[number] = 0;
    bool is_heard = false;
    for (SignalMailbox* mailbox = mailboxes_; mailbox; mailbox = mailbox->next)
      is_heard |= mailbox->post(number);
    if (!may_end) return;
    if (has_ending_arrived_.exchange(true) && !is_heard) return act_by_default(number);
    if (!was_untaken) set_reminder(number, seconds_to_take);
  }

  void restore(int number) noexcept {
    if (process_ != ::getpid()) untaken_ = has_reminder_ = 0;
    set_reminder(number, 0);
    struct sigaction found{};
    ::sigaction(number, nullptr, &found);
    if (is_ours(found)) ::sigaction(number, &before_[number], nullptr);
    if ((untaken_.fetch_and(~signal_bit(number)) & signal_bit(number)) != 0) act_by_default(number);
  }

  std::mutex mutex_;
  std::atomic<pid_t> process_ = 0;
  std::atomic<SignalMailbox*> mailboxes_ = nullptr;
  std::atomic<int> handlers_running_ = 0;
  std::atomic<SignalSet> untaken_ = 0;  // only ending signals
  std::atomic<SignalSet> has_reminder_ = 0;
  std::atomic<bool> has_ending_arrived_ = false;
  std::array<std::atomic<int>, last_signal + 1> takers_{};  // the loops that have the latest arrival
  std::array<timer_t, 2> reminders_{};
  std::array<struct sigaction, last_signal + 1> before_{};
};

}  // namespace rondo::detail
