#pragma once

#include <sys/eventfd.h>

#include <bit>
#include <map>
#include <rondo/concurrency/event_emitter.hpp>
#include <rondo/io/pollable.hpp>
#include <rondo/loop/microtasks.hpp>
#include <rondo/process/signal_table.hpp>
#include <rondo/promise/conservation.hpp>

namespace rondo {
namespace detail {

/// A loop's waits and subscriptions, and the signals that have come for them.
class LoopSignals final : private Pollable {
 public:
  LoopSignals()
      : Pollable(Descriptor(
            checked_call(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), [] { return "cannot wait for signals"; }))) {
    mailbox_.bell = descriptor();
  }
  ~LoopSignals() {
    SignalTable::instance().release(mailbox_);
    while (Wait* wait = waits_.pop_front()) wait->release();
  }

  Task<int> wait(std::initializer_list<int> numbers) {
    SignalSet signals = 0;
    for (const int number : numbers) signals |= start_catching(number);
    auto wait = executor.core().make<Wait>(*this, signals);
    listen(Keeps::loop_running);
    waits_.push_back(*Ref(wait).leak());
    count_wait(signals, 1);
    return make_handle<true>(std::move(wait));
  }

  /// `listener` keeps itself alive for its coroutines, so the subscription does not last for as long as they
  /// do.
  template <class F>
  Subscription subscribe(int number, F listener) {
    start_catching(number);
    listen(waits_.empty() ? Keeps::nothing : Keeps::loop_running);
    Topic& topic = topics_[number];
    return topic.event.on([member = std::make_shared<Membership>(mailbox_, topic, number),
                           listener = std::move(listener)](int signal) mutable { listener(signal); });
  }

 private:
  struct Wait final : PooledState<Wait, int>, detail::Link {
    Wait(LoopSignals& of, SignalSet wanted) noexcept
        : PooledState(of.executor.core().pending_key, true), owner(of), signals(wanted) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      const Ref<Wait> count = owner.remove(*this);
      StateBase::on_abort(realm);
      if (owner.waits_.empty()) owner.listen_on();
      return nullptr;
    }

    void give_back() noexcept override {
      give_back_at_home(key, [this] { owner.take_back(value, arrival); });
    }

    LoopSignals& owner;
    const SignalSet signals;
    std::uint64_t arrival = 0;
  };

  /// The latest time that a signal was handed over.
  struct Arrival {
    std::uint64_t serial = 0;
    std::size_t takers = 0;
  };

  struct Topic {
    std::size_t members = 0;
    EventEmitter<int> event;
  };

  /// Lives as long as a subscription's listener.
  class Membership {
   public:
    Membership(SignalMailbox& mailbox, Topic& topic, int number) noexcept
        : mailbox_(mailbox), topic_(topic), bit_(signal_bit(number)) {
      ++topic.members;
      mailbox.subscribed |= bit_;
    }
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership() {
      if (--topic_.members == 0) mailbox_.subscribed &= ~bit_;
    }

   private:
    SignalMailbox& mailbox_;
    Topic& topic_;
    const SignalSet bit_;
  };

  SignalSet start_catching(int number) {
    SignalTable::instance().catch_for(mailbox_, number);
    if ((kept_ & signal_bit(number)) != 0) ring();
    return signal_bit(number);
  }

  void ring() const noexcept { ::eventfd_write(descriptor(), 1); }

  void listen(Keeps keeps) {
    stop_awaiting_readable();
    await_readable(keeps);
  }

  void listen_on() noexcept {
    try {
      listen(waits_.empty() ? Keeps::nothing : Keeps::loop_running);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next use of the poller mends it
    }
  }

  void count_wait(SignalSet signals, int change) noexcept {
    const unsigned kind = SignalMailbox::wait_kind(signals);
    if (kind == 0) return;
    int& count = waits_of_kind_[std::countr_zero(kind)];
    count += change;
    if (count == 0) mailbox_.wait_kinds &= ~kind;
    if (change > 0) mailbox_.wait_kinds |= kind;
  }

  Ref<Wait> remove(Wait& wait) noexcept {
    wait.unlink();
    count_wait(wait.signals, -1);
    return Ref<Wait>::adopt(&wait);
  }

  // A signal that only the loser of a race has got is for the next wait.
  void take_back(int number, std::uint64_t serial) noexcept {
    if (Arrival& latest = arrivals_[number]; latest.serial != serial || --latest.takers != 0) return;
    kept_ |= signal_bit(number);
    SignalTable::instance().note_untaken(number);
    if (!waits_.empty()) ring();
  }

  void on_teardown() noexcept override { SignalTable::instance().release(mailbox_); }

  // One signal to a turn, so that each has its checkpoint.
  void on_readable() noexcept override {
    eventfd_t ignored = 0;
    ::eventfd_read(descriptor(), &ignored);
    note_drained();
    kept_ |= mailbox_.arrived.exchange(0);
    SignalSet wanted = mailbox_.subscribed;
    waits_.for_each([&](const Wait& wait) { wanted |= wait.signals; });
    if (const SignalSet due = kept_ & wanted) {
      hand_over(std::countr_zero(due) + 1);
      if (!std::has_single_bit(due)) ring();
    }
    listen_on();
  }

  void hand_over(int number) noexcept {
    kept_ &= ~signal_bit(number);
    SignalTable::instance().note_taken(number);
    Arrival& arrival = arrivals_[number];
    ++arrival.serial;
    arrival.takers = 1;  // until the end of this, and for good if a subscription gets it
    waits_.for_each([&](Wait& wait) {
      if ((wait.signals & signal_bit(number)) == 0) return;
      const Ref<Wait> count = remove(wait);
      ++arrival.takers;
      wait.arrival = arrival.serial;
      wait.emplace(number);
      wait.flags.reserves = true;
      executor.core().fulfil(wait);
    });
    if ((mailbox_.subscribed & signal_bit(number)) == 0) return take_back(number, arrival.serial);
    try {
      queue_microtask([this, number] { topics_[number].event.emit(number); });  // where it may throw
    } catch (const std::bad_alloc&) {
      take_back(number, arrival.serial);
    }
  }

  SignalMailbox mailbox_;
  List<Wait> waits_;
  std::map<int, Topic> topics_;
  std::array<int, 3> waits_of_kind_{};
  std::array<Arrival, last_signal + 1> arrivals_{};
  SignalSet kept_ = 0;  // they have arrived, and found nobody yet
};

RONDO_VISIBLE inline constinit LoopLocal<LoopSignals> loop_signals;

}  // namespace detail

/// Gives the number of the first of these signals to arrive; with no arguments, of SIGINT or SIGTERM.
///
/// They are caught from the call until the loop ends. Every pending wait of every loop gets a signal, and one
/// that comes between two waits goes to the next. But a second SIGINT or SIGTERM that finds nobody waiting ends
/// the process, as does one that nobody has taken after 10 s or by the loop's end.
template <std::same_as<int>... Numbers>
Task<int> wait_for_signal(Numbers... numbers) {
  auto& realm = detail::current<detail::Realm>("wait_for_signal()");
  return detail::task_from(realm, "wait_for_signal()", [&] {
    if constexpr (sizeof...(numbers) == 0) {
      return detail::loop_signals->wait({SIGINT, SIGTERM});
    } else {
      return detail::loop_signals->wait({numbers...});
    }
  });
}

/// Calls `listener()` or `listener(number)` each time that signal arrives, for as long as the subscription
/// lives. As in Node, that does not keep the loop running. Throws a `boost::system::system_error` for a signal
/// that cannot be caught.
template <class F>
  requires Callback<F, int> || Callback<F>
Subscription on_signal(int number, F&& listener) {
  detail::current<detail::Realm>("on_signal()");
  if constexpr (Callback<F, int>) {
    return detail::loop_signals->subscribe(
        number, [call = detail::Repeatable<F, int>(std::forward<F>(listener))](int signal) mutable {
          static_cast<void>(call(int{signal}));
        });
  } else {
    return detail::loop_signals->subscribe(number, [call = detail::Repeatable<F>(std::forward<F>(listener))](
                                                       int /*signal*/) mutable { static_cast<void>(call()); });
  }
}

}  // namespace rondo
