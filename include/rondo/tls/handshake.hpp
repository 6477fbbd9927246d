#pragma once

#include <rondo/net/connect.hpp>
#include <rondo/tls/tls_transport.hpp>

namespace rondo {
namespace tls {

/// What a handshake has agreed on.
struct Session {
  /// As in `TLSv1.3`.
  std::string version;
  /// The protocol that ALPN chose, or empty.
  std::string protocol;
  /// The subject of the peer's certificate, as in `CN=billing,O=Example`, or empty if it has none.
  std::string peer_subject;
};

}  // namespace tls

namespace detail {

inline std::string subject_of(const X509* certificate) {
  if (!certificate) return {};
  const std::unique_ptr<BIO, int (*)(BIO*)> text(::BIO_new(::BIO_s_mem()), ::BIO_free);
  if (!text || ::X509_NAME_print_ex(text.get(), ::X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) < 0) {
    throw std::bad_alloc();
  }
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, bytes + size};
}

inline tls::Session describe_session(const SSL* session) {
  const unsigned char* protocol = nullptr;
  unsigned size = 0;
  ::SSL_get0_alpn_selected(session, &protocol, &size);
  return {::SSL_get_version(session),
          {protocol, protocol + size},
          subject_of(::SSL_get0_peer_certificate(session))};
}

/// One side of a handshake, with all of its options copied.
struct Handshake {
  TlsSettings settings;
  Delay limit;
  std::string host;  // for a client
  bool verifies = true;

  static Handshake of_client(std::string host, const tls::ClientOptions& options) {
    return {TlsSettings::of(options), options.handshake_timeout, std::move(host), options.verify};
  }
};

inline Task<Stream> secure(Stream carrier, Handshake handshake) {
  using Role = boost::asio::ssl::stream_base;
  const StreamCore& below = StreamAccess::core(carrier, "TLS");
  if (!below.traits.reads || !below.traits.writes)
    misuse("TLS needs a stream that can be both read and written");
  const bool is_server = handshake.settings.is_server;
  const std::string peer = is_server ? below.peer() : handshake.host;
  // The carrier's limit on a stalled write sees the peer's progress, which this stream's would not.
  const StreamOptions options{below.writer.options.max_queued_bytes, no_time_limit};
  TlsContexts::Pointer context = co_await tls_contexts->get(handshake.settings);
  if (is_aborted()) throw AbortError();
  const auto transport = std::make_shared<TlsTransport>(std::move(carrier), std::move(context), peer);
  if (!is_server) expect_host(transport->native_handle(), handshake.host, handshake.verifies);
  try {
    co_await with_timeout(transport->shake_hands(is_server ? Role::server : Role::client), handshake.limit);
  } catch (const TimeoutError&) {
    throw TimeoutError("the TLS handshake with " + peer + " took more than " +
                       std::to_string(handshake.limit.duration().count()) + " ms");
  }
  Stream stream(transport, options);
  StreamAccess::core(stream, "TLS").details = describe_session(transport->native_handle());
  co_return stream;
}

inline Task<Stream> connect_securely(std::uint16_t port, Handshake handshake) {
  co_await tls_contexts->get(handshake.settings);  // first, so that a bad file troubles no server
  net::Socket socket = co_await net::connect(handshake.host, port);
  co_return co_await secure(std::move(socket), std::move(handshake));
}

}  // namespace detail

// Each fails with a `boost::system::system_error` that names the peer or the file and the cause, or with
// `TimeoutError`, and then closes the stream that it was given.
namespace tls {

/// Takes over `stream`, and speaks TLS over it to a server whose certificate must be for `host`, a name or an
/// IP address.
inline Task<Stream> client(Stream stream, std::string host, const ClientOptions& options = {}) {
  return detail::secure(std::move(stream), detail::Handshake::of_client(std::move(host), options));
}

/// Takes over `stream`, and speaks TLS over it to a client.
inline Task<Stream> server(Stream stream, const ServerOptions& options) {
  return detail::secure(std::move(stream), {detail::TlsSettings::of(options), options.handshake_timeout, {}});
}

/// `net::connect`, and then `client`.
inline Task<Stream> connect(std::string host, std::uint16_t port, const ClientOptions& options = {}) {
  return detail::connect_securely(port, detail::Handshake::of_client(std::move(host), options));
}

/// Throws `UsageError` unless `stream` came from one of the functions above.
inline Session session(const Stream& stream) {
  const auto* found = std::any_cast<Session>(&detail::StreamAccess::core(stream, "tls::session()").details);
  if (!found)
    detail::misuse("tls::session() needs a stream from tls::connect(), tls::client() or tls::server()");
  return *found;
}

}  // namespace tls
}  // namespace rondo
