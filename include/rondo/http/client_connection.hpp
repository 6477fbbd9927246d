#pragma once

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/http/wire.hpp>
#include <rondo/interop/use_task.hpp>
#include <rondo/net/connect.hpp>
#include <rondo/tls/verification.hpp>

namespace rondo::detail {

/// Whom a connection is to, and how it was checked. It serves only requests that ask for the same.
struct Route {
  bool is_secure = false;
  std::string host;
  std::uint16_t port = 0;
  std::string ca_file;
  bool verifies = true;

  bool operator==(const Route&) const = default;
};

// NOLINTBEGIN(bugprone-unused-return-value): Asio also returns the error code that it is given

/// A client's connection, with or without TLS. It must outlive its Tasks, so only a coroutine that owns it may
/// await them.
class ClientConnection {
  using Socket = boost::asio::ip::tcp::socket;
  using Transfer = std::tuple<ErrorCode, std::size_t>;

 public:
  ClientConnection(Route to, Socket socket) : route(std::move(to)), socket_(std::move(socket)) {
    ErrorCode ignored;
    socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
    socket_.non_blocking(true);
  }
  ClientConnection(const ClientConnection&) = delete;
  ClientConnection& operator=(const ClientConnection&) = delete;

  const Route route;

  /// Starts TLS. Fails with OpenSSL's reason if the certificate is not trusted, or is for another host.
  Task<> secure(boost::asio::ssl::context& context) {
    SSL* const ssl = tls_.emplace(socket_, context).native_handle();
    expect_host(ssl, route.host, route.verifies);
    try {
      co_await tls_->async_handshake(boost::asio::ssl::stream_base::client, use_task);
    } catch (const boost::system::system_error& failure) {
      const char* const fault = certificate_fault(ssl);
      throw boost::system::system_error(failure.code(), fault ? fault : "the TLS handshake failed");
    }
  }

  /// Sends a request and reads its response. Fails with `boost::system::system_error`.
  /// Both go on at once, since a server may answer before it has read the request, and read no more until then.
  Task<http::Response> exchange(std::string_view head, std::string_view body, bool is_head, HttpLimits limits) {
    has_heard_ = is_sent_ = false;
    return with_group([=, this](TaskGroup& group) {
      group.add(send(head, body));
      return receive_final(is_head, limits);
    });
  }

  /// Whether the server has sent any of its answer to the latest request.
  bool has_heard() const noexcept { return has_heard_; }

  /// After an exchange: whether it ended cleanly, and the server has neither closed nor sent more since.
  bool is_reusable() noexcept {
    if (!is_sent_ || !reader_.parser().keep_alive() || reader_.has_unparsed_bytes()) return false;
    if (tls_) {
      SSL* const ssl = tls_->native_handle();
      if (::SSL_has_pending(ssl) != 0 || BIO_pending(::SSL_get_rbio(ssl)) != 0) return false;
    }
    char byte = 0;
    ErrorCode error;
    socket_.receive(boost::asio::buffer(&byte, 1), Socket::message_peek, error);
    return error == boost::asio::error::would_block;
  }

 private:
  // A failure is left to the reading side, which may yet find the server's reason for it, such as a 413.
  Task<> send(std::string_view bytes, std::string_view more) {
    const auto token = boost::asio::as_tuple(use_task);
    while (!bytes.empty()) {
      const auto buffer = boost::asio::const_buffer(bytes.data(), bytes.size());
      auto writing = tls_ ? tls_->async_write_some(buffer, token) : socket_.async_write_some(buffer, token);
      const Transfer sent = co_await writing;
      if (std::get<0>(sent)) co_return;
      bytes.remove_prefix(std::get<1>(sent));
      if (bytes.empty()) std::swap(bytes, more);
    }
    is_sent_ = true;
  }

  Task<http::Response> receive_final(bool is_head, HttpLimits limits) {
    for (;;) {
      http::Response response = co_await receive(is_head, limits);
      if (response.status < 100 || response.status == 101)
        throw boost::system::system_error(HttpError::bad_status);
      if (response.status < 200) continue;
      ErrorCode ignored;
      const bool wants_rest = response.ok() && reader_.parser().keep_alive();
      if (!is_sent_ && !wants_rest) socket_.close(ignored);
      co_return std::move(response);
    }
  }

  Task<http::Response> receive(bool is_head, HttpLimits limits) {
    const auto token = boost::asio::as_tuple(use_task);
    http::Response response;
    reader_.start(limits);
    reader_.parser().skip(is_head);
    ErrorCode error = reader_.parse(response);
    while (!error && !reader_.parser().is_done()) {
      const boost::asio::mutable_buffer space = reader_.space();
      auto reading = tls_ ? tls_->async_read_some(space, token) : socket_.async_read_some(space, token);
      const Transfer read = co_await reading;
      reader_.commit(std::get<1>(read));
      has_heard_ = has_heard_ || std::get<1>(read) != 0;
      // TLS gives `eof` only after the server's own notice, so a third party cannot cut a body short unseen.
      error = std::get<0>(read);
      if (error == boost::asio::error::eof) {
        error = reader_.parse_end(response);
      } else if (!error) {
        error = reader_.parse(response);
      }
    }
    if (!error) co_return std::move(response);
    co_await next_microtask();  // throws if an abort was the cause
    throw boost::system::system_error(error);
  }

  Socket socket_;
  std::optional<boost::asio::ssl::stream<Socket&>> tls_;
  MessageReader<false> reader_;
  bool has_heard_ = false;
  bool is_sent_ = false;
};

// NOLINTEND(bugprone-unused-return-value)

}  // namespace rondo::detail
