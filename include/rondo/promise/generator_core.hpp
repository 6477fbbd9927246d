#pragma once

#include <optional>
#include <rondo/promise/conservation.hpp>
#include <rondo/promise/returned_items.hpp>

namespace rondo::detail {

template <class T>
class GeneratorFrame;
template <class T>
class GeneratorCore;

/// A call of `next()` or `return_()`, queued until the generator gets to it.
template <class T>
class GeneratorRequest final
    : public PooledState<GeneratorRequest<T>, std::optional<T>, Members::no_other_state>,
      public Link {
 public:
  enum class Kind : std::uint8_t {
    next,
    next_of_loop,  // of a `for_await`, whose abort ends the generator too
    end,
  };

  GeneratorRequest(Realm& realm, GeneratorCore<T>& of, Kind asked) noexcept
      : PooledState<GeneratorRequest, std::optional<T>, Members::no_other_state>(realm.pending_key, true),
        kind(asked),
        core_(&of) {}
  ~GeneratorRequest() {
    if (this->flags.is_provisional && ReturnedItems<T>::is_claim(number)) core_->returned.drop_claim(number);
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    if (kind == Kind::end || (has_item() && !this->flags.let_go)) return nullptr;  // that item is a tick away
    if (kind == Kind::next_of_loop && core_->is_working_on(*this)) return core_.get();
    return withdraw(realm);
  }

  StateBase* on_let_go(Realm& realm) noexcept override {
    if (core_->is_working_on(*this) && (kind != Kind::next || (realm.is_closed() && core_->is_dropped)))
      return core_.get();
    return realm.is_closed() ? nullptr : withdraw(realm);
  }

  /// Whether it has been given an item or a claim.
  bool has_item() const noexcept { return number != ReturnedItems<T>::end; }

  void drop_item() noexcept {
    number = ReturnedItems<T>::end;
    this->destroy_value();
  }

  /// Fulfils it with the item, claim or end that it holds, which can still go back.
  RONDO_HOT void fulfil(Realm& realm) noexcept {
    this->flags.reserves = this->flags.is_provisional = kind != Kind::end;
    realm.fulfil(*this);
  }

  GeneratorCore<T>& core() const noexcept { return *core_; }

  const Kind kind;
  std::uint64_t number = ReturnedItems<T>::end;

 private:
  StateBase* withdraw(Realm& realm) noexcept {
    give_back();
    drop_item();
    realm.reject(*this, Failure::of_abort());
    return core_->withdraw(realm, *this);
  }

  void give_back() noexcept override {
    this->flags.is_provisional = false;
    if (has_item()) core_->take_back(number, this->value, !this->is_pending());
  }

  void confirm_value() override {
    if (!core_->returned.empty()) {
      core_->returned.confirm(number, this->value ? std::addressof(*this->value) : nullptr,
                              [this](T&& item, std::uint64_t item_number) {
                                this->value.emplace(std::move(item));
                                number = item_number;
                              });
    }
    this->flags.is_provisional = false;
  }

  Ref<GeneratorCore<T>> core_;
};

/// What outlives a generator's frame: its line of requests, and the items that none of them kept.
///
/// It is the state of the generator's coroutine, pending while the frame exists, and so what is aborted to end
/// that. It is also the job for the generator's own ticks.
template <class T>
class GeneratorCore final : public PooledState<GeneratorCore<T>, void>, public Job {
  using Request = GeneratorRequest<T>;

 public:
  GeneratorCore(Realm& realm, GeneratorFrame<T>& frame) noexcept
      : PooledState<GeneratorCore, void>(realm.pending_key, true), Job(realm.context), frame_(&frame) {
    this->producer = &frame;
  }

  ReturnedItems<T> returned;
  HeldCalls held;
  bool is_dropped = false;

  RONDO_HOT void submit(Realm& realm, Request& request) noexcept {
    request.retain();
    reusable_ = nullptr;
    if (active_) [[unlikely]]
      return queued_.push_back(request);
    active_ = &request;
    if (!can_resume() || request.kind == Request::Kind::end) [[unlikely]]
      return serve(realm, false);
    resume(realm, false);
  }

  /// Whether `request` has had its yield taken back, and nothing else has happened to the generator since.
  RONDO_HOT bool can_resubmit(const Request& request) const noexcept { return reusable_ == &request; }

  RONDO_HOT void resubmit(Realm& realm, Request& request) noexcept {
    request.retain();
    request.drop_item();
    active_ = std::exchange(reusable_, nullptr);
    resume(realm, false);
  }

  /// The generator's handle is being destroyed.
  void drop() noexcept {
    is_dropped = true;
    if (!active_ || active_->kind == Request::Kind::end) finish_dropped();
  }

  /// Whether the frame is on its way to an item or an end for `request`.
  bool is_working_on(const Request& request) const noexcept { return active_ == &request && frame_; }
  StateBase* active_or_self() noexcept { return active_ ? static_cast<StateBase*>(active_) : this; }

  /// Takes an aborted request out of the line. Returns this state if the generator is now to be aborted.
  StateBase* withdraw(Realm& realm, Request& request) noexcept {
    const auto count = Ref<Request>::adopt(&request);
    if (active_ != &request) {
      request.unlink();
      return nullptr;
    }
    ++next_number_;
    active_ = queued_.pop_front();
    if (!active_) return is_dropped ? this : nullptr;
    serve(realm, false);
    return nullptr;
  }

  void take_back(std::uint64_t number, std::optional<T>& item, bool serves) noexcept {
    leave_fast_path();
    returned.take_back(number, ReturnedItems<T>::is_claim(number) ? nullptr : std::addressof(*item));
    if (was_ended_) returned.clear_unclaimed();
    if (serves && active_) at_home_of(*this, [this](Realm& realm) { serve(realm, false); });
  }

  /// Keeps a yielded item for the request that waits for it, or else for the next.
  template <class V>
  RONDO_HOT void store(V&& item) {
    Request* const request = active_;
    if (!request || request->kind == Request::Kind::end) [[unlikely]]
      return keep(T(std::forward<V>(item)));
    request->emplace(std::in_place, std::forward<V>(item));
    request->number = next_number_;
  }

  bool has_item_for_request() const noexcept { return active_ && active_->has_item(); }

  /// If the tick of a `co_yield` for `request` is all that is left to run, takes it out of the queue.
  /// The request then holds its item, but is still pending and can be submitted again.
  RONDO_HOT bool take_back_yield(Realm& realm, Request& request) noexcept {
    if (active_ != &request || !queued_.empty() || !is_plain_ || !frame_->withdraw_yield(realm)) [[unlikely]]
      return false;
    is_busy_ = false;
    reusable_ = std::exchange(active_, nullptr);
    --request.refs;  // never the last count, which is the caller's
    return true;
  }

  /// The tick of a `co_yield` has passed.
  RONDO_HOT void complete_yield(Realm& realm) noexcept {
    is_busy_ = false;
    if (has_item_for_request()) take_active()->fulfil(realm);
    if (active_ || is_dropped) serve(realm, true);
  }

  /// The frame is about to be destroyed. A null `failure` means that it reached its end.
  void on_finished(Realm& realm, Ref<Failure> failure) noexcept {
    const auto frames_count = Ref<StateBase>::adopt(this);
    const bool is_ending = active_ && active_->kind == Request::Kind::end;
    frame_ = nullptr;
    leave_fast_path();
    if (has_item_for_request()) active_->drop_item();
    if (failure) {
      owes_failure_ = !failure->is_abort() || (active_ && !is_ending);
      this->flags.handled = active_ != nullptr;
      realm.reject(*this, std::move(failure));
    } else {
      realm.fulfil(*this);
      if (active_ && !is_ending && realm.rules.wraps_awaited_promises && !this->flags.aborted)
        return tick(realm);
    }
    end_active(realm);
  }

  void run(Scheduler& scheduler) noexcept override {
    const auto count = Ref<StateBase>::adopt(this);
    end_active(Realm::of(scheduler));
  }

  /// Teardown, for this job or for the frame, whose count it takes over.
  void discard() noexcept override {
    const auto count = Ref<StateBase>::adopt(this);
    if (this->is_pending()) this->producer = nullptr;
    is_busy_ = true;
    if (frame_) std::exchange(frame_, nullptr)->handle().destroy();
    while (active_) take_active();
  }

  /// The frame is being destroyed, so no abort may reach it.
  void forget_frame() noexcept {
    frame_ = nullptr;
    this->flags.shielded = true;
  }

  void queue_if_idle(Realm& realm) noexcept {
    if (frame_ && !std::exchange(is_busy_, true)) realm.queue_microtask(*frame_);
  }

  StateBase* on_abort(Realm& realm) noexcept override {
    leave_fast_path();
    queue_if_idle(realm);
    return StateBase::on_abort(realm);
  }

  StateBase* on_let_go(Realm& realm) noexcept override {
    queue_if_idle(realm);
    return StateBase::on_let_go(realm);
  }

 private:
  void leave_fast_path() noexcept {
    is_plain_ = false;
    reusable_ = nullptr;
  }

  RONDO_COLD void keep(T&& item) {
    leave_fast_path();
    returned.put(next_number_++, std::move(item));
  }

  RONDO_HOT bool can_resume() const noexcept { return !is_busy_ && is_plain_; }

  RONDO_HOT void resume(Realm& realm, bool is_in_own_microtask) noexcept {
    is_busy_ = true;
    frame_->resume_for_request(realm, is_in_own_microtask);
  }

  RONDO_HOT Ref<Request> take_active() noexcept {
    ++next_number_;
    return Ref<Request>::adopt(std::exchange(active_, queued_.pop_front()));
  }

  void tick(Realm& realm) noexcept {
    is_busy_ = true;
    realm.queue_microtask(*Ref(this).leak());
  }

  void end_active(Realm& realm) noexcept {
    is_busy_ = false;
    if (active_ && active_->kind == Request::Kind::end) {
      was_ended_ = true;
      returned.clear_unclaimed();
      tell_of_end(realm, *take_active());
    }
    serve(realm, false);
  }

  void tell_of_end(Realm& realm, Request& request) noexcept {
    if (std::exchange(owes_failure_, false)) {
      this->flags.handled = true;
      if (this->failure->is_abort()) return realm.pass_failure(request, this);
      return realm.reject(request,
                          this->failure->reserved(realm, [self = Ref(this)] { self->owes_failure_ = true; }));
    }
    request.emplace();
    request.fulfil(realm);
  }

  // Answers the requests that can be answered now, and sets the frame to work for the next.
  BOOST_NOINLINE void serve(Realm& realm, bool is_in_own_microtask) noexcept {
    const Ref<StateBase> alive(this);
    while (active_ && !has_item_for_request() && !realm.is_closed()) {
      if (active_->kind == Request::Kind::end) {
        if (frame_) return abort_frame(realm);
        return is_busy_ ? void() : tick(realm);
      }
      if (returned.unclaimed() != 0) {
        active_->emplace();
        active_->number = returned.claim(next_number_);
        take_active()->fulfil(realm);
      } else if (is_busy_) {
        return;
      } else if (frame_) {
        return this->flags.aborted ? queue_if_idle(realm) : resume(realm, is_in_own_microtask);
      } else {
        tell_of_end(realm, *take_active());
      }
    }
    if (!active_ && is_dropped) finish_dropped();
  }

  void abort_frame(Realm& realm) noexcept {
    queue_if_idle(realm);
    realm.abort(*this);
  }

  void finish_dropped() noexcept {
    const Ref<StateBase> alive(this);
    if (this->is_pending()) let_go(*this);
    if (this->flags.owned) disown(*this);
  }

  GeneratorFrame<T>* frame_;
  Request* active_ = nullptr;  // the first of the line
  List<Request> queued_;
  // Not counted, and only compared: a new request is submitted, which clears it. Beside `active_`, GCC would
  // set both through a vector register, from which the next read is slow.
  Request* reusable_ = nullptr;
  std::uint64_t next_number_ = 1;  // an item that is read in place cannot come back, and uses none up
  bool is_busy_ = false;           // the frame or this job is running, waiting or queued
  bool is_plain_ = true;           // it has not been aborted or ended, and no item has come back
  bool owes_failure_ = false;
  bool was_ended_ = false;  // by `return_`
};

}  // namespace rondo::detail
