#pragma once

#include <functional>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/stream/stream_options.hpp>
#include <rondo/stream/stream_state.hpp>
#include <rondo/stream/write_queue.hpp>

namespace rondo::detail {

/// Sends a stream's writes, in order.
///
/// A lone write goes at once, uncopied. Writes that come in a *burst*, with no end of the microtasks between
/// them, are gathered, unless each is awaited: they go in a microtask if somebody holds one of their Tasks, and
/// otherwise when the burst is over. The transport is corked until then.
class StreamWriter {
 public:
  const StreamOptions options;
  bool gathers_writes;

  StreamWriter(StreamState& stream, const StreamOptions& given) noexcept
      : options(given),
        gathers_writes(stream.traits.gathers_writes),
        stream_(stream),
        has_ended_(!stream.traits.writes) {}

  /// `owner`, if any, holds `bytes` and may be moved from.
  Task<> write(std::string_view bytes, std::string* owner = nullptr) {
    if (is_ending_) misuse("write() was called after end()");
    has_written_ = true;
    if (const Ref<Write> folded = queue_.fold_last(is_forgotten)) stream_.loop().fulfil(*folded);
    auto wait = stream_.loop().make<Write>(*this);
    try {  // not through `guard`: after a system call, each return is mispredicted
      if (stream_.is_open) submit(*wait, bytes, owner);
    } catch (...) {
      stream_.close(Transport::Closing::broken, std::current_exception());
    }
    if (wait->is_pending() && !wait->is_linked()) refuse(*wait, true);
    return make_handle<true>(std::move(wait));
  }

  /// The stream ends when the queue is next empty, unless the Task has been aborted by then.
  Task<> end() {
    if (has_ended_) return Task<>::resolve();
    auto wait = stream_.loop().make<Write>(*this);
    is_ending_ = true;
    if (stream_.is_open) {
      ends_.push_back(*Ref(wait).leak());
      flush();
    } else {
      refuse(*wait, true);
    }
    return make_handle<true>(std::move(wait));
  }

  bool is_idle() const noexcept { return queue_.empty() && in_flight_ == 0 && (has_ended_ || !is_ending_); }
  /// Whether something has been written, and nothing withdrawn.
  bool looks_complete() const noexcept { return has_written_ && !has_withdrawn_; }
  bool has_ended() const noexcept { return has_ended_; }
  bool would_lose_bytes() const noexcept {
    return queue_.bytes() != 0 || (in_flight_ != 0 && stream_.traits.can_stall);
  }
  std::size_t queued_bytes() const noexcept { return queue_.bytes() + in_flight_; }

  /// Offers the transport what is queued, unless it has said that it will call.
  void flush() noexcept {
    if (wait_ != Wait::none || is_sending_) return;
    stream_.guard([this] {
      while (stream_.is_open && wait_ == Wait::none && !queue_.empty()) send_queued();
      if (stream_.is_open && wait_ == Wait::none) on_drained();
    });
  }

  void on_room() noexcept {
    if (is_sending_) {
      was_resumed_in_call_ = true;
      return;
    }
    if (!stream_.is_open || wait_ == Wait::none) return;
    in_flight_ = 0;
    fulfil_all(pending_);
    if (std::exchange(wait_, Wait::none) == Wait::end) note_ended();
    flush();
  }

  /// The stream has closed.
  void refuse_all() noexcept {
    const bool is_a_loss = stream_.error != nullptr;
    while (const auto wait = Ref<Write>::adopt(pending_.pop_front())) refuse(*wait, is_a_loss);
    while (!queue_.empty()) refuse(*queue_.remove(queue_.front()), is_a_loss);
    while (const auto wait = Ref<Write>::adopt(ends_.pop_front())) refuse(*wait, is_a_loss);
    in_flight_ = 0;
    last_of_awaited_.reset();
    stop_stall_timer();
  }

 private:
  /// What the transport is to call `resume_sending` for.
  enum class Wait : std::uint8_t { none, room, arrival, end };

  static constexpr std::size_t largest_gathered_write = std::size_t{16} * 1024;
  static constexpr std::size_t largest_batch = std::size_t{64} * 1024;
  /// A send uses one unit, and one more for each `bytes_per_unit`. Then the loop gets to poll.
  static constexpr std::size_t units_per_poll = 1024;
  static constexpr std::size_t bytes_per_unit = 4096;

  struct Write;
  using Queue = WriteQueue<Write>;

  struct Write final : PooledState<Write, void, Members::no_other_state>, Queue::Entry {
    explicit Write(StreamWriter& to) noexcept : PooledState(to.stream_.loop().pending_key, true), writer(to) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      if (!writer.stream_.traits.can_stall && (has_begun || writer.wait_ == Wait::end)) return nullptr;
      StateBase::on_abort(realm);
      writer.withdraw(*this);
      return nullptr;
    }

    StateBase* on_let_go(Realm& realm) noexcept override {
      if (!realm.is_closed()) realm.pass_failure(*this, nullptr);
      return nullptr;
    }

    StreamWriter& writer;
    bool is_queued = false;
  };

  // Only the queue has it, so nobody can await or abort it.
  static bool is_forgotten(const Write& wait) noexcept {
    return wait.refs == 1 && wait.is_pending() && !wait.last_waiter;
  }

  RONDO_HOT void submit(Write& wait, std::string_view bytes, std::string* owner) {
    join_burst(wait);
    const bool is_large = bytes.size() > largest_gathered_write;
    const bool is_batch_full = queue_.backlog() > std::min(largest_batch, options.max_queued_bytes);
    if (!queue_.empty() && (is_large || is_batch_full)) flush();
    if (!stream_.is_open) return;
    const bool is_gathered = gathers_writes && is_burst_ && !last_of_awaited_ && !is_large;
    if (queue_.empty() && wait_ == Wait::none && !is_gathered && !must_poll())
      return send_at_once(wait, bytes, owner);
    if (queue_.backlog() > options.max_queued_bytes) {
      throw std::length_error("more than " + std::to_string(options.max_queued_bytes) +
                              " bytes are queued for " + stream_.peer() +
                              "; await write() to keep to its pace");
    }
    enqueue(wait, bytes, owner);
    if (wait_ == Wait::none) flush_job_.queue_as_microtask();
  }

  void enqueue(Write& wait, std::string_view bytes, std::string* owner) {
    queue_.push(wait, bytes, owner);
    wait.is_queued = true;
  }

  RONDO_HOT void send_at_once(Write& wait, std::string_view bytes, std::string* owner) {
    if (is_burst_) cork(true);
    const std::size_t sent = send(std::span(&bytes, bytes.empty() ? 0 : 1));
    if (!stream_.is_open) return;
    if (sent == bytes.size()) return finish(Ref(&wait));
    wait.has_begun = sent != 0;
    enqueue(wait, bytes.substr(sent), owner);
    flush();
  }

  void send_queued() {
    const Queue::Parts parts = queue_.gather();
    const std::size_t sent = send(std::span(parts.data(), parts.size()));
    queue_.consume(sent, [this](Ref<Write> wait) { finish(std::move(wait)); });
  }

  RONDO_HOT std::size_t send(std::span<const std::string_view> parts) {
    ++units_used_;
    if (parts.empty()) return 0;
    const auto [bytes, may_be_pending] = call_transport([&] { return stream_.transport->send(parts); });
    if (!stream_.is_open) return 0;
    units_used_ += bytes / bytes_per_unit;
    if (bytes != 0) stop_stall_timer();
    const bool is_pending = may_be_pending && !was_resumed_in_call_;
    if (is_pending) in_flight_ = bytes;
    if (bytes == 0 && was_resumed_in_call_) stream_.post([this] { try_again(); });
    if (bytes == 0 || is_pending) begin_wait(bytes == 0 ? Wait::room : Wait::arrival);
    return bytes;
  }

  template <class Call>
  std::invoke_result_t<Call> call_transport(Call call) {
    is_sending_ = true;
    was_resumed_in_call_ = false;
    const ScopeExit done([this] { is_sending_ = false; });
    return call();
  }

  // The transport has taken the last of this write.
  RONDO_HOT void finish(Ref<Write> wait) noexcept {
    wait->is_queued = false;
    wait->has_begun = true;
    if (wait_ == Wait::arrival) return pending_.push_back(*wait.leak());
    if (wait->is_pending()) stream_.loop().fulfil(*wait);
  }

  void fulfil_all(List<Write>& waits) noexcept {
    while (const auto wait = Ref<Write>::adopt(waits.pop_front())) {
      if (wait->is_pending()) stream_.loop().fulfil(*wait);
    }
  }

  void on_drained() {
    stop_stall_timer();
    if (is_ending_ && !has_ended_) {
      const bool is_done = call_transport([this] { return stream_.transport->end(); });
      if (!stream_.is_open) return;
      if (!is_done && !was_resumed_in_call_) return begin_wait(Wait::end);
      note_ended();
    }
    stream_.on_idle();
  }

  void note_ended() noexcept {
    has_ended_ = true;
    fulfil_all(ends_);
  }

  void join_burst(Write& wait) noexcept {
    if (last_of_awaited_) last_of_awaited_ = Ref(last_of_awaited_->flags.consumed ? &wait : nullptr);
    if (++writes_in_burst_ > 1) is_burst_ = true;
    end_of_burst_job_.queue_as_tick();
  }

  void cork(bool is_corked) {
    if (std::exchange(is_corked_, is_corked) != is_corked) stream_.transport->cork(is_corked);
  }

  // A loop of writes to a fast peer would otherwise never leave the microtask queue.
  bool must_poll() const noexcept { return units_used_ >= units_per_poll; }

  void flush_if_awaited() noexcept {
    if (!stream_.is_open || queue_.empty()) return;
    if (must_poll() || !queue_.has_any(std::not_fn(is_forgotten))) {
      return end_of_burst_job_.queue_as_tick();
    }
    if (queue_.size() == 1) last_of_awaited_ = Ref(&queue_.front());
    stream_.guard([this] { cork(true); });
    end_of_burst_job_.queue_as_tick();
    flush();
  }

  // Whether this burst had several writes is the guess for the next.
  void end_burst() noexcept {
    if (writes_in_burst_ != 0) is_burst_ = std::exchange(writes_in_burst_, 0) > 1;
    if (stream_.is_open) stream_.guard([this] { cork(false); });
    if (!stream_.is_open || queue_.empty() || wait_ != Wait::none) {
      units_used_ = 0;
    } else if (must_poll()) {
      flush_in_poll_phase();
    } else {
      flush();
    }
  }

  void flush_in_poll_phase() noexcept {
    if (std::exchange(is_flush_posted_, true)) return;
    stream_.post([this] {
      is_flush_posted_ = false;
      units_used_ = 0;
      flush();
    });
  }

  // A peer must not be able to end the loop through a write that nobody awaits.
  void refuse(Write& wait, bool is_a_loss) noexcept {
    if (!wait.is_pending()) return;
    wait.flags.handled = true;
    stream_.refuse(wait);
    if (is_a_loss) stream_.on_lost(wait);
  }

  void withdraw(Write& wait) noexcept {
    const Ref<StreamState> alive(&stream_);
    const Ref<Write> count = wait.is_queued ? queue_.remove(wait) : Ref<Write>::adopt(&wait);
    if (wait.is_linked()) wait.unlink();
    stream_.guard([&] {
      if (wait.has_begun) {
        throw ClosedError(std::string("the ") + stream_.traits.noun +
                          " was closed, since a write was aborted partway");
      }
      has_withdrawn_ = true;
      if (ends_.empty() && wait_ != Wait::end) is_ending_ = false;
      if (!queue_.empty()) return;
      if (wait_ == Wait::room) {
        wait_ = Wait::none;
        stream_.transport->stop_sending();
        stop_stall_timer();
      }
      stream_.post([this] { flush(); });  // not now, since the same abort may be on its way to the end
    });
  }

  void begin_wait(Wait wait) {
    wait_ = wait;
    const bool has_limit = options.write_timeout.duration() != no_time_limit.duration();
    if (!has_limit || !stream_.traits.can_stall || has_stall_timer_) return;
    stall_timer_ = ScopedTimer(set_timeout([this] { on_stall(); }, options.write_timeout));
    has_stall_timer_ = true;
  }

  void stop_stall_timer() noexcept {
    if (std::exchange(has_stall_timer_, false)) stall_timer_ = {};
  }

  void try_again() noexcept {
    if (!stream_.is_open || wait_ != Wait::room) return;
    stream_.transport->stop_sending();
    on_room();
  }

  // The system announces room only when there is a lot, so a slow peer is told from a stuck one by trying.
  void on_stall() noexcept {
    const std::size_t before = queue_.bytes();
    try_again();
    if (!stream_.is_open || queue_.bytes() != before) return;
    stream_.guard([this] {
      if (wait_ != Wait::room && stream_.transport->has_moved()) {
        stop_stall_timer();
        return begin_wait(wait_);
      }
      throw TimeoutError(stream_.peer() + " took no bytes for " +
                         std::to_string(options.write_timeout.duration().count()) + " ms");
    });
  }

  StreamState& stream_;
  Queue queue_;
  List<Write> pending_;  // taken by the transport, and on their way
  List<Write> ends_;
  StreamJob<StreamWriter> flush_job_{stream_, *this, &StreamWriter::flush_if_awaited};
  StreamJob<StreamWriter> end_of_burst_job_{stream_, *this, &StreamWriter::end_burst};
  Ref<Write> last_of_awaited_;  // while each write is awaited before the next, so that none could join it
  ScopedTimer stall_timer_;
  std::size_t in_flight_ = 0;
  std::size_t units_used_ = 0;
  std::size_t writes_in_burst_ = 0;
  Wait wait_ = Wait::none;
  bool is_burst_ = false;
  bool is_corked_ = false;
  bool is_sending_ = false;
  bool was_resumed_in_call_ = false;
  bool is_flush_posted_ = false;
  bool has_stall_timer_ = false;
  bool has_written_ = false;
  bool has_withdrawn_ = false;
  bool is_ending_ = false;
  bool has_ended_;
};

}  // namespace rondo::detail
