#pragma once

#include <boost/asio/ssl/stream.hpp>
#include <rondo/io/asio_transport.hpp>
#include <rondo/stream/task_fed_transport.hpp>
#include <rondo/tls/context.hpp>
#include <rondo/tls/tls_records.hpp>
#include <rondo/tls/verification.hpp>

namespace rondo::detail {

/// A TLS session over another stream.
class TlsTransport final : public TaskFedTransport {
  using ErrorCode = boost::system::error_code;

 public:
  TlsTransport(Stream carrier, TlsContexts::Pointer context, std::string peer)
      : TaskFedTransport({.gathers_writes = true, .noun = "TLS stream"}),
        carrier_(std::move(carrier)),
        context_(std::move(context)),
        peer_(std::move(peer)),
        session_(StreamAccess::core(carrier_, "TLS").loop().host.io(), context_->asio) {
    session_.next_layer().take_output_of(native_handle());
    StreamAccess::core(carrier_, "TLS").writer.gathers_writes = false;  // they have been, above this
    carrier_.on_close([] {});                                           // this stream tells of its errors
  }

  SSL* native_handle() noexcept { return session_.native_handle(); }

  Task<> shake_hands(boost::asio::ssl::stream_base::handshake_type role) {
    for (;;) {
      ErrorCode error;
      session_.handshake(role, error);  // NOLINT(bugprone-unused-return-value): it repeats the error code
      send_records();
      if (!error) co_return;
      if (error != boost::asio::error::would_block) throw handshake_error(error);
      session_.next_layer().feed(co_await carrier_.read());
    }
  }

  void receive() override {
    if (is_requesting() || decrypt()) return;
    request(carrier_.read(), [this](std::optional<std::string> bytes) {
      session_.next_layer().feed(std::move(bytes));
      if (!decrypt()) deliver({}, Phase::poll);
    });
  }

  Sent send(std::span<const std::string_view> parts) override {
    std::string& output = session_.next_layer().output;
    const std::string_view plain = parts.front().substr(0, largest_send);
    output.swap(*spare_output);
    for (std::string_view rest = plain; !rest.empty();) {
      ErrorCode error;
      rest.remove_prefix(session_.write_some(boost::asio::buffer(rest), error));
      if (error) throw boost::system::system_error(error, "cannot write to " + peer_);
    }
    Task<> written = send_records();
    if (carrier_.is_open() && carrier_.queued_bytes() == 0) return {plain.size()};
    resume_after(std::move(written));
    return {plain.size(), true};
  }

  bool end() override {
    send_notice();
    resume_after(carrier_.end());
    return false;
  }

  void close(Closing how) noexcept override {
    stop_receiving();
    const Stream carrier = StreamAccess::share(carrier_, "TLS");
    try {
      if (how != Closing::broken && !has_ended_ && carrier.is_open()) send_notice();
    } catch (const std::exception&) {
      how = Closing::broken;
    }
    carrier_ = {};
    // An alert for the peer is worth delivering, and the lack of a notice shows the fault.
    if (how == Closing::broken && !has_alerted_) carrier.abort();
    if (how == Closing::requested && carrier.queued_bytes() == 0)
      carrier.close();  // or it would drop the notice
  }

  std::string name() const override { return peer_; }

 private:
  static constexpr std::size_t record_size = std::size_t{16} * 1024;

  static constexpr std::size_t largest_send = 16 * record_size;

  // One for the loop: an idle session needs none, and the allocator would hand a large one back to the system.
  RONDO_VISIBLE static inline constinit LoopLocal<std::string> spare_output;

  boost::system::system_error handshake_error(const ErrorCode& error) {
    const char* const fault = certificate_fault(native_handle());
    return {error, "the TLS handshake with " + peer_ + " failed" + (fault ? std::string(": ") + fault : "")};
  }

  Task<> send_records() {
    std::string records = std::exchange(session_.next_layer().output, {});
    Task<> written;
    if (!records.empty() && !has_ended_) written = carrier_.write(records);
    records.clear();
    if (records.capacity() > spare_output->capacity()) records.swap(*spare_output);
    return written;
  }

  void send_notice() {
    ErrorCode ignored;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    send_closing_notice(native_handle(), [&] { session_.shutdown(ignored); });
    send_records();
    has_ended_ = true;
  }

  // False if there was nothing to deliver.
  bool decrypt() {
    std::string plain;
    std::array<char, record_size> record;
    ErrorCode error;
    while (!error) plain.append(record.data(), session_.read_some(boost::asio::buffer(record), error));
    const bool is_fault = error != boost::asio::error::would_block && error != boost::asio::error::eof;
    has_alerted_ = send_records().valid() && is_fault;
    const bool has_bytes = !plain.empty();
    // No read may come back here before the fault is told, since OpenSSL tells it once.
    if (has_bytes) deliver(std::move(plain), is_fault ? Phase::any : Phase::poll);
    if (is_fault) throw boost::system::system_error(error, "cannot read from " + peer_);
    if (error == boost::asio::error::eof) deliver_end(Phase::poll);
    return has_bytes || error == boost::asio::error::eof;
  }

  std::shared_ptr<TlsTransport> self() { return std::static_pointer_cast<TlsTransport>(shared_from_this()); }

  // As a Promise, so that no shutdown aborts it under a write that is shielded.
  void resume_after(Task<> task) {
    task.share().then([self = self()] { self->resume_sending(); },
                      [self = self()](const std::exception_ptr& error) { self->break_off(error); });
  }

  // What the carrier still holds may be the peer's reason for breaking it.
  void break_off(const std::exception_ptr& error) noexcept {
    if (!is_open() || carrier_.is_open()) return fail(error);
    const auto on_bytes = [self = self(), error](const std::optional<std::string>& bytes) {
      if (!bytes || !self->is_open()) return self->fail(error);
      self->guard([&] {
        self->session_.next_layer().feed(bytes);
        self->decrypt();
      });
      self->break_off(error);
    };
    guard([&] { carrier_.read().share().then(on_bytes, [self = self(), error] { self->fail(error); }); });
  }

  Stream carrier_;
  const TlsContexts::Pointer context_;
  const std::string peer_;
  boost::asio::ssl::stream<TlsRecords> session_;
  bool has_ended_ = false;
  bool has_alerted_ = false;
};

}  // namespace rondo::detail
