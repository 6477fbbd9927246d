#pragma once

#include <algorithm>
#include <boost/url/grammar/alnum_chars.hpp>
#include <boost/url/grammar/lut_chars.hpp>
#include <optional>
#include <rondo/http/beast.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo {
namespace detail {

using HttpFields = boost::beast::http::fields;
using HttpField = boost::beast::http::field;

/// Beast keeps a field's lengths in 16 bits.
inline constexpr std::size_t longest_http_field = 65000;

constexpr bool is_control(char c) noexcept { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }

/// Whether `text` can be a method or a header's name.
inline bool is_http_token(std::string_view text) noexcept {
  namespace grammar = boost::urls::grammar;
  static constexpr auto allowed = grammar::lut_chars(grammar::alnum_chars) + "!#$%&'*+-.^_`|~";
  return !text.empty() && std::ranges::all_of(text, std::cref(allowed));
}

/// Foreign text for an error message: quoted, short, and on one line.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string result(text.substr(0, longest));
  std::ranges::replace_if(result, is_control, '?');
  return '"' + result + (text.size() > longest ? "...\"" : "\"");
}

struct HeadersAccess;

}  // namespace detail

namespace http {

/// A message's header fields. Names ignore case and may repeat. Views last until their field is changed.
class Headers {
 public:
  /// The first value of `name`.
  std::optional<std::string_view> get(std::string_view name) const {
    const auto [first, last] = fields_.equal_range(name);
    return first == last ? std::nullopt : std::optional<std::string_view>(first->value());
  }

  /// Every value of `name`, in order.
  std::vector<std::string_view> get_all(std::string_view name) const {
    std::vector<std::string_view> values;
    for (auto [each, last] = fields_.equal_range(name); each != last; ++each)
      values.emplace_back(each->value());
    return values;
  }

  bool has(std::string_view name) const { return fields_.find(name) != fields_.end(); }

  /// Every name with its value.
  std::vector<std::pair<std::string_view, std::string_view>> entries() const {
    std::vector<std::pair<std::string_view, std::string_view>> result;
    for (const auto& field : fields_) result.emplace_back(field.name_string(), field.value());
    return result;
  }

  /// Makes `value` the only one of `name`. Throws `std::invalid_argument`, and changes nothing, if the name is
  /// not a token, or the value holds CR, LF or another control character than tab, or either is too long.
  void set(std::string_view name, std::string_view value) {
    check(name, value);
    fields_.set(name, value);
  }

  /// Adds one more value of `name`. Throws as `set` does.
  void append(std::string_view name, std::string_view value) {
    check(name, value);
    fields_.insert(name, value);
  }

  /// Removes every value of `name`.
  void erase(std::string_view name) { fields_.erase(std::string(name)); }  // it may view an erased field

 private:
  friend detail::HeadersAccess;

  // The value stays out of the message, since it may be a secret.
  static void check(std::string_view name, std::string_view value) {
    if (!detail::is_http_token(name)) {
      throw std::invalid_argument(detail::excerpt(name) + " cannot be the name of a header");
    }
    if (name.size() + value.size() > detail::longest_http_field) {
      throw std::invalid_argument("the header " + detail::excerpt(name) + " is longer than " +
                                  std::to_string(detail::longest_http_field) + " bytes");
    }
    if (std::ranges::any_of(value, [](char c) { return detail::is_control(c) && c != '\t'; })) {
      throw std::invalid_argument("the header " + detail::excerpt(name) +
                                  " holds CR, LF or another control character");
    }
  }

  detail::HttpFields fields_;
};

}  // namespace http

/// The way round the checks, for fields that Beast has parsed or that rondo has made.
struct detail::HeadersAccess {
  static HttpFields& fields(http::Headers& headers) noexcept { return headers.fields_; }
};

}  // namespace rondo
