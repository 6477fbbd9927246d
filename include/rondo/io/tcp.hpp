#pragma once

#include <fcntl.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/system/system_error.hpp>
#include <rondo/loop/executor.hpp>
#include <string>

// What both ends of a TCP connection need.

namespace rondo::detail {

/// A socket on this executor keeps an owned loop's `io_context` in being, but does not keep the loop running.
inline LoopExecutor current_executor(const char* caller) {
  return LoopExecutor(current<LoopCore>(caller).shared_from_this());
}

/// `127.0.0.1:80` or `[::1]:80`.
inline std::string text_of(const boost::asio::ip::tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return (endpoint.address().is_v6() ? '[' + address + ']' : address) + ':' + std::to_string(endpoint.port());
}

/// Asio leaves sockets open across `exec`, where a child process would keep a port or a connection alive.
inline void close_on_exec(int descriptor) noexcept { ::fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

}  // namespace rondo::detail
