#pragma once

#include <list>
#include <map>
#include <rondo/http/client_connection.hpp>
#include <rondo/loop/loop_local.hpp>
#include <rondo/threads/offload.hpp>

namespace rondo::detail {

/// A loop's idle connections, and its trusted certificates. An idle connection has no operation pending and
/// its timer is unreferenced, so it does not keep the loop running.
class ClientPool {
  using TlsContext = std::shared_ptr<boost::asio::ssl::context>;

 public:
  using Connection = std::unique_ptr<ClientConnection>;

  /// The connection for `route` that was used last, or null.
  Connection take(const Route& route) {
    for (auto each = idle_.begin(); each != idle_.end();) {
      if (each->connection->route != route) {
        ++each;
        continue;
      }
      Connection connection = std::move(each->connection);
      each = idle_.erase(each);
      if (connection->is_reusable()) return connection;
    }
    return nullptr;
  }

  /// Keeps `connection` for a while, if it can serve another request.
  void keep(Connection connection) {
    if (!connection->is_reusable()) return;
    if (idle_.size() == most_idle) idle_.pop_back();
    // Every timer has the same length, so the one that fires is that of the oldest.
    ScopedTimer expiry(set_timeout([this] { idle_.pop_back(); }, longest_idle).unref());
    idle_.push_front({std::move(connection), std::move(expiry)});
  }

  Task<Connection> open(Route route) {
    TlsContext context;
    if (route.is_secure) context = co_await tls_context(route.ca_file);
    auto socket = co_await dial(route.host, route.port);
    auto connection = std::make_unique<ClientConnection>(std::move(route), std::move(socket));
    if (context) co_await connection->secure(*context);
    co_return std::move(connection);
  }

 private:
  static constexpr std::size_t most_idle = 256;
  static constexpr std::chrono::seconds longest_idle{4};  // Node and Apache close theirs after five

  struct Idle {
    Connection connection;
    ScopedTimer expiry;
  };

  // Reading the system's certificates takes tens of milliseconds, so it is done once, and off the loop.
  Promise<TlsContext> tls_context(const std::string& ca_file) {
    Promise<TlsContext>& context = contexts_[ca_file];
    if (!context.valid() || Access::state(context)->is_rejected()) {
      context = offload([ca_file] { return load(ca_file); }, {.borrows = false}).share();
    }
    return context;
  }

  static TlsContext load(const std::string& ca_file) {
    auto context = std::make_shared<boost::asio::ssl::context>(boost::asio::ssl::context::tls_client);
    SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
    ErrorCode error;
    ca_file.empty() ? context->set_default_verify_paths(error) : context->load_verify_file(ca_file, error);
    if (error) throw boost::system::system_error(error, "cannot load the certificates in " + excerpt(ca_file));
    return context;
  }

  std::list<Idle> idle_;
  std::map<std::string, Promise<TlsContext>> contexts_;
};

RONDO_VISIBLE inline constinit LoopLocal<ClientPool> client_pool;

}  // namespace rondo::detail
