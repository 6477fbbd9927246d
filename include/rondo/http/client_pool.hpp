#pragma once

#include <list>
#include <rondo/http/client_connection.hpp>
#include <rondo/loop/loop_local.hpp>
#include <rondo/tls/context.hpp>

namespace rondo::detail {

/// A loop's idle connections. An idle connection has no operation pending and
/// its timer is unreferenced, so it does not keep the loop running.
class ClientPool {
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
    TlsContexts::Pointer context;
    if (route.is_secure)
      context = co_await tls_contexts->get(TlsSettings::of(tls::ClientOptions{route.ca_file}));
    Connected connected = co_await dial(route.host, route.port);
    auto connection = std::make_unique<ClientConnection>(std::move(route), std::move(connected).to_asio());
    if (context) co_await connection->secure(context->asio);
    co_return std::move(connection);
  }

 private:
  static constexpr std::size_t most_idle = 256;
  static constexpr std::chrono::seconds longest_idle{4};  // Node and Apache close theirs after five

  struct Idle {
    Connection connection;
    ScopedTimer expiry;
  };

  std::list<Idle> idle_;
};

RONDO_VISIBLE inline constinit LoopLocal<ClientPool> client_pool;

}  // namespace rondo::detail
