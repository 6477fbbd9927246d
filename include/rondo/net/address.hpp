#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <filesystem>
#include <rondo/io/descriptor.hpp>
#include <stdexcept>
#include <string>

namespace rondo::detail {

/// `127.0.0.1:80` or `[::1]:80`.
template <class Protocol>
std::string text_of(const boost::asio::ip::basic_endpoint<Protocol>& endpoint) {
  const std::string address = endpoint.address().to_string();
  return (endpoint.address().is_v6() ? '[' + address + ']' : address) + ':' + std::to_string(endpoint.port());
}

/// The path, or `@name` for one in Linux's abstract namespace.
inline std::string text_of(const boost::asio::local::stream_protocol::endpoint& endpoint) {
  const std::string path = endpoint.path();
  return path.starts_with('\0') ? '@' + path.substr(1) : path;
}

inline boost::asio::ip::address parse_local_address(std::string_view text) {
  const std::string copy(text);
  boost::system::error_code error;
  auto address = boost::asio::ip::make_address(copy, error);
  if (error || copy.find('\0') != std::string::npos) {
    throw std::invalid_argument("a server needs an IPv4 or IPv6 address to listen on, not \"" + copy + '"');
  }
  return address;
}

/// `action` is as in "cannot listen on".
inline boost::asio::local::stream_protocol::endpoint unix_endpoint(const std::filesystem::path& path,
                                                                   const char* action) {
  constexpr std::size_t longest = sizeof(sockaddr_un::sun_path) - 1;
  const std::string& text = path.native();
  if (text.empty() || text.find('\0', 1) != std::string::npos) {
    throw std::invalid_argument("a socket's path must not be empty, nor hold a NUL after its first byte");
  }
  if (text.size() > longest) {
    throw system_failure(ENAMETOOLONG, action + (' ' + text) + ", as a socket's path has at most " +
                                           std::to_string(longest) + " bytes");
  }
  return {text};
}

/// A socket that never blocks, for `endpoint`.
template <class Endpoint>
Descriptor open_socket(const Endpoint& endpoint, const char* action) {
  const auto protocol = endpoint.protocol();
  return Descriptor(checked_call(::socket(protocol.family(), protocol.type() | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                 [&] { return action + (' ' + text_of(endpoint)); }));
}

inline int set_socket_option(int socket, int level, int name, int value) noexcept {
  return ::setsockopt(socket, level, name, &value, sizeof value);
}

template <class Endpoint>
Endpoint local_endpoint_of(int socket) {
  Endpoint endpoint;
  auto size = static_cast<socklen_t>(endpoint.capacity());
  checked_call(::getsockname(socket, endpoint.data(), &size), [] { return "cannot get a socket's address"; });
  return endpoint;
}

}  // namespace rondo::detail
