#pragma once

#include <algorithm>
#include <memory>
#include <rondo/promise/handle_traits.hpp>
#include <span>

namespace rondo::detail {

/// Which outcomes of a single input decide a combinator, and whether its result then needs the others too.
struct DecidedBy {
  bool value;
  bool error;
  bool keeps_losers = false;
};

/// The mechanism of the combinators: waits for its inputs until one decides. Then it no longer waits for the
/// Promises among the rest, aborts and waits for the Tasks, and drops their outcomes.
class Join : public AbortFan {
 public:
  /// An input keeps its settled source until the result has been made from it.
  class Input final : public Waiter {
   public:
    explicit Input(Join& join) noexcept : Waiter(nullptr), join_(join) {}

    void run(Scheduler& scheduler) override { join_.on_settled(Realm::of(scheduler), *this); }
    void discard() noexcept override {
      take_source();
      join_.has_lost_input_ = true;
      join_.count_down();
    }
    void shed() noexcept override { join_.shed(); }
    StateBase* product() noexcept override { return &join_.output_; }

   private:
    friend Join;
    using Waiter::take_source;

    void drop_outcome() noexcept {
      if (source && source->flags.is_task && !source->is_pending()) Ref(source)->drop_outcome();
    }

    Join& join_;
  };

  /// Subscribes to `count` states, which `visit_states(f)` passes to `f` in order each time it is called.
  /// If one of them cannot be used, this throws and leaves all as they were.
  template <class VisitStates>
  void start(Realm& realm, std::size_t count, const char* caller, Where where, VisitStates visit_states) {
    if (count == 0) {
      has_lost_input_ = decided_by_.value && decided_by_.error;  // an empty race never settles
      return conclude(realm);
    }
    auto* input = static_cast<Input*>(realm.pool.allocate(count * sizeof(Input)));
    try {
      claim_all(caller, visit_states);
    } catch (...) {
      BlockPool::deallocate(input, count * sizeof(Input));
      throw;
    }
    inputs_ = {input, count};
    outstanding_ = count;
    holds_output_ = true;
    output_.retain();
    visit_states([&](StateBase* state) {
      realm.note_created(*std::construct_at(input, *this), where);
      realm.subscribe(*input++, *state);
    });
  }

  void abort_children(Realm& realm) noexcept final {
    if (output_.is_unwanted) give_up_arrivals();
    cut_off(realm);
    if (outstanding_ == 0) conclude(realm);
  }

  void let_go_of_children(Realm& realm) noexcept final {
    const Pin pin(*this);
    for (Input& input : inputs_) {
      if (input.is_linked()) {
        realm.let_go_of_source(input);
      } else {
        give_up(input);
      }
    }
  }

 protected:
  Join(StateBase& output, DecidedBy decided_by) noexcept : output_(output), decided_by_(decided_by) {}
  ~Join() { free_inputs(); }

  /// Settles the output. Without a winner, every input has settled.
  virtual void settle(Realm& realm, std::span<Input> inputs, Input* winner) noexcept = 0;

 private:
  /// Keeps the inputs in place while code runs that may end them.
  class Pin {
   public:
    explicit Pin(Join& join) noexcept : join_(join), alive_(&join.output_) { ++join.outstanding_; }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin() {
      if (--join_.outstanding_ == 0 && std::exchange(join_.holds_output_, false)) alive_->release();
    }

   private:
    Join& join_;
    Ref<StateBase> alive_;
  };

  template <class VisitStates>
  static void claim_all(const char* caller, VisitStates& visit_states) {
    std::size_t claimed = 0;
    try {
      visit_states([&](StateBase* state) {
        check_consumable(state, caller);
        if (state->flags.is_task) consume(*state);
        ++claimed;
      });
    } catch (...) {
      visit_states([&](StateBase* state) {
        if (claimed == 0) return;
        state->flags.consumed = false;
        --claimed;
      });
      throw;
    }
  }

  void on_settled(Realm& realm, Input& input) noexcept {
    if (!output_.is_pending()) {
      input.drop_outcome();
      input.take_source();
    } else if (output_.is_unwanted && output_.flags.aborted && input.source->is_fulfilled()) {
      give_up(input);
      if (outstanding_ == 1) conclude(realm);
    } else if (!winner_ && decides(*input.source)) {
      winner_ = &input;
      const bool is_waiting = cut_off(realm);
      if (!decided_by_.keeps_losers) drop_losers();
      if (!is_waiting) conclude(realm);
    } else {
      if (winner_ && !decided_by_.keeps_losers) input.drop_outcome();
      if (outstanding_ == 1) conclude(realm);
    }
    count_down();
  }

  // After an abort, a real outcome is preferred to the abort that another input reports first.
  bool decides(const StateBase& state) noexcept {
    if (state.is_fulfilled()) return decided_by_.value;
    if (!output_.flags.aborted || !state.failure->is_abort()) return decided_by_.error;
    has_lost_input_ = has_lost_input_ || decided_by_.value || decided_by_.error;
    return false;
  }

  /// Returns whether a Task is still running.
  bool cut_off(Realm& realm) noexcept {
    const Pin pin(*this);
    for (Input& input : inputs_) {
      if (!input.is_parked()) continue;
      if (input.source->flags.is_task) {
        const Ref<StateBase> task(input.source);
        realm.abort(*task);
        if (output_.is_unwanted || (winner_ && !decided_by_.keeps_losers)) realm.mark_unwanted(*task);
      } else {
        Realm::unpark(input);
        input.discard();
      }
    }
    return std::any_of(inputs_.begin(), inputs_.end(), [](Input& input) { return input.is_parked(); });
  }

  // For an input that has run: the result that was to be made of it is no longer wanted.
  void give_up(Input& input) noexcept {
    if (!input.source || !input.source->is_fulfilled()) return;
    has_lost_input_ = true;
    if (winner_ == &input) winner_ = nullptr;
    input.drop_outcome();
  }

  void shed() noexcept {
    if (!std::exchange(has_shed_, true)) give_up_arrivals();
  }

  void give_up_arrivals() noexcept {
    const Pin pin(*this);
    for (Input& input : inputs_) {
      if (!input.is_linked()) give_up(input);
    }
  }

  void drop_losers() noexcept {
    for (Input& input : inputs_) {
      if (&input != winner_) input.drop_outcome();
    }
  }

  void conclude(Realm& realm) noexcept {
    if (!output_.is_pending()) return;
    const bool is_unwanted = output_.flags.let_go && output_.flags.aborted;
    if (is_unwanted && !(winner_ && winner_->source->is_rejected())) {
      has_lost_input_ = true;
      winner_ = nullptr;
    }
    if (winner_ || !has_lost_input_) {
      settle(realm, inputs_, winner_);
    } else if (output_.flags.aborted) {
      realm.pass_failure(output_, nullptr);
    }
    if (winner_ || has_lost_input_) drop_losers();
    for (Input& input : inputs_) {
      if (!input.is_linked()) input.take_source();
    }
  }

  void count_down() noexcept {
    if (--outstanding_ != 0) return;
    if (!winner_ || !output_.is_pending()) free_inputs();
    if (std::exchange(holds_output_, false)) output_.release();
  }

  void free_inputs() noexcept {
    const std::span<Input> inputs = std::exchange(inputs_, {});
    if (inputs.empty()) return;
    if (output_.is_pending()) {
      for (Input& input : inputs) input.take_source();
    }
    BlockPool::deallocate(inputs.data(), inputs.size_bytes());  // an input has nothing else to destroy
  }

  StateBase& output_;
  std::span<Input> inputs_;
  Input* winner_ = nullptr;
  std::size_t outstanding_ = 0;  // inputs that are parked or queued
  DecidedBy decided_by_;
  bool has_shed_ = false;
  bool has_lost_input_ = false;  // one will never deliver an outcome
  bool holds_output_ = false;    // while any input is outstanding
};

}  // namespace rondo::detail
