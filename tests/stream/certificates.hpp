#pragma once

#include <rondo/process.hpp>
#include <rondo/tls.hpp>

#include "io/folder.hpp"

namespace test {

/// Makes `name.pem` and `name.key` in `folder`, self-signed, for `alternative_names` if there are any.
inline void make_certificate(const std::filesystem::path& folder, const std::string& name,
                             const std::string& alternative_names) {
  rondo::process::Command command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                  "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=" + name, "-keyout",
                                  name + ".key", "-out", name + ".pem");
  if (!alternative_names.empty()) command.arg("-addext").arg("subjectAltName=" + alternative_names);
  const auto result = rondo::run([&] { return rondo::process::run(command.cwd(folder)); });
  BOOST_REQUIRE_MESSAGE(result.code == 0, result.err);
}

/// `server` is for localhost and 127.0.0.1, and `localhost` has only its common name.
inline std::filesystem::path pem(const std::string& file) {
  struct Certificates : Folder {
    Certificates() {
      make_certificate(folder, "server", "DNS:localhost,IP:127.0.0.1,DNS:*.example.test");
      make_certificate(folder, "client", "");
      make_certificate(folder, "localhost", "");
    }
  };
  static const Certificates certificates;
  return certificates.folder / file;
}

/// A fixture, since no loop can be run inside another's test.
struct WithCertificates {
  const rondo::tls::ServerOptions serving{.cert_file = pem("server.pem"), .key_file = pem("server.key")};
  const rondo::tls::ClientOptions trusting{.ca_file = pem("server.pem")};
};

}  // namespace test
