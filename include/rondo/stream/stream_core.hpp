#pragma once

#include <any>
#include <rondo/concurrency/event_emitter.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/stream/stream_reader.hpp>
#include <rondo/stream/stream_writer.hpp>

namespace rondo::detail {

/// The life of a stream: when it closes, and who is told. The loop has a count of it until its close event.
class StreamCore final : public StreamState, private TransportOwner, private Operation {
  using Closing = Transport::Closing;

 public:
  StreamReader reader{*this};
  StreamWriter writer;
  HeldCalls held;
  /// What the transport has to say about the connection, which outlasts it.
  std::any details;
  /// For the process's own output, which others go on writing to: `end()` only waits for the writes.
  bool is_endless = false;

  StreamCore(LoopCore& home, std::shared_ptr<Transport> carrier, const StreamOptions& options) noexcept
      : StreamState(home, std::move(carrier)),
        writer(*this, options),
        depth_at_start_(home.unwindings.depth()) {
    transport->owner_ = this;
    enlist();
  }

  static bool is_in_use(const Transport& transport) noexcept { return transport.is_open(); }

  void close(Closing how, std::exception_ptr reason) noexcept override {
    if (!is_open) return;
    const Ref<StreamCore> alive(this);
    is_open = false;
    error = std::move(reason);
    const bool has_lost_bytes = writer.would_lose_bytes();
    transport->owner_ = nullptr;
    writer.refuse_all();
    transport->close(has_lost_bytes ? Closing::broken : how);
    reader.serve_soon();  // so that an abort which has closed it reaches its reads first
    queue_close_event();
  }

  void add_handle() noexcept { ++handles_; }

  /// With its last handle gone, it closes once its reads and writes have finished.
  void drop_handle(int unwinding_depth) noexcept {
    was_unwound_ = unwinding_depth > depth_at_start_;
    held.flush();
    --handles_;
    on_idle();
  }

  /// The close event. A listener that is added after the event gets another.
  EventEmitter<std::exception_ptr>& close_event() noexcept {
    if (!is_open) queue_close_event();
    return close_event_;
  }

 private:
  struct CloseJob final : Job {
    explicit CloseJob(StreamCore& closed) noexcept : Job(nullptr), stream(closed) {}
    void run(Scheduler& /*scheduler*/) override { stream.announce_close(); }
    void discard() noexcept override {}

    StreamCore& stream;
  };

  void on_bytes(std::string_view bytes, bool is_poll_phase) noexcept override {
    reader.on_bytes(bytes, is_poll_phase);
  }
  void on_string(std::string bytes, bool is_poll_phase) noexcept override {
    reader.on_bytes(std::move(bytes), is_poll_phase);
  }
  void on_end(bool is_poll_phase) noexcept override { reader.on_end(is_poll_phase); }
  std::size_t backlog() const noexcept override { return writer.queued_bytes(); }
  void on_room() noexcept override { writer.on_room(); }
  void on_fault(std::exception_ptr fault) noexcept override { close(Closing::broken, std::move(fault)); }

  void on_idle() noexcept override {
    const bool is_finished = reader.has_seen_end() && writer.has_ended();
    if (!(is_finished || handles_ == 0) || !reader.is_idle() || !writer.is_idle()) return;
    const bool must_end = traits.needs_end && is_open && !writer.has_ended() && !loop().is_closed();
    if (must_end) return guard([this] { writer.end(); });
    const bool is_given_up = was_unwound_ || loop().is_closed() || (traits.writes && !writer.looks_complete());
    close(!is_finished && is_given_up ? Closing::abandoned : Closing::finished, nullptr);
  }

  void on_lost(StateBase& write) noexcept override {
    if (is_loss_known()) return;
    lost_write_ = Ref(&write);
    queue_close_event();
  }

  bool is_loss_known() noexcept {
    if (reader.has_told_error() || (lost_write_ && lost_write_->flags.owned)) is_loss_known_ = true;
    return is_loss_known_;
  }

  void enlist() noexcept {
    if (std::exchange(is_enlisted_, true)) return;
    retain();
    loop().operations.sockets.push_front(*this);
  }

  Ref<StreamCore> delist() noexcept {
    if (is_linked()) unlink();
    is_enlisted_ = false;
    return Ref<StreamCore>::adopt(this);
  }

  void queue_close_event() noexcept {
    if (loop().is_closed() || close_job_.is_linked()) return;
    enlist();
    loop().queue_close_callback(close_job_);
  }

  void announce_close() {
    const auto alive = delist();
    if (transport && reader.has_bytes()) guard([this] { last_name = transport->name(); });
    transport.reset();
    if (error && close_event_.listener_count() != 0) is_loss_known_ = true;
    const bool must_report = lost_write_ && !is_loss_known();
    if (const Ref<StateBase> lost = std::move(lost_write_); must_report) {
      is_loss_known_ = true;
      loop().report_and_go_on(*lost->failure);
    }
    const ScopeExit go_on_after_a_throw([this] {
      if (close_event_.listener_count() != 0) queue_close_event();
    });
    close_event_.emit(error);
  }

  // Teardown. Writes that were only being gathered would have gone by now, had they come alone.
  void cancel() noexcept override {
    const auto alive = delist();
    if (close_job_.is_linked()) close_job_.unlink();
    reader.abandon();
    if (is_open) writer.flush();
    close(Closing::abandoned, nullptr);
    transport.reset();
    lost_write_.reset();
    close_event_.remove_all_listeners();
  }

  CloseJob close_job_{*this};
  EventEmitter<std::exception_ptr> close_event_;
  Ref<StateBase> lost_write_;
  std::size_t handles_ = 0;
  const int depth_at_start_;
  bool was_unwound_ = false;
  bool is_enlisted_ = false;
  bool is_loss_known_ = false;
};

}  // namespace rondo::detail
