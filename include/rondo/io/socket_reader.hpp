#pragma once

#include <rondo/io/input_buffer.hpp>
#include <rondo/io/receiver.hpp>
#include <rondo/loop/microtasks.hpp>
#include <rondo/promise/task.hpp>
#include <stdexcept>

namespace rondo::detail {

/// Answers a connection's reads, in order. It receives only while a read waits, so a program that stops
/// reading holds its peer back.
class SocketReader final : public Receiver {
 public:
  using Result = std::optional<std::string>;
  enum class Unit : std::uint8_t { at_most, exactly, line };

  using Receiver::Receiver;
  ~SocketReader() { abandon(); }

  Task<Result> read(Unit unit, std::size_t size) {
    auto wait = wire.loop().make<Read>(*this, unit, size);
    if (reads_.empty()) {
      // Even bytes that are here wait for a tick, so that an aborted caller withdraws before they are taken.
      input_.view().empty() && can_receive() ? request() : serve_soon();
    }
    reads_.push_back(*Ref(wait).leak());
    return make_handle<true>(std::move(wait));
  }

  bool is_idle() const noexcept { return reads_.empty(); }
  bool has_seen_end() const noexcept { return has_seen_end_; }

  /// Whether a read has passed on the error that closed the connection.
  bool has_told_error() const noexcept { return has_told_error_; }

  /// Answers the reads that can be answered, and asks for more bytes for the next.
  void serve() noexcept {
    if (input_.has_returned_bytes() && !reads_.empty()) wire.guard([this] { put_holders_in_order(); });
    while (Read* wait = reads_.pop_front()) {
      if (!answer(*wait)) {
        reads_.push_front(*wait);
        break;
      }
      wait->release();
    }
    if (!reads_.empty()) return wire.guard([this] { request(); });
    withdraw();
    wire.on_idle();
  }

  /// Keeps what the system still holds of a broken connection, which may be the peer's reason for breaking it.
  void salvage() {
    Wire::ErrorCode error;
    for (std::string_view bytes; !(bytes = receive_once(error)).empty();) input_.append(bytes);
  }

  void abandon() noexcept {
    while (Read* wait = reads_.pop_front()) wait->release();
    while (holders_.pop_front()) {
    }
  }

 private:
  struct Read final : PooledState<Read, Result>, detail::Link {
    Read(SocketReader& from, Unit wanted, std::size_t limit) noexcept
        : PooledState(from.wire.loop().pending_key, true),
          reader(from),
          alive(from.wire.weak_from_this()),
          size(limit),
          unit(wanted) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      const auto wire = alive.lock();
      unlink();
      StateBase::on_abort(realm);
      reader.on_withdrawn();
      release();
      return nullptr;
    }

    ~Read() { leave_holders(); }

    void leave_holders() noexcept {
      flags.is_provisional = false;
      if (is_linked()) unlink();
    }

    void give_back() noexcept override {
      leave_holders();
      if (const auto wire = alive.lock(); wire && value) reader.take_back(*this);
    }

    void confirm_value() override {
      leave_holders();
      if (const auto wire = alive.lock()) reader.put_in_order(*this);
    }

    SocketReader& reader;
    std::weak_ptr<Wire> alive;
    std::size_t size;
    std::uint64_t position = 0;
    const char* terminator = "";
    Unit unit;
  };

  void on_received(std::string_view bytes) override {
    input_.append(bytes);
    serve();
  }

  void on_end() noexcept override {
    has_seen_end_ = true;
    serve();
  }

  bool can_receive() const noexcept { return wire.socket && !has_seen_end_; }

  void serve_soon() {
    queue_microtask([this, alive = wire.shared_from_this()] { serve(); });
  }

  void on_withdrawn() noexcept {
    if (reads_.empty()) return serve();
    wire.guard([this] { serve_soon(); });
  }

  void take_back(Read& wait) noexcept {
    if (wire.executor.core().is_retired()) return;
    wire.guard([&] {
      input_.give_back(wait.position, wait.value->append(wait.terminator));
      if (!reads_.empty() && wire.executor.running_in_this_thread()) serve_soon();
    });
  }

  // A read that holds bytes or the end, while earlier bytes have come back, is answered anew.
  void put_in_order(Read& wait) {
    if (input_.view().empty() || (wait.value && input_.position() > wait.position)) return;
    if (wait.value) input_.give_back(wait.position, wait.value->append(wait.terminator));
    wait.destroy_value();
    wait.emplace();
    const std::size_t size = size_for(wait);
    if (size == 0) throw ended_within(wait);
    store(wait, size);
  }

  // Bytes that came back belong to reads that have been answered, before those that still wait.
  void put_holders_in_order() {
    holders_.for_each([this](Read& holder) {
      if (!holder.flags.taken && holder.value) put_in_order(holder);
    });
  }

  ClosedError ended_within(const Read& wait) const {
    const std::string part = std::to_string(input_.view().size()) + " of " + std::to_string(wait.size);
    return ClosedError{text_of(wire.remote_endpoint) + " ended the stream after " + part + " bytes"};
  }

  // False if `wait` needs more bytes.
  bool answer(Read& wait) noexcept {
    try {
      if (const std::size_t size = size_for(wait)) {
        store(wait, size);
        fulfil(wait);
      } else if (can_receive()) {
        return false;
      } else {
        answer_at_end(wait);
      }
    } catch (...) {
      wire.loop().reject_with_caught(wait);
    }
    return true;
  }

  // How many of the bytes that are here answer `wait`, or zero.
  std::size_t size_for(const Read& wait) {
    const std::string_view bytes = input_.view();
    if (wait.unit == Unit::at_most) return std::min(wait.size, bytes.size());
    if (wait.unit == Unit::exactly) return bytes.size() < wait.size ? 0 : wait.size;
    const std::size_t line_feed = input_.find_line_feed();
    const bool is_whole = line_feed != std::string_view::npos;
    const std::string_view line = bytes.substr(0, line_feed);
    if (line.size() - (line.ends_with('\r') && (is_whole || !has_seen_end_) ? 1 : 0) > wait.size) {
      throw std::length_error(text_of(wire.remote_endpoint) + " sent a line of more than " +
                              std::to_string(wait.size) + " bytes");
    }
    if (is_whole) return line_feed + 1;
    return has_seen_end_ ? bytes.size() : 0;
  }

  void fulfil(Read& wait) noexcept {
    wait.flags.reserves = wait.flags.is_provisional = true;
    holders_.push_back(wait);
    wire.loop().fulfil(wait);
  }

  void store(Read& wait, std::size_t size) {
    wait.position = input_.position();
    wait.terminator = "";
    std::string bytes = input_.take(size);
    if (wait.unit == Unit::line && bytes.ends_with('\n')) {
      wait.terminator = bytes.ends_with("\r\n") ? "\r\n" : "\n";
      bytes.resize(size - std::string_view(wait.terminator).size());
    }
    wait.emplace(std::move(bytes));
  }

  void answer_at_end(Read& wait) {
    if (!has_seen_end_) {
      has_told_error_ = wire.error != nullptr;
      return wire.refuse(wait);
    }
    if (!input_.view().empty()) throw ended_within(wait);
    wait.emplace();
    fulfil(wait);
  }

  InputBuffer input_;
  List<Read> reads_;
  List<Read> holders_;  // answered and not yet taken; not counted
  bool has_seen_end_ = false;
  bool has_told_error_ = false;
};

}  // namespace rondo::detail
