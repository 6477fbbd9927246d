#pragma once

#include <array>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/error.hpp>
#include <map>
#include <rondo/fs/file_pool.hpp>
#include <rondo/io/descriptor.hpp>
#include <rondo/loop/loop_local.hpp>
#include <rondo/tls/options.hpp>

namespace rondo::detail {

/// What one OpenSSL context is made from.
struct TlsSettings {
  bool is_server = false;
  std::filesystem::path ca_file;
  std::filesystem::path cert_file;
  std::filesystem::path key_file;
  std::string protocols;  // each behind a byte with its length

  static TlsSettings of(const tls::ClientOptions& options) {
    if (options.cert_file.empty() && !options.key_file.empty())
      misuse("a TLS client's key_file needs its cert_file");
    return {false, options.ca_file, options.cert_file, options.key_file, encode(options.alpn)};
  }

  static TlsSettings of(const tls::ServerOptions& options) {
    if (options.cert_file.empty()) misuse("tls::server() needs a cert_file");
    return {true, options.client_ca_file, options.cert_file, options.key_file, encode(options.alpn)};
  }

  auto operator<=>(const TlsSettings&) const = default;

 private:
  static std::string encode(std::string_view list) {
    constexpr std::size_t longest_name = 255;
    std::string encoded;
    while (!list.empty()) {
      std::string_view name = list.substr(0, list.find(','));
      list.remove_prefix(std::min(name.size() + 1, list.size()));
      name.remove_prefix(std::min(name.find_first_not_of(' '), name.size()));
      name = name.substr(0, name.find_last_not_of(' ') + 1);
      if (name.size() > longest_name)
        throw std::invalid_argument("an ALPN protocol's name has at most 255 bytes");
      if (!name.empty()) encoded.append(1, static_cast<char>(name.size())).append(name);
    }
    return encoded;
  }
};

// NOLINTBEGIN(bugprone-unused-return-value): Asio also returns the error code that it is given

/// An OpenSSL context with its files loaded. Making one blocks.
class TlsContext {
 public:
  boost::asio::ssl::context asio;

  explicit TlsContext(TlsSettings settings)
      : asio(settings.is_server ? boost::asio::ssl::context::tls_server
                                : boost::asio::ssl::context::tls_client),
        settings_(std::move(settings)) {
    SSL_CTX_set_min_proto_version(asio.native_handle(), TLS1_2_VERSION);
    asio.set_options(SSL_OP_NO_RENEGOTIATION);  // so that a write never has to wait for a read
    if (!settings_.cert_file.empty()) load_identity();
    if (settings_.is_server) {
      set_up_server();
    } else {
      set_up_client();
    }
  }

 private:
  using ErrorCode = boost::system::error_code;

  // OpenSSL's own word for a file that is missing is "no start line", or nothing.
  template <class Load>
  static void load(const std::filesystem::path& file, const std::string& what, Load call) {
    const auto describe = [&] { return "cannot load the " + what + " in " + file.native(); };
    if (file.native().find('\0') != std::string::npos) throw system_failure(EINVAL, describe());
    checked_call(::access(file.c_str(), R_OK), describe);
    ErrorCode error;
    call(file.native(), error);
    if (error) throw boost::system::system_error(error, describe());
  }

  // The key goes first, so that one which is not the certificate's is told from one that cannot be read.
  void load_identity() {
    const std::filesystem::path& key_file =
        settings_.key_file.empty() ? settings_.cert_file : settings_.key_file;
    bool is_encrypted = false;
    asio.set_password_callback(
        [&is_encrypted](std::size_t /*size*/, auto /*purpose*/) {  // OpenSSL would ask the terminal
          is_encrypted = true;
          return std::string();
        });
    load(key_file, "key", [&](const std::string& file, ErrorCode& error) {
      asio.use_private_key_file(file, boost::asio::ssl::context::pem, error);
      if (error && is_encrypted)
        throw boost::system::system_error(error, "the key in " + file + " needs a password");
    });
    load(settings_.cert_file, "certificate",
         [this](const std::string& file, ErrorCode& error) { asio.use_certificate_chain_file(file, error); });
    if (::SSL_CTX_check_private_key(asio.native_handle()) == 1) return;
    ::ERR_clear_error();
    throw system_failure(EINVAL, "the key in " + key_file.native() + " does not match the certificate in " +
                                     settings_.cert_file.native());
  }

  void load_authorities() {
    load(settings_.ca_file, "certificates",
         [this](const std::string& file, ErrorCode& error) { asio.load_verify_file(file, error); });
  }

  const unsigned char* protocols() const noexcept {
    return reinterpret_cast<const unsigned char*>(settings_.protocols.data());
  }
  unsigned protocols_size() const noexcept { return static_cast<unsigned>(settings_.protocols.size()); }

  void set_up_client() {
    if (settings_.ca_file.empty()) {
      asio.set_default_verify_paths();
    } else {
      load_authorities();
    }
    if (::SSL_CTX_set_alpn_protos(asio.native_handle(), protocols(), protocols_size()) != 0)
      throw std::bad_alloc();
  }

  void set_up_server() {
    SSL_CTX* const context = asio.native_handle();
    if (!settings_.protocols.empty()) ::SSL_CTX_set_alpn_select_cb(context, select_protocol, this);
    if (settings_.ca_file.empty()) return;
    load_authorities();
    asio.set_verify_mode(boost::asio::ssl::verify_peer | boost::asio::ssl::verify_fail_if_no_peer_cert);
    ::SSL_CTX_set_client_CA_list(context, ::SSL_load_client_CA_file(settings_.ca_file.c_str()));
    const unsigned char id = 1;  // without one, a client that resumes a session is refused
    ::SSL_CTX_set_session_id_context(context, &id, 1);
  }

  static int select_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* chosen_size,
                             const unsigned char* offered, unsigned offered_size, void* context) noexcept {
    const auto& self = *static_cast<const TlsContext*>(context);
    const int outcome = ::SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                                self.protocols(), self.protocols_size(), offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
  }

  const TlsSettings settings_;
};

// NOLINTEND(bugprone-unused-return-value)

/// A loop's contexts. Reading the system's certificates takes tens of milliseconds, so each is made once, off
/// the loop, and again when one of its files has changed, as a renewed certificate does.
class TlsContexts {
 public:
  using Pointer = std::shared_ptr<TlsContext>;

  Promise<Pointer> get(const TlsSettings& settings) {
    if (entries_.size() == most_entries && !entries_.contains(settings)) entries_.clear();
    Entry& entry = entries_[settings];
    const Times times = {time_of(settings.ca_file), time_of(settings.cert_file), time_of(settings.key_file)};
    if (!entry.context.valid() || Access::state(entry.context)->is_rejected() || entry.times != times) {
      entry = {on_file_thread([settings] { return std::make_shared<TlsContext>(settings); }).share(), times};
      entry.context.settled();  // each of its waiters may have been aborted
    }
    return entry.context;
  }

 private:
  using Times = std::array<std::filesystem::file_time_type, 3>;

  static constexpr std::size_t most_entries = 1024;

  struct Entry {
    Promise<Pointer> context;
    Times times;
  };

  static std::filesystem::file_time_type time_of(const std::filesystem::path& file) noexcept {
    std::error_code ignored;
    return file.empty() ? std::filesystem::file_time_type() : std::filesystem::last_write_time(file, ignored);
  }

  std::map<TlsSettings, Entry> entries_;
};

RONDO_VISIBLE inline constinit LoopLocal<TlsContexts> tls_contexts;

}  // namespace rondo::detail
