#pragma once

#include <charconv>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/http/beast.hpp>
#include <rondo/http/client_pool.hpp>

namespace rondo {
namespace http {

/// What `fetch` trusts, and what it puts up with.
struct FetchOptions {
  /// For the whole call: lookup, connection, redirects and body.
  Delay timeout = std::chrono::seconds(30);
  /// Otherwise a redirect is the response.
  bool follow_redirects = true;
  unsigned max_redirects = 20;
  /// The status line and headers together; at most 65000.
  std::size_t max_header_bytes = 65000;
  std::size_t max_body_bytes = std::size_t{64} << 20;
  /// A PEM file of the authorities to trust in place of the system's. Each loop reads it once.
  std::string_view ca_file = {};
  /// Without this check, anybody on the way can read and change the exchange.
  bool verify_certificate = true;
};

/// No usable response came. The message names the origin and the cause.
class RONDO_VISIBLE FetchError : public std::runtime_error {
 public:
  FetchError(const std::string& message, boost::system::error_code cause)
      : std::runtime_error(message), code_(cause) {}

  /// The error of the system, Asio, OpenSSL or Beast. Empty for a redirect that cannot be followed.
  const boost::system::error_code& code() const noexcept { return code_; }

 private:
  boost::system::error_code code_;
};

}  // namespace http

namespace detail {

/// One call of `fetch`, through its redirects.
class Fetch {
 public:
  static Task<http::Response> run(http::Request request, http::FetchOptions options) {
    Fetch fetch(std::move(request), options);
    for (unsigned redirects = 0;; ++redirects) {
      http::Response response;
      try {
        response = co_await fetch.exchange();
      } catch (const boost::system::system_error& failure) {
        throw fetch.error(without_source_location(failure), failure.code());
      }
      const auto location = response.headers.get("location");
      if (!options.follow_redirects || !is_redirect(response.status) || !location) {
        response.url = fetch.url_.buffer();
        co_return std::move(response);
      }
      if (redirects == options.max_redirects) {
        throw fetch.error("more than " + std::to_string(redirects) + " redirects");
      }
      fetch.redirect(response.status, *location);
    }
  }

 private:
  Fetch(http::Request request, const http::FetchOptions& options)
      : request_(std::move(request)), limits_{options.max_header_bytes, options.max_body_bytes} {
    limits_.check();
    if (!is_http_token(request_.method) || request_.method == "CONNECT") {
      throw std::invalid_argument("fetch() cannot use the method " + excerpt(request_.method));
    }
    route_.ca_file = options.ca_file;
    route_.verifies = options.verify_certificate;
    aim_at(resolve_url(request_.url, ""));
  }

  static bool is_redirect(int status) noexcept {
    return (status >= 301 && status <= 303) || status == 307 || status == 308;
  }

  static std::string without_source_location(const boost::system::system_error& failure) {
    const std::string text = failure.what();
    return text.substr(0, text.rfind(failure.code().what())) + failure.code().message();
  }

  // The path and query stay out of the message, since they may hold a secret.
  http::FetchError error(const std::string& cause, ErrorCode code = {}) const {
    return {"cannot fetch from " + std::string(url_.encoded_origin()) + ": " + cause, code};
  }

  void aim_at(boost::urls::url url) {
    const bool is_secure = url.scheme_id() == boost::urls::scheme::https;
    if (!is_secure && url.scheme_id() != boost::urls::scheme::http) {
      throw std::invalid_argument("the URL must start with http:// or https://");
    }
    if (url.has_userinfo())
      throw std::invalid_argument("the URL holds credentials; use an Authorization header");
    const std::string_view host = url.encoded_host_address();
    if (host.empty() || host.find('%') != std::string_view::npos) {
      throw std::invalid_argument("the URL needs a host, with no percent-encoding");
    }
    const std::uint16_t usual_port = is_secure ? 443 : 80;
    std::uint16_t port = usual_port;
    // Boost.URL's port_number() lets some overflows wrap.
    const std::string_view digits = url.port();
    if (!digits.empty() &&
        (std::from_chars(digits.begin(), digits.end(), port).ec != std::errc() || port == 0)) {
      throw std::invalid_argument("the URL's port must be from 1 to 65535");
    }
    route_.is_secure = is_secure;
    route_.port = port;
    url.normalize_authority();  // which puts the host in lower case
    if (route_.port == usual_port) url.remove_port();
    route_.host = url.encoded_host_address();
    url_ = std::move(url);
  }

  // As the Fetch standard has it.
  void redirect(int status, std::string_view location) {
    const Route before = route_;
    try {
      aim_at(resolve_url(url_.buffer(), location));
    } catch (const std::invalid_argument& failure) {
      throw error(std::string("a redirect cannot be followed: ") + failure.what());
    }
    if (route_ != before) {
      for (const char* name : {"authorization", "proxy-authorization", "cookie", "host"})
        request_.headers.erase(name);
    }
    const std::string& method = request_.method;
    if (status == 303 ? method != "GET" && method != "HEAD" : status < 303 && method == "POST") {
      request_.method = "GET";
      request_.body.clear();
      for (const char* name : {"content-type", "content-encoding", "content-language", "content-location"}) {
        request_.headers.erase(name);
      }
    }
  }

  // Returns the body if it is to follow `out`. Only rondo decides how the body is delimited.
  std::string_view render(std::string& out) {
    boost::beast::http::request_header<> header(HeadersAccess::fields(request_.headers));
    const std::string& method = request_.method;
    header.method_string(method);
    header.target(url_.encoded_target());
    if (header.count(HttpField::host) == 0) header.set(HttpField::host, url_.encoded_host_and_port());
    if (header.count(HttpField::user_agent) == 0) header.set(HttpField::user_agent, "rondo");
    header.erase(HttpField::transfer_encoding);
    header.erase(HttpField::content_length);
    if (!request_.body.empty() || method == "POST" || method == "PUT" || method == "PATCH") {
      header.set(HttpField::content_length, std::to_string(request_.body.size()));
    }
    flatten(out, HttpFields::writer(header, 11, header.method()));
    return append_if_short(out, request_.body);
  }

  bool asks_to_close() const {
    return std::ranges::any_of(request_.headers.get_all("connection"), [](std::string_view value) {
      return boost::beast::http::token_list(value).exists("close");
    });
  }

  bool is_idempotent() const noexcept {
    const std::string& method = request_.method;
    return method == "GET" || method == "HEAD" || method == "PUT" || method == "DELETE" || method == "OPTIONS";
  }

  Task<http::Response> exchange() {
    // An aborted caller must not reach the peer. Its abort comes during the first tick, and the second throws.
    co_await next_microtask();
    co_await next_microtask();
    auto& pool = *client_pool;
    std::string head;
    const std::string_view body = render(head);
    for (ClientPool::Connection connection = pool.take(route_);; connection.reset()) {
      const bool is_reused = connection != nullptr;
      if (!is_reused) connection = co_await pool.open(route_);
      try {
        http::Response response = co_await connection->exchange(head, body, request_.method == "HEAD", limits_);
        if (!asks_to_close()) pool.keep(std::move(connection));
        co_return std::move(response);
      } catch (const boost::system::system_error&) {
        // The server may have closed an idle connection just as the request set out.
        if (!is_reused || connection->has_heard() || !is_idempotent()) throw;
      }
    }
  }

  http::Request request_;
  HttpLimits limits_;
  boost::urls::url url_;
  Route route_;
};

}  // namespace detail

namespace http {

/// Sends `request`, follows redirects, and gives the whole response, whatever its status.
///
/// Fails with `std::invalid_argument` for a URL or method that cannot be sent, `TimeoutError`, or `FetchError`.
/// Aborting the Task closes its connection.
inline Task<Response> fetch(Request request, FetchOptions options = {}) {
  detail::current<detail::Realm>("fetch()");
  return with_timeout(detail::Fetch::run(std::move(request), options), options.timeout);
}

/// The same for a GET of `url`.
inline Task<Response> fetch(std::string url, FetchOptions options = {}) {
  return fetch(Request("GET", std::move(url)), options);
}

}  // namespace http
}  // namespace rondo
