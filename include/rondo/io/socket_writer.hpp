#pragma once

#include <boost/asio/post.hpp>
#include <boost/container/static_vector.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/interop/use_task.hpp>
#include <rondo/io/socket_options.hpp>
#include <rondo/io/wire.hpp>
#include <string_view>

namespace rondo::detail {

/// Sends a connection's writes, in order. What the system takes at once is never copied or queued.
class SocketWriter {
 public:
  SocketWriter(Wire& wire, const net::SocketOptions& options) noexcept : wire_(wire), options_(options) {}

  Task<> write(std::string_view bytes) {
    if (is_ending_) misuse("write() was called after end()");
    const std::size_t sent = wire_.socket && writes_.empty() ? send(bytes) : 0;
    if (wire_.socket && writes_.empty() && sent == bytes.size()) return done_at_once();
    if (backlog() > options_.max_queued_bytes) {
      wire_.close(std::make_exception_ptr(std::length_error(
          "more than " + std::to_string(options_.max_queued_bytes) + " bytes are queued for " +
          text_of(wire_.remote_endpoint) + "; await write() to keep to its pace")));
    }
    return enqueue(bytes.substr(sent), sent != 0);
  }

  /// The stream ends when the queue is next empty, whatever becomes of the Task.
  Task<> end() {
    is_ending_ = true;
    if (wire_.socket && writes_.empty()) wire_.guard([this] { on_drained(); });
    return has_ended_ ? Task<>::resolve() : enqueue({}, false);
  }

  bool is_idle() const noexcept { return writes_.empty(); }
  bool has_ended() const noexcept { return has_ended_; }
  std::size_t queued_bytes() const noexcept { return queued_bytes_; }

  /// The connection has closed.
  void refuse_all() noexcept {
    while (!writes_.empty()) refuse(*remove(writes_.front()), wire_.error != nullptr);
    stall_timer_ = {};
  }

  void abandon() noexcept {
    while (!writes_.empty()) remove(writes_.front());
    stall_timer_ = {};
  }

 private:
  static constexpr unsigned writes_per_poll = 256;
  static constexpr std::size_t buffers_per_send = 64;
  static constexpr std::size_t upkeep_per_write = 128;

  struct Write final : PooledState<Write, void>, Link {
    explicit Write(SocketWriter& to) noexcept : PooledState(to.wire_.loop().pending_key, true), writer(to) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      StateBase::on_abort(realm);
      writer.withdraw(*this);
      return nullptr;
    }

    std::string_view rest() const noexcept { return std::string_view(bytes).substr(sent); }

    SocketWriter& writer;
    std::string bytes;
    std::size_t sent = 0;
    bool has_begun = false;
  };

  std::size_t backlog() const noexcept {
    if (writes_.empty()) return 0;
    return queued_bytes_ - writes_.front().rest().size() + (queued_writes_ - 1) * upkeep_per_write;
  }

  // A loop of writes to a fast peer would otherwise never leave the microtask queue.
  Task<> done_at_once() {
    if (++direct_writes_ % writes_per_poll != 0) return Task<>::resolve();
    return boost::asio::post(wire_.executor, use_task);
  }

  template <class Buffers>
  std::size_t send(const Buffers& buffers) {
    Wire::ErrorCode error;
    const std::size_t sent = wire_.socket->send(buffers, error);
    if (error && error != boost::asio::error::would_block) wire_.fail(error, "write to");
    return sent;
  }

  Task<> enqueue(std::string_view bytes, bool has_begun) {
    Ref<Write> wait;
    wire_.guard([&] {
      wait = wire_.loop().make<Write>(*this);
      if (!wire_.socket) return;
      wait->bytes = bytes;
      wait->has_begun = has_begun;
      if (writes_.empty()) restart_stall_timer();
      wait_for_room();
    });
    if (!wait) throw std::bad_alloc();
    if (wire_.socket) {
      writes_.push_back(*Ref(wait).leak());
      queued_bytes_ += bytes.size();
      ++queued_writes_;
    } else {
      refuse(*wait, true);
    }
    return make_handle<true>(std::move(wait));
  }

  Ref<Write> remove(Write& wait) noexcept {
    wait.unlink();
    queued_bytes_ -= wait.rest().size();
    --queued_writes_;
    std::string().swap(wait.bytes);
    return Ref<Write>::adopt(&wait);
  }

  // A peer must not be able to end the loop through a write that nobody awaits.
  void refuse(Write& wait, bool is_a_loss) noexcept {
    wait.flags.handled = true;
    wire_.refuse(wait);
    if (is_a_loss) wire_.on_lost(wait);
  }

  void withdraw(Write& wait) noexcept {
    wire_.guard([&] {
      if (remove(wait)->has_begun)
        throw ClosedError("the socket was closed, since a write was aborted partway");
      if (!writes_.empty()) return;
      wire_.interrupt();
      on_drained();
    });
  }

  void wait_for_room() {
    if (is_waiting_) return;
    wire_.socket->async_wait(RawSocket::Waitable::wait_write,
                             wire_.handler([this](const Wire::ErrorCode& error) {
                               is_waiting_ = false;
                               if (error && error != boost::asio::error::operation_aborted)
                                 return wire_.fail(error, "write to");
                               if (!writes_.empty()) flush();
                               if (!writes_.empty()) wait_for_room();
                             }));
    is_waiting_ = true;
  }

  // One system call. False if the system took nothing.
  bool flush() {
    boost::container::static_vector<iovec, buffers_per_send> buffers;
    for (Write* wait = &writes_.front(); wait && buffers.size() < buffers_per_send;
         wait = writes_.after(*wait)) {
      buffers.push_back({wait->bytes.data() + wait->sent, wait->rest().size()});
    }
    const std::size_t sent = send(std::span(buffers.data(), buffers.size()));
    settle(sent);
    if (!wire_.socket) return true;
    if (writes_.empty()) {
      on_drained();
    } else if (sent != 0) {
      restart_stall_timer();
    }
    return sent != 0 || writes_.empty();
  }

  void settle(std::size_t sent) noexcept {
    while (!writes_.empty() && writes_.front().rest().size() <= sent) {
      sent -= writes_.front().rest().size();
      wire_.loop().fulfil(*remove(writes_.front()));
    }
    if (sent == 0) return;
    writes_.front().sent += sent;
    writes_.front().has_begun = true;
    queued_bytes_ -= sent;
  }

  void on_drained() {
    stall_timer_ = {};
    if (is_ending_ && !has_ended_) {
      Wire::ErrorCode error;
      wire_.socket->end(error);
      if (error) return wire_.fail(error, "end the stream to");
      has_ended_ = true;
    }
    wire_.on_idle();
  }

  void restart_stall_timer() {
    stall_timer_ =
        ScopedTimer(set_timeout([this] { wire_.guard([this] { on_stall(); }); }, options_.write_timeout));
  }

  // The system announces room only when there is a lot, so a slow peer is told from a stuck one by trying.
  void on_stall() {
    if (!flush()) {
      throw TimeoutError(text_of(wire_.remote_endpoint) + " took no bytes for " +
                         std::to_string(options_.write_timeout.duration().count()) + " ms");
    }
    if (writes_.empty()) wire_.interrupt();
  }

  Wire& wire_;
  const net::SocketOptions options_;
  List<Write> writes_;
  ScopedTimer stall_timer_;
  std::size_t queued_bytes_ = 0;
  std::size_t queued_writes_ = 0;
  unsigned direct_writes_ = 0;
  bool is_waiting_ = false;
  bool is_ending_ = false;
  bool has_ended_ = false;
};

}  // namespace rondo::detail
