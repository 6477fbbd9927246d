#pragma once

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/socket_base.hpp>
#include <boost/asio/writable_pipe.hpp>
#include <boost/asio/write.hpp>
#include <boost/system/system_error.hpp>
#include <rondo/io/linger.hpp>
#include <rondo/io/pipe_transport.hpp>

namespace rondo {
namespace detail {

using TransferHandler = void (*)(boost::system::error_code, std::size_t);

template <class S>
concept AsioReadable = requires(S& stream, boost::asio::mutable_buffer room, TransferHandler handler) {
  stream.async_read_some(room, handler);
};

template <class S>
concept AsioWritable = requires(S& stream, boost::asio::const_buffer bytes, TransferHandler handler) {
  stream.async_write_some(bytes, handler);
};

template <class S>
concept AsioSocket = requires(S& socket) { socket.shutdown(boost::asio::socket_base::shutdown_send); };

template <class S>
concept AsioTls = requires(S& stream) { SSL_get_shutdown(stream.native_handle()); };

/// The socket, pipe or whatever else lies under all layers of an Asio or Beast stream.
template <class S>
auto& bottom_layer(S& stream) {
  if constexpr (requires { stream.next_layer(); }) {
    return bottom_layer(stream.next_layer());
  } else if constexpr (requires { stream.socket(); }) {
    return stream.socket();
  } else {
    return stream;
  }
}

/// Asio's TLS shutdown waits for the peer's notice, and fails on its data. While `shut_down` starts it, this
/// has OpenSSL believe that the notice has come, so that it ends only the outgoing direction.
template <class Ssl, class ShutDown>
void send_closing_notice(Ssl* session, ShutDown shut_down) {
  constexpr int sent = 1;      // SSL_SENT_SHUTDOWN
  constexpr int received = 2;  // SSL_RECEIVED_SHUTDOWN
  const int before = SSL_get_shutdown(session);
  SSL_set_shutdown(session, before | received);
  const ScopeExit restore([&] { SSL_set_shutdown(session, before | sent); });
  shut_down();
}

/// Each handler owns the transport, and so the buffers that Asio was lent.
template <class S>
class AsioTransport final : public Transport {
  using ErrorCode = boost::system::error_code;

 public:
  AsioTransport(S stream, LoopExecutor home)
      : Transport({.reads = AsioReadable<S>, .writes = AsioWritable<S>, .needs_end = AsioTls<S>}),
        stream_(std::move(stream)),
        home_(std::move(home)) {}

  void receive() override {
    if constexpr (AsioReadable<S>) {
      if (is_reading_) return;
      input_.resize(step);
      auto done = handler([this](const ErrorCode& error, std::size_t size) { on_read(error, size); });
      stream_.async_read_some(boost::asio::buffer(input_),
                              boost::asio::bind_cancellation_slot(cancellation_.slot(), std::move(done)));
      is_reading_ = true;
    }
  }

  // Only an operation that can promise to have had no effect heeds this kind.
  void stop_receiving() noexcept override {
    if (is_reading_) cancellation_.emit(boost::asio::cancellation_type::total);
    has_cancelled_ = is_reading_;
  }

  Sent send([[maybe_unused]] std::span<const std::string_view> parts) override {
    if constexpr (AsioWritable<S>) {
      output_.clear();
      for (const std::string_view part : parts) output_.append(part.substr(0, step - output_.size()));
      boost::asio::async_write(stream_, boost::asio::buffer(output_),
                               handler([this](const ErrorCode& error, std::size_t /*size*/) {
                                 check(error, "cannot write to ");
                                 resume_sending();
                               }));
      unacknowledged_ = count_unacknowledged();
    }
    return {output_.size(), true};
  }

  bool end() override {
    has_ended_ = true;
    if constexpr (AsioTls<S>) {
      send_closing_notice(stream_.native_handle(), [this] {
        stream_.async_shutdown(handler([this](const ErrorCode& error) {
          check(error, "cannot end the stream to ");
          resume_sending();
        }));
      });
      return false;
    } else {
      end_bottom_layer(bottom_layer(stream_));
      return true;
    }
  }

  void close(Closing how) noexcept override {
    if (AsioTls<S> && how == Closing::requested && !has_ended_)
      guard([this] { end(); });  // if it can go at once
    auto& bottom = bottom_layer(stream_);
    guard([&] {
      if constexpr (AsioSocket<decltype(bottom)>) {
        Linger::close(Descriptor(bottom.release()), how, false);
      } else if constexpr (requires { bottom.abort(); }) {
        if (how == Closing::broken) bottom.abort();
        bottom.close();
      } else if constexpr (requires { bottom.close(); }) {
        bottom.close();
      }
    });
  }

  bool has_moved() override {
    return std::exchange(unacknowledged_, count_unacknowledged()) != unacknowledged_;
  }

  std::string name() const override { return "the Asio stream"; }

 private:
  static constexpr std::size_t step = std::size_t{64} * 1024;

  template <class Step>
  auto handler(Step next) {
    return boost::asio::bind_executor(home_, [this, alive = shared_from_this(), next](auto... results) {
      if (is_open()) guard([&] { next(results...); });
    });
  }

  int count_unacknowledged() {
    int bytes = 0;
    if constexpr (auto& bottom = bottom_layer(stream_); AsioSocket<decltype(bottom)>)
      ::ioctl(bottom.native_handle(), SIOCOUTQ, &bytes);
    return bytes;
  }

  void check(const ErrorCode& error, const char* action) const {
    if (error) throw boost::system::system_error(error, action + name());
  }

  void on_read(const ErrorCode& error, std::size_t size) {
    is_reading_ = false;
    const bool was_cancelled = std::exchange(has_cancelled_, false);
    const std::string_view bytes(input_.data(), size);
    if (!error || (was_cancelled && error == boost::asio::error::operation_aborted)) return deliver(bytes);
    deliver(bytes);
    if (error == boost::asio::error::eof) return deliver_end();
    check(error, "cannot read from ");
  }

  template <class Bottom>
  static void end_bottom_layer(Bottom& bottom) {
    if constexpr (AsioSocket<Bottom>) {
      bottom.shutdown(boost::asio::socket_base::shutdown_send);
    } else if constexpr (requires { bottom.close(); }) {
      bottom.close();
    }
  }

  S stream_;
  LoopExecutor home_;
  boost::asio::cancellation_signal cancellation_;
  std::string input_;
  std::string output_;
  int unacknowledged_ = 0;
  bool is_reading_ = false;
  bool has_cancelled_ = false;
  bool has_ended_ = false;
};

}  // namespace detail

/// An Asio or Beast stream that can be read or written, or both.
template <class S>
concept AsioStream =
    std::move_constructible<S> && std::is_object_v<S> && (detail::AsioReadable<S> || detail::AsioWritable<S>);

/// Takes over an open Asio stream that has no operation pending: a socket, pipe, serial port, `ssl::stream` or
/// Beast stream. It must be on the current loop's `io_context`. `end()` closes one that has no half-close.
template <AsioStream S>
Stream to_stream(S stream, StreamOptions options = {}) {
  const auto home = detail::internal_executor(detail::current<detail::LoopCore>("to_stream()"));
  if constexpr (std::same_as<S, boost::asio::writable_pipe>) {  // whose own writes would raise SIGPIPE
    using Pipe = detail::PipeTransport;
    detail::Descriptor pipe(stream.release());
    ::fcntl(pipe.get(), F_SETFL, ::fcntl(pipe.get(), F_GETFL) | O_NONBLOCK);
    return Stream(std::make_shared<Pipe>(std::move(pipe), Pipe::Direction::out, Pipe::Mode::non_blocking,
                                         "the Asio pipe"),
                  options);
  } else {
    return Stream(std::make_shared<detail::AsioTransport<S>>(std::move(stream), home), options);
  }
}

}  // namespace rondo
