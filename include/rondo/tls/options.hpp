#pragma once

#include <filesystem>
#include <rondo/loop/clock.hpp>
#include <string_view>

namespace rondo::tls {

/// Files are in PEM format.
struct ClientOptions {
  /// The authorities to trust, in place of the system's.
  std::filesystem::path ca_file = {};
  /// A certificate, with its chain, and its key, for a server that asks for one.
  std::filesystem::path cert_file = {};
  std::filesystem::path key_file = {};
  /// The protocols to offer, best first, as in `"h2,http/1.1"`.
  std::string_view alpn = {};
  /// False accepts any certificate for any host, and so any impostor.
  bool verify = true;
  Delay handshake_timeout = std::chrono::seconds(10);
};

/// Files are in PEM format.
struct ServerOptions {
  /// The server's certificate, with its chain, and its key. Without `key_file`, the key is in `cert_file`.
  std::filesystem::path cert_file = {};
  std::filesystem::path key_file = {};
  /// If set, each client needs a certificate from one of these authorities.
  std::filesystem::path client_ca_file = {};
  /// The protocols to accept, best first. A client that offers only others is refused.
  std::string_view alpn = {};
  Delay handshake_timeout = std::chrono::seconds(10);
};

}  // namespace rondo::tls
