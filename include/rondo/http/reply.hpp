#pragma once

#include <array>
#include <cstdio>
#include <ctime>
#include <rondo/http/beast.hpp>
#include <rondo/http/wire.hpp>

// What the server says: the headers that it adds to a handler's response, and its own refusals.

namespace rondo::detail {

/// The Date header, formatted once a second. `strftime` would follow the program's locale.
class HttpDate {
 public:
  std::string_view line() noexcept {
    if (const std::time_t time = std::time(nullptr); time != time_) format(time_ = time);
    return text_.data();
  }

 private:
  void format(std::time_t time) noexcept {
    static constexpr std::array days{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static constexpr std::array months{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                       "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    std::tm utc{};
    ::gmtime_r(&time, &utc);
    std::snprintf(text_.data(), text_.size(), "Date: %s, %02d %s %04d %02d:%02d:%02d GMT\r\n",
                  days[utc.tm_wday], utc.tm_mday, months[utc.tm_mon], utc.tm_year + 1900, utc.tm_hour,
                  utc.tm_min, utc.tm_sec);
  }

  std::time_t time_ = -1;
  std::array<char, 96> text_{};
};

/// What a response needs to know about its request.
struct ReplyTerms {
  bool is_head = false;
  bool is_http_1_0 = false;
  bool keeps_alive = false;
};

/// A response of the server's own, with the status's name as its body.
inline http::Response refusal(boost::beast::http::status status) {
  return {static_cast<int>(status), std::string(boost::beast::http::obsolete_reason(status)) + '\n'};
}

/// The status for a request that could not be parsed.
inline boost::beast::http::status status_for(const ErrorCode& error) noexcept {
  using boost::beast::http::status;
  if (error == HttpError::header_limit) return status::request_header_fields_too_large;
  return error == HttpError::body_limit ? status::payload_too_large : status::bad_request;
}

/// Whether a handler can be given a request with this header: it has one host, and a target that `path()` and
/// `query()` can parse.
inline bool is_acceptable(http::Request& request, bool is_http_1_0) {
  const std::size_t hosts = HeadersAccess::fields(request.headers).count(HttpField::host);
  if (hosts > 1 || (hosts == 0 && !is_http_1_0) || request.method == std::string_view("CONNECT")) return false;
  if (request.url.starts_with('/') || request.url == "*") return true;
  try {
    return parse_url(request.url).has_authority();
  } catch (const std::invalid_argument&) {
    return false;
  }
}

/// Which of the headers that the server adds or overrules a handler has set.
struct HandlerFields {
  explicit HandlerFields(const HttpFields& fields) {
    for (const auto& field : fields) {
      const HttpField name = field.name();
      has_type |= name == HttpField::content_type;
      has_date |= name == HttpField::date;
      has_length |= name == HttpField::content_length;
      has_framing |= name == HttpField::connection || name == HttpField::transfer_encoding;
      asks_to_close |=
          name == HttpField::connection && boost::beast::http::token_list(field.value()).exists("close");
    }
  }

  bool has_type = false;
  bool has_date = false;
  bool has_length = false;
  bool has_framing = false;
  bool asks_to_close = false;
};

/// Puts `response` into `out`, and returns the body if it is to follow. The server alone decides how the body
/// is delimited, so no header of a handler's can make a client mistake where it ends.
inline std::string_view render(http::Response& response, ReplyTerms& terms, HttpDate& date, std::string& out) {
  HttpFields& fields = HeadersAccess::fields(response.headers);
  const HandlerFields given(fields);
  const bool has_content = response.status != 204 && response.status != 304;
  const bool keeps_length = has_content && given.has_length && terms.is_head && response.body.empty();
  terms.keeps_alive = terms.keeps_alive && !given.asks_to_close;
  if (given.has_length && !keeps_length) fields.erase(HttpField::content_length);
  if (given.has_framing) {
    fields.erase(HttpField::connection);
    fields.erase(HttpField::transfer_encoding);
  }
  flatten(out, HttpFields::writer(fields, 11, static_cast<unsigned>(response.status)));

  // These go in before the empty line. As Beast's fields they would cost an allocation each.
  out.resize(out.size() - 2);
  if (has_content && !keeps_length) {
    out.append("Content-Length: ").append(std::to_string(response.body.size())).append("\r\n");
  }
  if (has_content && !given.has_type && !response.body.empty())
    out += "Content-Type: text/plain; charset=utf-8\r\n";
  if (!given.has_date) out += date.line();
  if (!terms.keeps_alive) out += "Connection: close\r\n";
  if (terms.keeps_alive && terms.is_http_1_0) out += "Connection: keep-alive\r\n";
  out += "\r\n";
  return append_if_short(out, has_content && !terms.is_head ? response.body : std::string_view());
}

}  // namespace rondo::detail
