#pragma once

#include <boost/asio/error.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/system/system_error.hpp>
#include <string>

namespace rondo::detail {

/// Has a client's session name `host` to the server and, if it `verifies`, accept only a certificate with that
/// among its alternative names.
inline void expect_host(SSL* session, const std::string& host, bool verifies) {
  X509_VERIFY_PARAM* const checks = ::SSL_get0_param(session);
  ::X509_VERIFY_PARAM_set_hostflags(checks,
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  // Certificates and server names have no dot at the end. To OpenSSL, one at the start stands for any
  // subdomain.
  const std::string name = host.substr(0, host.find_last_not_of('.') + 1);
  const char* const text = name.c_str();
  const bool is_plausible = !name.empty() && name.front() != '.' && name.find('\0') == std::string::npos;
  const bool is_set =
      is_plausible &&
      (::X509_VERIFY_PARAM_set1_ip_asc(checks, text) == 1 ||
       (::X509_VERIFY_PARAM_set1_host(checks, text, 0) == 1 && SSL_set_tlsext_host_name(session, text) == 1));
  if (!is_set)
    throw boost::system::system_error(boost::asio::error::invalid_argument, "TLS cannot use this host name");
  ::SSL_set_verify(session, verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
}

/// After a failed handshake, what was wrong with the peer's certificate, or null.
inline const char* certificate_fault(const SSL* session) noexcept {
  const long verdict =
      ::SSL_get_verify_mode(session) == SSL_VERIFY_NONE ? X509_V_OK : ::SSL_get_verify_result(session);
  return verdict == X509_V_OK ? nullptr : ::X509_verify_cert_error_string(verdict);
}

}  // namespace rondo::detail
