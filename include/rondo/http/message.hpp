#pragma once

#include <rondo/http/headers.hpp>
#include <rondo/http/url.hpp>

namespace rondo::http {

/// What a handler is given, or what `fetch` sends.
struct Request {
  Request() = default;
  Request(std::string verb, std::string address, std::string content = {}) noexcept
      : method(std::move(verb)), url(std::move(address)), body(std::move(content)) {}

  std::string method = "GET";
  /// For a handler, the target as it was sent, such as `/search?q=a+b`. For `fetch`, an absolute URL.
  std::string url;
  Headers headers;
  std::string body;

  /// The URL's path, percent-decoded. It may hold `..` or any byte, so it is not safe as a file's name.
  std::string path() const { return detail::parse_target(url).path(); }

  /// The first query parameter called `name`, percent-decoded and with `+` as a space.
  std::optional<std::string> query(std::string_view name) const {
    boost::urls::url target = detail::parse_target(url);
    boost::urls::encoding_opts as_form;
    as_form.space_as_plus = true;
    for (const auto parameter : target.encoded_params()) {
      if (parameter.key.decode(as_form) == name) return parameter.value.decode(as_form);
    }
    return std::nullopt;
  }
};

/// What a handler returns, or what `fetch` gives.
struct Response {
  Response() = default;
  explicit Response(std::string content) noexcept : body(std::move(content)) {}
  explicit Response(int code) noexcept : status(code) {}
  Response(int code, std::string content) noexcept : status(code), body(std::move(content)) {}

  int status = 200;
  Headers headers;
  std::string body;
  /// From `fetch`, the URL that answered, after any redirects.
  std::string url;

  /// Whether the status is from 200 to 299.
  bool ok() const noexcept { return status / 100 == 2; }
};

}  // namespace rondo::http
