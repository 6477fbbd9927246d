#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/system/system_error.hpp>
#include <rondo/threads/process_pool.hpp>
#include <rondo/threads/thread_safe_resolver.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace rondo {
namespace detail {

/// Nothing can interrupt `getaddrinfo`, so lookups have threads that no loop waits for and no file operation
/// needs.
RONDO_VISIBLE inline boost::asio::thread_pool& lookup_pool() {
  constexpr std::size_t threads = 16;
  static constinit ProcessPool<> pool;
  return pool.get(threads);
}

/// The system would end a name at a NUL, and take an empty one for this machine.
inline bool is_plausible_host(const std::string& host) noexcept {
  constexpr std::size_t longest_name = 255;
  return !host.empty() && host.size() <= longest_name && host.find('\0') == std::string::npos;
}

inline std::vector<boost::asio::ip::tcp::endpoint> blocking_lookup(const std::string& host,
                                                                   std::uint16_t port) {
  using boost::asio::ip::tcp;
  boost::system::error_code error;
  const auto entries =
      tcp::resolver(lookup_pool()).resolve(host, std::to_string(port), tcp::resolver::numeric_service, error);
  if (!error && entries.empty()) error = boost::asio::error::host_not_found;
  if (error) throw boost::system::system_error(error, "cannot look up " + host);
  return {entries.begin(), entries.end()};
}

}  // namespace detail

namespace net {

/// The addresses of `host`, at least one, in the system's order of preference. An IPv4 or IPv6 literal needs
/// no lookup. Neither an abort nor the loop's destruction waits for a lookup that is stuck.
///
/// Fails with `boost::system::system_error`, or with `std::invalid_argument` if `host` cannot be a name.
inline Task<std::vector<boost::asio::ip::tcp::endpoint>> lookup(std::string host, std::uint16_t port) {
  using Endpoints = std::vector<boost::asio::ip::tcp::endpoint>;
  detail::current<detail::Realm>("lookup()");
  if (!detail::is_plausible_host(host)) {
    return Task<Endpoints>::reject(std::invalid_argument("a host name must have 1 to 255 bytes and no NUL"));
  }
  boost::system::error_code is_name;
  const auto address = boost::asio::ip::make_address(host, is_name);
  if (!is_name) return Task<Endpoints>::resolve(Endpoints{{address, port}});

  auto& pool = detail::lookup_pool();
  auto pending = with_thread_safe_resolver<Endpoints>();
  boost::asio::post(pool, [host = std::move(host), port, resolver = pending.resolver] {
    if (resolver.stop_token().stop_requested()) return;
    try {
      resolver.resolve(detail::blocking_lookup(host, port));
    } catch (...) {
      resolver.reject(std::current_exception());
    }
  });
  return std::move(pending.task);
}

}  // namespace net
}  // namespace rondo
