#pragma once

#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <source_location>
#include <string>

namespace test {

/// Names lines of a test, so that it can state its expectations without their numbers.
class Places {
 public:
  /// Names the caller's line.
  void operator()(const char* name, std::source_location where = std::source_location::current()) {
    const std::string path = where.file_name();
    const std::string place = path + ':' + std::to_string(where.line());
    names_[place] = names_[place.substr(path.rfind('/') + 1)] = name;
  }

  /// `text` with `<name>` for each named "file:line".
  std::string in(std::string text) const {
    // Longest first: a path before its file name, and line 123 before line 12.
    for (const auto& [place, name] : names_) boost::algorithm::replace_all(text, place, '<' + name + '>');
    return text;
  }

 private:
  struct LongestFirst {
    bool operator()(const std::string& a, const std::string& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };

  std::map<std::string, std::string, LongestFirst> names_;
};

inline Places places;

inline constexpr auto nothing = [] {};

/// Gives `value`, and names the caller's line: `co_await at("inner", task())`.
template <class T>
T at(const char* name, T value, std::source_location where = std::source_location::current()) {
  places(name, where);
  return value;
}

}  // namespace test
