#pragma once

#include <rondo/concurrency/channel.hpp>
#include <rondo/concurrency/relay.hpp>
#include <rondo/loop/microtasks.hpp>
#include <rondo/threads/junction.hpp>

namespace rondo::detail {

/// The side of a `MessagePort` that belongs to one loop. It shares no cache line with the other side.
template <class Out, class In>
class alignas(64) PortCore final : public Counted, public PortEnd, public Operation {
 public:
  PortCore(std::shared_ptr<Junction> junction, std::size_t side, Lane<Out>& out, Lane<In>& in) noexcept
      : junction_(std::move(junction)), side_(side), out_(out), in_(in) {}

  HeldCalls held;
  /// Whether this is the end of a `Worker` that was given an `on_error`.
  bool hears_of_failure = false;

  /// Ties the port to the current loop, or checks that it is.
  RONDO_HOT LoopCore& enter(const char* caller) {
    auto& loop = current<LoopCore>(caller);
    if (home_ != &loop) [[unlikely]]
      bind(loop, caller);
    return loop;
  }

  /// Moves from `message` only if it can be sent without waiting.
  RONDO_HOT bool try_post(Out& message) {
    if (!senders_.empty()) return false;
    std::unique_lock lock(junction_->mutex);
    const Junction::Side& other = peer();
    if (refuses_messages_ || other.is_closed || out_.unacknowledged == out_.capacity) return false;
    push(std::move(message));
    if (other.wants_sync) junction_->notify(1 - side_, std::move(lock));
    return true;
  }

  // When the other end has gone is not up to the sender, so that fails only a send that somebody awaits.
  Task<> post(Out&& message, Where where) {
    Task<> sent = Task<>::resolve();  // made first, so that running out of memory sends nothing
    if (try_post(message)) return sent;
    if (refuses_messages_) return Task<>::reject(ClosedError("the message port is closed"), where);
    sent = guarded(senders_.wait(std::move(message), where), "post_message()", where, false);
    Access::state(sent)->flags.handled = true;
    return sent;
  }

  /// Ends the other end's input, after the messages that still wait. It can go on sending.
  void finish_sending() {
    refuses_messages_ = true;
    sync_with_peer();
  }

  /// The listener may be replaced, or the port closed, while it runs.
  struct MessageListener : Counted {
    virtual void call(PortCore& port, In&& message) = 0;

    Ref<Context> context;
    std::size_t room = 0;  // how many more of its coroutines may be unfinished
  };

  /// Takes room from `listener` for as long as it exists.
  class Unfinished {
   public:
    Unfinished(PortCore& port, MessageListener& listener) noexcept : port_(&port), listener_(&listener) {
      --listener.room;
    }
    Unfinished(Unfinished&&) noexcept = default;
    ~Unfinished() {
      if (!listener_ || listener_->room++ != 0) return;
      try {
        port_->sync_with_peer();
      } catch (...) {
        Scheduler::print({std::current_exception(), {}});
      }
    }

   private:
    Ref<PortCore> port_;
    Ref<MessageListener> listener_;
  };

  /// Fulfilled once a listener, if there is one, has had all that the closed other end sent.
  Task<> delivered() { return listener_ && awaits_delivery_ ? input_waits_.wait() : Task<>::resolve(); }

  /// From now on, `delivered` waits for nothing.
  void give_up_on_delivery() {
    awaits_delivery_ = false;
    input_waits_.wake_all();
  }

  /// The worker at the other end has failed. Its thread calls this.
  void note_failure_on_its_way() noexcept { is_failure_on_its_way_ = true; }

  void note_failure_delivered() {
    if (is_failure_on_its_way_.exchange(false) && home_) sync_with_peer();
  }

  void listen(Ref<MessageListener> listener) {
    if (inbox_) misuse("a port takes either on_message() or receive(), not both");
    if (has_ended_) return;
    listener->context = Ref(home_->context);
    listener_ = std::move(listener);
    sync_with_peer();
  }

  Task<std::optional<In>> receive(Where where) {
    if (listener_) misuse("a port takes either on_message() or receive(), not both");
    if (!inbox_) inbox_.emplace(0);
    if (has_ended_) inbox_->close();
    return guarded(inbox_->receive(), "receive()", where, true);
  }

  void on_close(std::function<void()> listener, Where where) {
    close_context_ = Ref(home_->context);
    close_place_ = where;
    close_listener_ = std::move(listener);
    sync_with_peer();
  }

  /// Messages whose senders still wait fail; those that were sent are still delivered to the other end.
  void close() noexcept {
    const auto home = home_ ? home_->shared_from_this() : nullptr;
    const bool is_outside = home && current_scheduler != home_;
    std::optional<LoopCore::Scope> scope;
    if (is_outside) scope.emplace(*home);
    const Ref<PortCore> alive(this);
    held.flush();
    std::unique_lock lock(junction_->mutex);
    if (std::exchange(self().is_closed, true)) return;
    refuses_messages_ = self().is_done_sending = true;
    self().end = nullptr;
    // What was never read may be somebody's only hope of an answer, such as a port to reply on.
    const std::array<std::vector<In>, 2> unread{std::exchange(batch_, {}), std::exchange(in_.messages, {})};
    junction_->notify(1 - side_, std::move(lock));
    if (is_linked()) unlink();
    fail_all_as_closed(senders_, "the message port is closed");
    end_input();
    while (inbox_ && inbox_->try_receive()) {
    }
    is_peer_remote_ = false;
    update_hold();
    if (is_outside && !home->is_closed()) home->wake();
  }

  void cancel() noexcept override { close(); }

  void sync_with_peer() override {
    const Ref<PortCore> alive(this);
    if (home_->is_closed()) return;
    std::unique_lock lock(junction_->mutex);
    if (self().is_closed) return;
    // Who receives or posts would drop the Worker on seeing the end, and its `on_error` with it.
    const bool sees_end = listener_ || !hears_of_failure || !is_failure_on_its_way_;
    const bool is_peer_closed = sees_end && peer().is_closed;
    is_peer_done_ = is_peer_done_ || (sees_end && peer().is_done_sending);
    is_peer_remote_ = !is_peer_closed && !(peer().loop && peer().loop->running_in_this_thread());
    const std::size_t admitted = admit_senders();
    const bool finishes = refuses_messages_ && senders_.empty() && !std::exchange(self().is_done_sending, true);
    const bool wakes_peer = acknowledge() || admitted != 0 || finishes;
    const std::size_t available = (batch_.size() - cursor_) + in_.messages.size();
    self().wants_sync = true;
    out_.is_sender_waiting = !senders_.empty();
    if (wakes_peer) {
      junction_->notify(1 - side_, std::move(lock));
    } else {
      lock.unlock();
    }

    if (is_peer_closed) fail_all_as_closed(senders_, "the message port is closed");
    schedule_deliveries(available);
    update_hold();
  }

 private:
  /// Tells the port when a wait to send or to receive begins, and when it ends, as by an abort.
  class WaitGuard {
   public:
    WaitGuard(PortCore& port, bool is_receiver) : port_(&port), receivers_(is_receiver ? 1 : 0) {
      port.receivers_ += receivers_;
      port.sync_with_peer();
    }
    WaitGuard(WaitGuard&&) noexcept = default;
    ~WaitGuard() {
      if (!port_) return;
      port_->receivers_ -= receivers_;
      if (port_->refuses_messages_) {
        port_->sync_with_peer();
      } else {
        port_->update_hold();
      }
    }

   private:
    Ref<PortCore> port_;
    std::size_t receivers_;
  };

  template <class T>
  Task<T> guarded(Task<T> wait, const char* caller, Where where, bool is_receiver) {
    using Waiting = Relay<T, WaitGuard>;
    return Waiting::start(wait, caller, where,
                          [&](Waiting& /*relay*/) { return WaitGuard(*this, is_receiver); });
  }

  // Only another thread can end a wait that the loop's own work has not.
  void update_hold() noexcept {
    const bool wants_input = !is_peer_done_ && (listener_ || close_listener_ || receivers_ != 0);
    if (!is_peer_remote_ || !(wants_input || !senders_.empty())) return hold_.reset();
    if (!hold_) hold_ = self().loop->require(boost::asio::execution::outstanding_work.tracked);
  }

  Junction::Side& self() const noexcept { return junction_->sides[side_]; }
  Junction::Side& peer() const noexcept { return junction_->sides[1 - side_]; }

  void bind(LoopCore& loop, const char* caller) {
    if (home_)
      misuse(caller,
             " was used on a MessagePort of another loop; a port stays with the first loop that uses it");
    std::unique_lock lock(junction_->mutex);
    home_ = &loop;
    self().loop = internal_executor(loop).require(boost::asio::execution::blocking.never);
    if (!self().is_closed) {
      self().end = this;
      loop.operations.waiting.push_back(*this);  // teardown closes it, even if its own listener owns it
    }
    if (peer().loop && peer().loop->running_in_this_thread()) junction_->notify(1 - side_, std::move(lock));
  }

  void push(Out&& message) {
    out_.messages.push_back(std::move(message));
    ++out_.unacknowledged;
  }

  std::size_t admit_senders() {
    std::size_t count = 0;
    for (; !senders_.empty() && out_.unacknowledged < out_.capacity && !peer().is_closed; ++count) {
      push(std::move(senders_.front()));
      senders_.wake_one();
    }
    return count;
  }

  /// Returns whether the sender waits for the room that this has made.
  bool acknowledge() noexcept {
    if (handled_ == 0) return false;
    in_.unacknowledged -= std::exchange(handled_, 0);
    return std::exchange(in_.is_sender_waiting, false);
  }

  void schedule_deliveries(std::size_t available) {
    const bool ends = is_peer_done_ && available == 0 && !has_ended_;
    const std::size_t wanted = ends ? 1 : std::min(available, listener_ ? listener_->room : receivers_);
    while (scheduled_ < wanted) {
      const std::size_t count = home_->observer ? 1 : wanted - scheduled_;  // an observer counts the tasks
      home_->queue_macrotask(*home_->pool.template create<Deliveries>(*this, count, ends));
      scheduled_ += count;
    }
  }

  /// Tasks in a row that each deliver one message, or the end of them.
  class Deliveries final : public Job {
   public:
    Deliveries(PortCore& port, std::size_t count, bool is_end) noexcept
        : Job(nullptr), port_(&port), count_(count), is_end_(is_end) {}

    void run(Scheduler& scheduler) override {
      if (--count_ != 0) Phases::of(scheduler).repeat_task(*this);
      const ScopeExit free([this] {
        if (count_ == 0) discard();
      });
      port_->deliver(is_end_);
    }
    void discard() noexcept override { BlockPool::destroy(this); }

   private:
    Ref<PortCore> port_;
    std::size_t count_;
    bool is_end_;
  };

  void deliver(bool is_end) {
    --scheduled_;
    const ScopeExit go_on([this] {
      if (scheduled_ == 0 || 2 * handled_ >= in_.capacity) sync_with_peer();
    });
    if (has_ended_) return;
    if (is_end) return end_input();
    if (cursor_ == batch_.size() && !take_batch()) return;
    if (const auto listener = listener_) {
      if (listener->room == 0) return;
      ++handled_;
      In message = std::move(batch_[cursor_++]);
      home_->context = listener->context.get();
      listener->call(*this, std::move(message));
    } else if (inbox_ && inbox_->try_send(std::move(batch_[cursor_]))) {
      ++handled_;
      ++cursor_;
    }
  }

  bool take_batch() {
    batch_.clear();
    cursor_ = 0;
    const std::lock_guard lock(junction_->mutex);
    batch_.swap(in_.messages);
    return !batch_.empty();
  }

  void end_input() {
    has_ended_ = true;
    listener_.reset();
    if (inbox_) inbox_->close();
    input_waits_.wake_all();
    if (auto listener = std::exchange(close_listener_, nullptr); listener && home_ && !home_->is_closed()) {
      const ContextScope scope(*home_, std::move(close_context_));
      home_->queue_close_callback(make_job(*home_, std::move(listener), close_place_));
    }
  }

  std::shared_ptr<Junction> junction_;
  std::size_t side_;
  Lane<Out>& out_;
  Lane<In>& in_;
  LoopCore* home_ = nullptr;  // the junction keeps it
  std::optional<LoopExecutor> hold_;
  WaitList<void, Out> senders_;
  WaitList<> input_waits_;
  std::vector<In> batch_;
  std::size_t cursor_ = 0;
  std::size_t scheduled_ = 0;
  std::size_t handled_ = 0;
  std::size_t receivers_ = 0;
  Ref<MessageListener> listener_;
  std::function<void()> close_listener_;
  Ref<Context> close_context_;
  Where close_place_;
  std::optional<Channel<In>> inbox_;  // brings the line of receivers, and takes back what they do not keep
  std::atomic<bool> is_failure_on_its_way_ = false;
  bool awaits_delivery_ = true;
  bool refuses_messages_ = false;
  bool is_peer_done_ = false;  // these two are as of the last sync
  bool is_peer_remote_ = false;
  bool has_ended_ = false;  // no more messages will be delivered
};

}  // namespace rondo::detail
