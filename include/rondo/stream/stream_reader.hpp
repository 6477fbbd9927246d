#pragma once

#include <rondo/promise/conservation.hpp>
#include <rondo/stream/input_buffer.hpp>
#include <rondo/stream/stream_state.hpp>
#include <stdexcept>

namespace rondo::detail {

/// Answers a stream's reads, in order. It receives only while a read waits, so a program that stops reading
/// holds its peer back.
class StreamReader {
 public:
  using Result = std::optional<std::string>;
  enum class Unit : std::uint8_t { at_most, exactly, line, all };

  explicit StreamReader(StreamState& stream) noexcept : stream_(stream), has_seen_end_(!stream.traits.reads) {}

  Task<Result> read(Unit unit, std::size_t size) {
    auto wait = stream_.loop().make<Read>(*this, unit, size);
    const bool is_first = reads_.empty();
    read_ahead_ = 0;
    if (is_first && answer_at_once(*wait)) return make_handle<true>(std::move(wait));
    reads_.push_back(*Ref(wait).leak());
    if (is_first && input_.empty() && can_receive()) {
      request();
    } else if (is_first) {
      serve_soon();
    }
    return make_handle<true>(std::move(wait));
  }

  /// Until the next read, receives up to `size` more bytes unasked.
  void read_ahead(std::size_t size) noexcept {
    read_ahead_ = input_.size() + std::min(size, SIZE_MAX - input_.size());
    serve();
  }

  /// For a stream that is about to go, and whose source stays.
  std::string take_unread() { return input_.take(input_.size()); }

  bool is_idle() const noexcept { return reads_.empty(); }
  bool has_seen_end() const noexcept { return has_seen_end_; }
  bool has_bytes() const noexcept { return !input_.empty(); }

  /// Whether a read has passed on the error that closed the stream.
  bool has_told_error() const noexcept { return has_told_error_; }

  template <class Bytes>
  void on_bytes(Bytes bytes, bool is_poll_phase) noexcept {
    stream_.guard([&] { input_.append(std::move(bytes)); });
    on_answer(is_poll_phase);
  }

  void on_end(bool is_poll_phase) noexcept {
    has_seen_end_ = true;
    on_answer(is_poll_phase);
  }

  /// Answers the reads that can be answered, and asks for more bytes for the next.
  void serve() noexcept {
    while (Read* wait = reads_.pop_front()) {
      while (!misplaced_.empty()) put_first_misplaced_in_order();
      if (!answer(*wait)) {
        reads_.push_front(*wait);
        break;
      }
      wait->release();
    }
    const bool wants_more = !reads_.empty() || input_.size() < read_ahead_;
    if (wants_more && can_receive()) return request();
    if (std::exchange(has_asked_, false) && stream_.is_open) stream_.transport->stop_receiving();
    stream_.on_idle();
  }

  void serve_soon() noexcept { serve_job_.queue_as_microtask(); }

  void abandon() noexcept {
    while (Read* wait = reads_.pop_front()) wait->release();
  }

 private:
  /// Linked in `reads_` while it waits, and then in `holders_` or `misplaced_` until its bytes are taken or
  /// given back.
  struct Read final : PooledState<Read, Result>, detail::Link {
    Read(StreamReader& from, Unit wanted, std::size_t limit) noexcept
        : PooledState(from.stream_.loop().pending_key, true),
          reader(from),
          alive(&from.stream_),
          size(limit),
          unit(wanted) {}
    ~Read() { leave_holders(); }

    StateBase* on_abort(Realm& realm) noexcept override {
      const auto count = Ref<StateBase>::adopt(this);
      unlink();
      StateBase::on_abort(realm);
      reader.on_withdrawn();
      return nullptr;
    }

    void give_back() noexcept override {
      leave_holders();
      recall_value();
      if (value) reader.take_back(*this);
    }

    void confirm_value() override {
      while (is_misplaced) reader.put_first_misplaced_in_order();
      leave_holders();
      recall_value();
      if (reader.is_out_of_order(*this)) [[unlikely]]
        reader.put_in_order(*this);
      if (late_error) std::rethrow_exception(late_error);
    }

    void recall_value() noexcept {
      if (const auto kept = std::move(copy)) value = std::move(*kept);
    }

    void leave_holders() noexcept {
      flags.is_provisional = is_misplaced = false;
      if (is_linked()) unlink();
    }

    StreamReader& reader;
    Ref<StreamState> alive;
    std::size_t size;
    std::uint64_t position = 0;
    // Its true value, while earlier bytes may come back. `with_timeout` and its like move the other elsewhere.
    std::unique_ptr<Result> copy;
    std::exception_ptr late_error;  // from answering it anew
    Unit unit;
    std::uint8_t terminator_size = 0;
    bool is_misplaced = false;
  };

  bool can_receive() const noexcept { return stream_.is_open && !has_seen_end_; }

  void request() noexcept {
    if (has_asked_ || is_serve_posted_) return;
    has_asked_ = is_asking_ = true;
    stream_.guard([this] { stream_.transport->receive(); });
    is_asking_ = false;
  }

  // A transport that always has bytes would otherwise keep the loop in its microtasks.
  void on_answer(bool is_poll_phase) noexcept {
    has_asked_ = false;
    if (is_poll_phase && !is_asking_) return serve();
    serve_in_poll_phase();
  }

  void serve_in_poll_phase() noexcept {
    if (std::exchange(is_serve_posted_, true)) return;
    stream_.post([this] {
      is_serve_posted_ = false;
      serve();
    });
  }

  void on_withdrawn() noexcept {
    if (reads_.empty()) return serve();
    serve_soon();
  }

  void return_bytes(Read& wait) {
    wait.value->append(std::string_view("\r\n").substr(2 - wait.terminator_size));
    input_.give_back(wait.position, std::move(*wait.value));
    wait.value.reset();
  }

  void take_back(Read& wait) noexcept {
    if (stream_.loop().is_retired()) return;
    try {
      return_bytes(wait);
    } catch (const std::bad_alloc&) {
      at_home_of(wait, [this](Realm& /*realm*/) { lose_input(); });
      return;
    }
    while (!holders_.empty() && holders_.back().position >= wait.position) {
      Read& later = holders_.back();
      later.unlink();
      later.is_misplaced = true;
      misplaced_.push_front(later);
    }
    if (!reads_.empty()) at_home_of(wait, [this](Realm& /*realm*/) { serve_soon(); });
  }

  // What follows a gap must not be read, nor an end.
  void lose_input() noexcept {
    input_ = {};
    has_seen_end_ = false;
    if (!stream_.is_open) stream_.error = std::current_exception();
    stream_.close(Transport::Closing::broken, std::current_exception());
  }

  // Whether it holds bytes or the end, while earlier bytes have come back.
  bool is_out_of_order(const Read& wait) const noexcept {
    return !input_.empty() && (!wait.value || input_.position() <= wait.position);
  }

  RONDO_COLD void put_in_order(Read& wait) noexcept {
    try {
      // It takes no more than it held, since later reads may hold what follows.
      if (wait.value && wait.unit == Unit::at_most) wait.size = wait.value->size();
      if (wait.value) return_bytes(wait);
    } catch (const std::bad_alloc&) {
      wait.late_error = std::current_exception();
      return lose_input();
    }
    try {
      wait.late_error = nullptr;
      if (!try_to_fill(wait)) throw ended_within(wait);
    } catch (...) {
      wait.late_error = std::current_exception();
    }
  }

  // Bytes that came back belong to reads that have been answered, before those that still wait.
  void put_first_misplaced_in_order() noexcept {
    Read& holder = *misplaced_.pop_front();
    holder.is_misplaced = false;
    holders_.push_back(holder);
    if (holder.flags.taken && !holder.copy) return;
    if (holder.copy) holder.value.swap(*holder.copy);
    if (is_out_of_order(holder)) put_in_order(holder);
    if (holder.copy) holder.value.swap(*holder.copy);
  }

  RONDO_COLD static void keep_copy(Read& wait) noexcept {
    try {
      wait.copy = std::make_unique<Result>(wait.value);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is put in order when it is taken
    }
  }

  ClosedError ended_within(const Read& wait) const {
    const std::string part = std::to_string(input_.size()) + " of " + std::to_string(wait.size);
    return ClosedError{stream_.peer() + " ended the stream after " + part + " bytes"};
  }

  [[noreturn]] void refuse_size(const char* what, const Read& wait) const {
    throw std::length_error(stream_.peer() + what + std::to_string(wait.size) + " bytes");
  }

  RONDO_HOT void fulfil(Read& wait) noexcept {
    wait.flags.reserves = wait.flags.is_provisional = true;
    if (!holders_.empty()) [[unlikely]]
      keep_copy(wait);
    holders_.push_back(wait);
    stream_.loop().fulfil(wait);
  }

  // Aborted code waits for a tick, by when it has withdrawn. So does an error, which is to fail the Task.
  RONDO_HOT bool answer_at_once(Read& wait) noexcept {
    if (input_.empty() || !misplaced_.empty() || must_hold(stream_.loop())) return false;
    try {
      const bool is_filled = (wait.unit == Unit::line && fill_with_fresh_line(wait)) || try_to_fill(wait);
      if (!is_filled) return false;
    } catch (const std::exception&) {
      return false;
    }
    wait.yields_to_abort = true;
    fulfil(wait);
    return true;
  }

  // False if `wait` needs more bytes.
  bool answer(Read& wait) noexcept {
    try {
      if (!try_to_fill(wait)) {
        if (can_receive()) return false;
        if (!has_seen_end_) {
          has_told_error_ = stream_.error != nullptr;
          stream_.refuse(wait);
          return true;
        }
        if (!input_.empty()) throw ended_within(wait);
        wait.position = input_.position();
        wait.emplace();
      }
      fulfil(wait);
    } catch (...) {
      stream_.loop().reject_with_caught(wait);
    }
    return true;
  }

  // The common case of `try_to_fill`, with one search and one copy.
  RONDO_HOT bool fill_with_fresh_line(Read& wait) {
    const std::string_view line = input_.whole_fresh_line();
    if (line.empty() || line.size() > wait.size) return false;
    wait.terminator_size = line.size() > 1 && line[line.size() - 2] == '\r' ? 2 : 1;
    wait.position = input_.position();
    wait.emplace(std::in_place, line.data(), line.size() - wait.terminator_size);
    input_.drop_fresh_line(line.size());
    return true;
  }

  bool try_to_fill(Read& wait) {
    wait.terminator_size = 0;
    const std::size_t size = size_for(wait);
    if (size == 0) return false;
    wait.position = input_.position();
    std::string bytes = input_.take(size);
    bytes.resize(size - wait.terminator_size);
    wait.destroy_value();
    wait.emplace(std::move(bytes));
    return true;
  }

  // How many of the bytes that are here answer `wait`, or zero.
  std::size_t size_for(Read& wait) {
    const std::size_t available = input_.size();
    switch (wait.unit) {
      case Unit::at_most:
        return std::min(wait.size, available);
      case Unit::exactly:
        return available < wait.size ? 0 : wait.size;
      case Unit::line:
        return size_of_line(wait);
      case Unit::all:
        if (available > wait.size) refuse_size(" sent more than ", wait);
    }
    return has_seen_end_ ? available : 0;
  }

  std::size_t size_of_line(Read& wait) {
    const std::size_t end = input_.find_line_feed();
    const bool is_whole = end != input_.size();
    const bool may_have_terminator = is_whole || !has_seen_end_;
    const std::size_t returns = may_have_terminator && end != 0 && input_.at(end - 1) == '\r' ? 1 : 0;
    if (end - returns > wait.size) refuse_size(" sent a line of more than ", wait);
    if (!is_whole) return has_seen_end_ ? end : 0;
    wait.terminator_size = static_cast<std::uint8_t>(1 + returns);
    return end + 1;
  }

  StreamState& stream_;
  InputBuffer input_;
  List<Read> reads_;
  List<Read> holders_;    // these two are not counted
  List<Read> misplaced_;  // holders of bytes that come after some which have been given back
  StreamJob<StreamReader> serve_job_{stream_, *this, &StreamReader::serve};
  std::size_t read_ahead_ = 0;
  bool has_seen_end_;
  bool has_told_error_ = false;
  bool has_asked_ = false;
  bool is_asking_ = false;
  bool is_serve_posted_ = false;
};

/// The step from a read of all bytes to their text, which goes back as those would.
struct ToWholeText : OnlyPassesValueOn {
  struct Text : WholeValue {};  // not the item itself, so it is never swapped for an earlier one

  void operator()(Realm& realm, State<StreamReader::Result>& input, State<std::string>& output,
                  const Where& /*where*/) const noexcept {
    if (input.is_rejected()) return realm.pass_failure(output, &input);
    if (!store_or_reject(realm, output, [&] { return input.take<true>().value_or(std::string()); })) return;
    pass_reservation<Text>(realm, output, input);
    realm.fulfil(output);
  }
};

}  // namespace rondo::detail
