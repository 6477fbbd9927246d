#pragma once

#include <memory>
#include <rondo/concurrency/event_emitter.hpp>
#include <vector>

namespace rondo::detail {

/// What the copies of an `AbortSignal` share.
///
/// A derived signal owns its sources, and they only list it, so one that nobody holds is freed. A listener
/// holds its signal, until nothing is left that could abort it.
class SignalState : public std::enable_shared_from_this<SignalState> {
 public:
  using Pointer = std::shared_ptr<SignalState>;

  SignalState() = default;
  SignalState(const SignalState&) = delete;
  SignalState& operator=(const SignalState&) = delete;
  ~SignalState() { release_sources(); }

  std::exception_ptr reason;
  EventEmitter<std::exception_ptr> listeners;
  Where listeners_place;          // of the one that was called last
  std::shared_ptr<void> trigger;  // a timer or a stop callback
  std::size_t causes = 0;         // sources and `Cause`s that could still abort it

  void follow(const Pointer& source) {
    if (source->causes == 0) return;
    Edge& edge = *sources_.emplace_back(std::make_unique<Edge>());
    edge.source = source;
    edge.dependent = this;
    source->dependents_.push_back(edge);
    ++causes;
  }

  /// Marks this signal and all that derive from it, and then calls their listeners.
  void abort(const std::exception_ptr& why) {
    const auto mark = [&](SignalState& signal) { return !signal.reason && (signal.reason = why); };
    spread(mark, [](SignalState& signal) { signal.notify(); });
  }

  void lose_cause() noexcept {
    const auto is_last = [](SignalState& signal) { return !signal.reason && --signal.causes == 0; };
    spread(is_last, [](SignalState& signal) { signal.listeners.remove_all_listeners(); });
  }

 private:
  struct Edge : Link {
    Pointer source;
    SignalState* dependent = nullptr;
  };

  // Finds the signals that `affects`, from this one on, and then calls `act` on each: without recursion or
  // allocation.
  template <class Affects, class Act>
  void spread(Affects affects, Act act) {
    if (!affects(*this)) return;
    Pointer first = shared_from_this();
    SignalState* last = this;
    for (const SignalState* signal = this; signal; signal = signal->next_affected_.get()) {
      signal->dependents_.for_each([&](const Edge& edge) {
        if (affects(*edge.dependent)) last = (last->next_affected_ = edge.dependent->shared_from_this()).get();
      });
    }
    for (; first; first = Pointer(std::move(first->next_affected_))) act(*first);
  }

  // Each listener is called once, so after one has thrown, emitting again goes on with the next.
  void notify() {
    for (;;) {
      try {
        listeners.emit(reason);
        break;
      } catch (...) {
        if (current_scheduler) {
          Promise<>::reject(std::current_exception(), listeners_place);
        } else {
          Scheduler::print({std::current_exception(), {}, listeners_place});
        }
      }
    }
    trigger.reset();
    release_sources();
  }

  // In a loop, since a signal may be the last of a long line.
  void release_sources() noexcept {
    List<Edge> edges;
    const auto take_edges = [&](SignalState& signal) {
      for (auto& edge : std::exchange(signal.sources_, {})) {
        edge->unlink();
        edges.push_back(*edge.release());
      }
    };
    take_edges(*this);
    while (const std::unique_ptr<Edge> edge{edges.pop_front()}) {
      if (edge->source.use_count() == 1) take_edges(*edge->source);
    }
  }

  List<Edge> dependents_;
  std::vector<std::unique_ptr<Edge>> sources_;
  Pointer next_affected_;
};

/// The means to abort a signal, which does not keep it alive.
class Cause {
 public:
  explicit Cause(const SignalState::Pointer& signal) noexcept : signal_(signal) { ++signal->causes; }
  Cause(const Cause& other) noexcept : signal_(other.signal_) {
    if (const auto signal = signal_.lock()) ++signal->causes;
  }
  Cause& operator=(Cause other) noexcept {
    signal_.swap(other.signal_);
    return *this;
  }
  ~Cause() {
    if (const auto signal = signal_.lock()) signal->lose_cause();
  }

  void abort(const std::exception_ptr& reason) const {
    if (const auto signal = signal_.lock()) signal->abort(reason);
  }

 private:
  std::weak_ptr<SignalState> signal_;
};

}  // namespace rondo::detail
