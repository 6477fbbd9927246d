#pragma once

#include <rondo/concurrency/event_emitter.hpp>
#include <rondo/io/socket_reader.hpp>
#include <rondo/io/socket_writer.hpp>
#include <rondo/loop/loop_local.hpp>

namespace rondo::detail {

/// The life of a TCP connection: when it closes, and who is told. The loop owns it until its close event.
class Connection final : public Wire, public Link {
 public:
  SocketReader reader;
  SocketWriter writer;
  HeldCalls held;

  static std::shared_ptr<Connection> open(boost::asio::ip::tcp::socket connected,
                                          const net::SocketOptions& options) {
    ErrorCode ignored;  // a connection that is broken already says so when it is used
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    connected.set_option(boost::asio::ip::tcp::no_delay(options.no_delay), ignored);
    auto connection = std::make_shared<Connection>(connected, options);
    connection->enlist();
    return connection;
  }

  Connection(boost::asio::ip::tcp::socket& connected, const net::SocketOptions& options)
      : Wire(current_executor("a Socket"), connected),
        reader(*this, *loop_connections->poller),
        writer(*this, options) {}

  void close(std::exception_ptr reason) noexcept override {
    if (!socket) return;
    reader.stop_receiving();
    socket.reset();
    error = std::move(reason);
    reader.serve();
    writer.refuse_all();
    queue_close_event();
  }

  /// Its `Socket` is gone, so it closes once its reads and writes have finished.
  void disown() noexcept {
    is_disowned_ = true;
    on_idle();
  }

  /// The close event. A listener that is added after the event gets another.
  EventEmitter<std::exception_ptr>& close_event() noexcept {
    if (!socket) queue_close_event();
    return close_event_;
  }

 private:
  /// A loop's connections. Teardown closes them while the `io_context` is still whole.
  struct Connections final : Operation {
    Connections() : poller(std::make_shared<ReadPoller>(LoopCore::of(*current_scheduler))) {
      LoopCore::of(*current_scheduler).operations.sockets.push_back(*this);
    }
    ~Connections() {
      if (is_linked()) unlink();
      cancel();
    }

    void cancel() noexcept override {
      while (!connections.empty()) connections.front().abandon();
      poller->close();
    }

    List<Connection> connections;
    const std::shared_ptr<ReadPoller> poller;
  };

  RONDO_VISIBLE static inline constinit LoopLocal<Connections> loop_connections;

  struct CloseJob final : Job {
    explicit CloseJob(Connection& closed) noexcept : Job(nullptr), connection(closed) {}
    void run(Scheduler& /*scheduler*/) override { connection.announce_close(); }
    void discard() noexcept override {}

    Connection& connection;
  };

  void on_broken() override { reader.salvage(); }

  void on_idle() noexcept override {
    const bool is_finished = is_disowned_ || (reader.has_seen_end() && writer.has_ended());
    if (is_finished && reader.is_idle() && writer.is_idle()) close(nullptr);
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
    if (self_) return;
    self_ = shared_from_this();
    all_.connections.push_back(*this);
  }

  void queue_close_event() noexcept {
    if (loop().is_closed() || close_job_.is_linked()) return;
    enlist();
    loop().queue_close_callback(close_job_);
  }

  void announce_close() {
    const auto alive = std::move(self_);
    unlink();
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

  void abandon() noexcept {
    const auto alive = std::move(self_);
    unlink();
    reader.stop_receiving();
    socket.reset();
    reader.abandon();
    writer.abandon();
    lost_write_.reset();
    close_event_.remove_all_listeners();
  }

  Connections& all_ = loop_connections.get();
  std::shared_ptr<Wire> self_;  // while it is in the list
  CloseJob close_job_{*this};
  EventEmitter<std::exception_ptr> close_event_;
  Ref<StateBase> lost_write_;
  bool is_loss_known_ = false;
  bool is_disowned_ = false;
};

}  // namespace rondo::detail
