#pragma once

#include <boost/asio/write.hpp>
#include <filesystem>
#include <rondo/http.hpp>

#include "helpers.hpp"

namespace http = rondo::http;
using test::contains;

namespace test {

/// A client that sends any bytes, and reads only when told to.
class RawClient {
  using Socket = boost::asio::ip::tcp::socket;

 public:
  explicit RawClient(const http::Server& server) : socket_(rondo::EventLoop::current().executor()) {
    socket_.connect({boost::asio::ip::address_v4::loopback(), server.port()});
    socket_.set_option(boost::asio::ip::tcp::no_delay(true));
  }

  Task<> send(std::string bytes) {
    co_await boost::asio::async_write(socket_, boost::asio::buffer(bytes), rondo::use_task);
  }

  /// What comes until it ends with `ending`; or else until the server closes, and then `<end>` or `<reset>`.
  Task<std::string> read(std::string_view ending = "<end>") {
    std::string text;
    std::string block(std::size_t{1} << 16, '\0');
    while (!text.ends_with(ending) && !text.ends_with("<end>") && !text.ends_with("<reset>")) {
      const auto got =
          co_await socket_.async_read_some(boost::asio::buffer(block), boost::asio::as_tuple(rondo::use_task));
      text.append(block, 0, std::get<1>(got));
      if (std::get<0>(got)) text += std::get<0>(got) == boost::asio::error::eof ? "<end>" : "<reset>";
    }
    co_return text;
  }

  void end_sending() { socket_.shutdown(Socket::shutdown_send); }
  void close() { socket_.close(); }
  void reset() {
    socket_.set_option(Socket::linger(true, 0));
    socket_.close();
  }

 private:
  Socket socket_;
};

/// Sends `bytes` on a new connection, and gives all that comes back.
inline Task<std::string> ask(const http::Server& server, std::string bytes) {
  RawClient client(server);
  co_await client.send(std::move(bytes));
  std::string text = co_await client.read();
  co_return text;
}

/// A request's header, with `more` lines.
inline std::string request(const std::string& method_and_target, const std::string& more = "") {
  return method_and_target + " HTTP/1.1\r\nHost: test\r\n" + more + "\r\n";
}

inline std::string last_request(const std::string& method_and_target, const std::string& more = "") {
  return request(method_and_target, "Connection: close\r\n" + more);
}

inline std::string status_of(const std::string& response) {
  return response.size() < 12 ? response : response.substr(9, 3);
}

inline http::Response echo(const http::Request& given) {
  return http::Response(given.method + ' ' + given.url + ' ' + given.body + '.');
}

/// A handler that waits for as many seconds as its path says, and logs how it ended.
inline auto sleeper(Log& log) {
  return [&log](http::Request given) -> Task<http::Response> {
    try {
      co_await rondo::delay(std::chrono::seconds(std::stoi(given.url.substr(1))));
    } catch (const rondo::AbortError&) {
      log("aborted");
      log(now_ms());
      throw;
    }
    co_return http::Response("slept.");
  };
}

template <class T>
Task<std::string> failure_of(Task<T> task) {
  const rondo::Settled<T> outcome = co_await task.settled();
  co_return describe(outcome.error());
}

inline std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/dev/fd"), std::filesystem::directory_iterator());
}

}  // namespace test
