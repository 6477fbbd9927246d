#pragma once

#include <rondo/promise/async_generator.hpp>
#include <rondo/stream/stream_core.hpp>

namespace rondo {
namespace detail {
struct StreamAccess;
}  // namespace detail

/// Bytes in order, both ways or one: a socket, a TLS session, a pipe, a file, or a `Transport` of your own.
/// Destroying it closes it once its pending reads and writes have finished, and delivers what was written.
///
/// Reads are answered in the order of the calls, and give `nullopt` once the peer has ended the stream. No
/// abort loses bytes: those that a read got but that nobody took from its Task go back. A fault closes the
/// stream, and fails its waits with an error that names the peer.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class Stream {
  using Unit = detail::StreamReader::Unit;

 public:
  /// An empty handle, to be assigned later.
  Stream() = default;

  /// A stream of the current loop over `transport`.
  explicit Stream(std::shared_ptr<Transport> transport, StreamOptions options = {}) {
    auto& loop = detail::current<detail::LoopCore>("a Stream");
    if (!transport || detail::StreamCore::is_in_use(*transport)) {
      detail::misuse("a Stream needs a Transport of its own, but this one is null or in use");
    }
    core_ = detail::Ref(new detail::StreamCore(loop, std::move(transport), options));
    core_->add_handle();
  }

  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream other) noexcept {
    core_.swap(other.core_);
    return *this;
  }
  ~Stream() {
    if (core_) drop();
  }

  /// The next bytes to arrive: at least one, and at most `max_size`.
  [[nodiscard]] Task<std::optional<std::string>> read(std::size_t max_size = default_max_read) const {
    if (max_size == 0) detail::misuse("read() needs room for at least one byte");
    return reader("read()").read(Unit::at_most, max_size);
  }

  /// The next `size` bytes. Fails with `ClosedError` if the stream ends among them; they can still be read.
  [[nodiscard]] Task<std::optional<std::string>> read_exactly(std::size_t size) const {
    detail::StreamReader& input = reader("read_exactly()");
    if (size == 0) return Task<std::optional<std::string>>::resolve(std::string());
    return input.read(Unit::exactly, size);
  }

  /// The next line, without its LF or CR LF; the stream's last line needs neither. Fails with
  /// `std::length_error` as soon as the line exceeds `max_size`; its bytes can still be read.
  [[nodiscard]] Task<std::optional<std::string>> read_line(std::size_t max_size = default_max_line) const {
    return reader("read_line()").read(Unit::line, max_size);
  }

  /// All bytes up to the end. Fails with `std::length_error` as soon as there are more than `max_size`; they
  /// can still be read.
  [[nodiscard]] Task<std::string> read_all(std::size_t max_size = default_max_all,
                                           detail::Where where = detail::Where::current()) const {
    const auto all = reader("read_all()").read(Unit::all, max_size);
    return detail::chain<true, std::string, detail::ToWholeText>(core_->loop(), *detail::Access::state(all),
                                                                 where);
  }

  /// What `read(max_size)` gives, until the end. The generator keeps the stream open.
  [[nodiscard]] AsyncGenerator<std::string> chunks(std::size_t max_size = default_max_read) const {
    if (max_size == 0) detail::misuse("chunks() needs room for at least one byte");
    reader("chunks()");
    return yield_chunks(Stream(core_), max_size);
  }

  /// Sends `bytes`, which need not outlive the call, after all earlier writes. Fulfilled once the system has
  /// taken them, so awaiting it keeps to the peer's pace. If nobody awaits it, its failure never ends the loop.
  ///
  /// Aborting a write that has not begun withdraws it. Aborting one that has closes the stream.
  Task<> write(std::string_view bytes) const { return write(bytes, nullptr); }

  /// The same, and a large string that has to wait is not copied.
  template <std::same_as<std::string> String>
  Task<> write(String&& bytes) const {
    return write(bytes, &bytes);
  }

  /// Ends the outgoing direction after all earlier writes. Reading goes on until the peer ends its own.
  Task<> end() const {
    if (writable("end()").is_endless) return write({});
    return core_->held.unless_aborted([kept = core_] { return kept->writer.end(); });
  }

  /// Closes the stream now, and waits fail with `ClosedError`. Writes that cannot go at once are dropped, and
  /// then it closes as by `abort`.
  void close() const {
    detail::StreamCore& core = at_home("close()");
    core.held.flush();
    core.writer.flush();
    core.close(Transport::Closing::requested, nullptr);
  }

  /// Closes the stream now, so that it does not look complete: TCP is reset, TLS omits its closing notice, and
  /// a file that was being replaced stays as it was. Waits fail with `reason`, or else with `ClosedError`.
  void abort(std::exception_ptr reason = nullptr) const {
    detail::StreamCore& core = at_home("abort()");
    core.held.flush();
    core.close(Transport::Closing::broken, std::move(reason));
  }

  /// Calls `listener()` or `listener(error)` once, in the close phase after the stream has closed.
  /// `error` is a null `std::exception_ptr` unless a fault closed it.
  template <class F>
    requires Callback<F, const std::exception_ptr&> || Callback<F>
  void on_close(F&& listener) const {
    auto& event = at_home("on_close()").close_event();
    if constexpr (Callback<F, const std::exception_ptr&>) {
      event.once(std::forward<F>(listener)).detach();
    } else {
      auto call = [kept = std::forward<F>(listener)](const std::exception_ptr&) mutable { return kept(); };
      event.once(std::move(call)).detach();
    }
  }

  /// Settles at the close event. Fails with the fault that closed the stream, if one did.
  Task<> closed() const {
    return at_home("closed()").close_event().once().then([](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }

  bool is_open() const noexcept { return core_ && core_->is_open; }

  /// How many written bytes the system has yet to take.
  std::size_t queued_bytes() const { return checked("queued_bytes()").writer.queued_bytes(); }

 protected:
  detail::StreamCore& checked(const char* caller) const {
    if (!core_)
      detail::misuse(caller, " was used on an empty Socket or Stream: it was moved from, or never opened");
    return *core_;
  }

 private:
  friend struct detail::StreamAccess;

  explicit Stream(detail::Ref<detail::StreamCore> core) noexcept : core_(std::move(core)) {
    core_->add_handle();
  }

  detail::StreamCore& at_home(const char* caller) const {
    if (&checked(caller).loop() != &detail::current<detail::LoopCore>(caller)) {
      detail::misuse(caller, " was used on a Stream or Socket of another loop; use loop.post()");
    }
    return *core_;
  }

  detail::StreamReader& reader(const char* caller) const {
    if (!at_home(caller).traits.reads) detail::misuse(caller, " was used on a stream that can only be written");
    return core_->reader;
  }

  detail::StreamCore& writable(const char* caller) const {
    if (!at_home(caller).traits.writes) detail::misuse(caller, " was used on a stream that can only be read");
    return *core_;
  }

  RONDO_HOT Task<> write(std::string_view bytes, std::string* owner) const {
    detail::StreamCore& core = writable("write()");
    if (detail::must_hold(core.loop())) [[unlikely]]
      return hold_write(bytes);
    return core.writer.write(bytes, owner);
  }

  RONDO_COLD Task<> hold_write(std::string_view bytes) const {
    return core_->held.unless_aborted(
        [kept = core_, copy = std::string(bytes)] { return kept->writer.write(copy); });
  }

  void drop() noexcept {
    const LoopExecutor& home = core_->executor;
    if (home.running_in_this_thread()) return core_->drop_handle(home.core().unwindings.depth());
    try {
      LoopExecutor(home).execute(
          [core = std::move(core_), depth = detail::exceptions_in_flight()] { core->drop_handle(depth); });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it closes with its loop instead
    }
  }

  static AsyncGenerator<std::string> yield_chunks(Stream stream, std::size_t max_size) {
    while (std::optional<std::string> chunk = co_await stream.read(max_size)) co_yield std::move(*chunk);
  }

  detail::Ref<detail::StreamCore> core_;
};

namespace detail {

struct StreamAccess {
  static StreamCore& core(const Stream& stream, const char* caller) { return stream.at_home(caller); }

  /// Another handle, which keeps the stream open.
  static Stream share(const Stream& stream, const char* caller) { return Stream(Ref(&stream.at_home(caller))); }
};

}  // namespace detail
}  // namespace rondo
