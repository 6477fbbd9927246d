#pragma once

#include <sys/stat.h>

#include <optional>
#include <rondo/net/address.hpp>

namespace rondo::detail {

inline constexpr const char* cannot_listen = "cannot listen on";

/// The name that binding a Unix socket has made in the file system, which would outlast the socket.
class SocketFile {
 public:
  SocketFile() = default;
  /// Just after binding `absolute`, which is empty for a name that is in no file system.
  explicit SocketFile(std::filesystem::path absolute) noexcept : path_(std::move(absolute)) {
    ::lstat(path_.c_str(), &made_);
  }
  SocketFile(SocketFile&& other) noexcept : path_(std::exchange(other.path_, {})), made_(other.made_) {}
  SocketFile& operator=(SocketFile&&) = delete;
  ~SocketFile() { remove(); }

  /// Unless the name is another's by now, or this is the child of a `fork`.
  void remove() noexcept {
    const std::filesystem::path path = std::exchange(path_, {});
    struct stat found{};
    if (path.empty() || process_ != ::getpid() || ::lstat(path.c_str(), &found) != 0) return;
    if (found.st_dev == made_.st_dev && found.st_ino == made_.st_ino) ::unlink(path.c_str());
  }

 private:
  std::filesystem::path path_;
  struct stat made_{};
  const pid_t process_ = ::getpid();
};

/// A socket that listens. Making one throws `std::invalid_argument`, or a `boost::system::system_error` that
/// names the address.
struct ListeningSocket {
  Descriptor socket;
  std::string name;
  std::optional<boost::asio::ip::tcp::endpoint> endpoint;  // unless it is a Unix socket
  SocketFile file;

  /// Port 0 picks a free one. With `reuse_port`, several share the port's connections.
  static ListeningSocket tcp(std::uint16_t port, std::string_view address, bool reuse_port) {
    const boost::asio::ip::tcp::endpoint wanted(parse_local_address(address), port);
    Descriptor socket = open_socket(wanted, cannot_listen);
    check(set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1), wanted);
    if (reuse_port) check(set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, 1), wanted);
    check(::bind(socket.get(), wanted.data(), static_cast<socklen_t>(wanted.size())), wanted);
    check(::listen(socket.get(), SOMAXCONN), wanted);
    const auto bound = local_endpoint_of<boost::asio::ip::tcp::endpoint>(socket.get());
    return {std::move(socket), text_of(bound), bound, {}};
  }

  static ListeningSocket local(const std::filesystem::path& path) {
    const auto wanted = unix_endpoint(path, cannot_listen);
    auto name = path.native().starts_with('\0') ? std::filesystem::path() : std::filesystem::absolute(path);
    Descriptor socket = open_socket(wanted, cannot_listen);
    check(::bind(socket.get(), wanted.data(), static_cast<socklen_t>(wanted.size())), wanted);
    SocketFile file(std::move(name));
    check(::listen(socket.get(), SOMAXCONN), wanted);
    return {std::move(socket), text_of(wanted), std::nullopt, std::move(file)};
  }

 private:
  template <class Endpoint>
  static void check(int result, const Endpoint& endpoint) {
    checked_call(result, [&] { return cannot_listen + (' ' + text_of(endpoint)); });
  }
};

}  // namespace rondo::detail
