#pragma once

#include <boost/algorithm/string/replace.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/hexdig_chars.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/url.hpp>
#include <rondo/http/headers.hpp>

namespace rondo {
namespace detail {

/// Percent-encodes what browsers let through in a path or query but RFC 3986 does not, such as a space, `|`,
/// `[` or a `%` that starts no escape.
inline std::string escape_path_and_query(std::string_view text) {
  static constexpr auto allowed = boost::urls::pchars + "/?";
  const auto is_hex_at = [&](std::size_t i) {
    return i < text.size() && boost::urls::grammar::hexdig_chars(text[i]);
  };
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (allowed(text[i]) || (text[i] == '%' && is_hex_at(i + 1) && is_hex_at(i + 2))) {
      result += text[i];
    } else {
      result += boost::urls::encode(text.substr(i, 1), allowed);
    }
  }
  return result;
}

/// Parses an absolute or relative URL, and drops its fragment. Errors leave the text out, since it may hold
/// a password or a token.
inline boost::urls::url parse_url(std::string_view text) {
  if (text.size() > longest_http_field) {
    throw std::invalid_argument("the URL is longer than " + std::to_string(longest_http_field) + " bytes");
  }
  if (std::ranges::any_of(text, is_control)) {
    throw std::invalid_argument("the URL holds CR, LF or another control character");
  }
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, std::min(text.find('#'), text.find_last_not_of(' ') + 1));
  const std::size_t slash = std::min(text.find_first_of("/?"), text.size());
  const bool has_host = text.substr(slash).starts_with("//") && (slash == 0 || text[slash - 1] == ':');
  const std::size_t path = has_host ? std::min(text.find_first_of("/?", slash + 2), text.size()) : 0;
  const std::string escaped = std::string(text.substr(0, path)) + escape_path_and_query(text.substr(path));
  auto parsed = boost::urls::parse_uri_reference(escaped);
  // As in a browser, a link such as 12:30.html is a path, since it can have no scheme.
  const std::string as_path = parsed || has_host ? "" : "./" + escaped;
  if (!as_path.empty()) parsed = boost::urls::parse_uri_reference(as_path);
  if (!parsed) throw std::invalid_argument("the URL is malformed");
  return *parsed;
}

/// The path and query of a request's target, which may be a whole URL.
inline boost::urls::url parse_target(std::string_view target) {
  const std::string escaped = escape_path_and_query(target);
  if (const auto local = boost::urls::parse_origin_form(escaped)) return *local;
  return parse_url(target);
}

/// `reference` as seen from `base`, with no dot segments, and with at least `/` as the path after a host.
inline boost::urls::url resolve_url(std::string_view base, std::string_view reference) {
  // Resolving also decodes escapes such as %2B, which a server or a signature may tell from what they stand
  // for. So they are hidden from it.
  const auto hide = [](std::string_view text) {
    return boost::urls::url(boost::replace_all_copy(std::string(parse_url(text).buffer()), "%", "%25"));
  };
  boost::urls::url url = hide(base);
  if (!url.resolve(hide(reference))) throw std::invalid_argument("the URL needs a scheme, such as http://");
  url.normalize_scheme();
  std::string text = url.buffer();
  if (url.has_authority()) {
    // Boost.URL keeps dot segments at the root.
    const std::string whole = std::string(url.encoded_path()) + '/';
    std::string_view path = whole;
    while (path.starts_with("/../") || path.starts_with("/./")) path.remove_prefix(path.find('/', 1));
    if (path.size() > 1) path.remove_suffix(1);
    text.replace(url.encoded_origin().size(), url.encoded_path().size(), path);
  }
  return parse_url(boost::replace_all_copy(text, "%25", "%"));
}

}  // namespace detail

namespace http {

/// The absolute URL that `reference`, a link on the page at `base`, stands for, without its fragment.
/// Throws `std::invalid_argument` if either is malformed or holds CR or LF.
inline std::string resolve_url(std::string_view base, std::string_view reference) {
  return detail::resolve_url(base, reference).buffer();
}

}  // namespace http
}  // namespace rondo
