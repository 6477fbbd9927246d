#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <rondo/http/beast.hpp>
#include <rondo/http/message.hpp>
#include <rondo/support/usage_error.hpp>

// Between bytes and Beast's messages, for the client and the server. Nothing here does I/O.

namespace rondo::detail {

using ErrorCode = boost::system::error_code;
using HttpError = boost::beast::http::error;

struct HttpLimits {
  std::size_t header_bytes;
  std::size_t body_bytes;

  void check() const {
    if (header_bytes == 0 || header_bytes > longest_http_field)
      misuse("max_header_bytes must be from 1 to 65000");
  }
};

/// Feeds a connection's bytes to Beast's parser, a message at a time, and closes the gaps in its limits.
template <bool is_request>
class MessageReader {
 public:
  using Message = std::conditional_t<is_request, http::Request, http::Response>;
  using Parser = boost::beast::http::parser<is_request, boost::beast::http::string_body>;

  /// Where the next read is to go. It starts small, so that idle connections are cheap, and grows when filled.
  boost::asio::mutable_buffer space() {
    return buffer_.prepare(std::min(read_size_, longest_http_field - buffer_.size()));
  }

  void commit(std::size_t size) noexcept {
    buffer_.commit(size);
    if (size == read_size_) read_size_ = std::min(2 * read_size_, longest_http_field);
  }

  bool has_unparsed_bytes() const noexcept { return buffer_.size() != 0; }
  void discard_bytes() noexcept { buffer_.consume(buffer_.size()); }

  /// Begins the next message.
  void start(HttpLimits limits) {
    parser_.emplace();
    parser_->header_limit(static_cast<std::uint32_t>(limits.header_bytes));
    parser_->body_limit(limits.body_bytes);
    most_header_bytes_ = limits.header_bytes;
    header_bytes_ = 0;
  }

  Parser& parser() noexcept { return *parser_; }

  /// Parses what has come, and stops at the end of the message. The header goes to `out` once it is whole, and
  /// so does the body. Trailers go nowhere, so that they cannot pass for headers.
  /// Unless the message is done or has failed, more must be read before the next call.
  ErrorCode parse(Message& out) {
    // Some clients send an empty line after a body.
    while (is_request && !parser_->got_some() && unparsed().starts_with("\r\n")) buffer_.consume(2);
    if (is_request && !parser_->got_some() && unparsed() == "\r") return {};
    while (!parser_->is_done() && has_unparsed_bytes() && !is_at_bare_last_chunk()) {
      const bool is_in_header = !parser_->is_header_done();
      ErrorCode error;
      const std::size_t used = parser_->put(buffer_.data(), error);
      buffer_.consume(used);
      if (is_in_header) header_bytes_ += used;
      if (error == HttpError::need_more) return check_unfinished(is_in_header);
      if (!error && is_in_header) error = finish_header(out);
      if (error) return error;
    }
    if (parser_->is_done()) out.body = std::move(parser_->get().body());
    return {};
  }

  /// The peer has closed the connection, which ends some messages and cuts others short.
  ErrorCode parse_end(Message& out) {
    ErrorCode error = parser_->got_some() ? HttpError::partial_message : HttpError::end_of_stream;
    if (parser_->is_header_done()) parser_->put_eof(error);
    return error ? error : parse(out);
  }

 private:
  // Boost 1.81's parser fails an assertion if this much of an empty chunked body is followed by one byte.
  bool is_at_bare_last_chunk() const noexcept {
    return parser_->is_header_done() && parser_->chunked() && unparsed() == "0\r\n";
  }

  std::string_view unparsed() const noexcept {
    return {static_cast<const char*>(buffer_.data().data()), buffer_.size()};
  }

  // Boost 1.81 applies its header limit to each call, not to their sum, and has none for chunk lines or
  // trailers.
  ErrorCode check_unfinished(bool is_in_header) const noexcept {
    const bool is_full = (is_in_header ? header_bytes_ : 0) + buffer_.size() >= most_header_bytes_;
    return is_full ? ErrorCode(HttpError::header_limit) : ErrorCode();
  }

  // Beast passes over a transfer coding that it does not know, and would then mistake where the body ends.
  ErrorCode finish_header(Message& out) {
    if (header_bytes_ > most_header_bytes_) return HttpError::header_limit;
    auto& message = parser_->get();
    const auto [first, last] = message.equal_range(HttpField::transfer_encoding);
    if (first != last && (std::next(first) != last || !boost::beast::iequals(first->value(), "chunked") ||
                          message.version() < 11)) {
      return HttpError::bad_transfer_encoding;
    }
    // Beast keeps a target or a reason among the fields, where it would reach another message's first line.
    if constexpr (is_request) {
      out.method.assign(message.method_string());
      out.url.assign(message.target());
      message.target({});
    } else {
      out.status = static_cast<int>(message.result_int());
      message.reason({});
    }
    HeadersAccess::fields(out.headers) = std::move(static_cast<HttpFields&>(message));
    return {};
  }

  boost::beast::flat_buffer buffer_;
  std::optional<Parser> parser_;
  std::size_t read_size_ = 1024;
  std::size_t most_header_bytes_ = 0;
  std::size_t header_bytes_ = 0;
};

/// Makes `out` the first line, the fields and the empty line that `writer` gives.
inline void flatten(std::string& out, const HttpFields::writer& writer) {
  out.clear();
  for (const boost::asio::const_buffer part : writer.get()) {
    out.append(static_cast<const char*>(part.data()), part.size());
  }
}

/// Adds a short body to its header, so that one system call sends both. Returns the body if it is long.
inline std::string_view append_if_short(std::string& out, std::string_view body) {
  constexpr std::size_t longest_copied_body = 4096;
  if (body.size() > longest_copied_body) return body;
  out.append(body);
  return {};
}

}  // namespace rondo::detail
