// What the I/O workloads send, and where io_fixture.py has put their files.
#pragma once

#include <array>
#include <cstdlib>
#include <format>
#include <print>
#include <string>
#include <string_view>

#include "bench.hpp"

namespace workloads {

inline constexpr std::size_t line_bytes = 40;

/// The line of operation `i`: its value in three digits, some words and a line feed.
inline std::string_view line(bench::u64 i) {
  static const auto lines = [] {
    std::array<std::string, 256> all;
    for (std::size_t k = 0; k < all.size(); ++k)
      all[k] = std::format("{:03} the quick brown fox jumps over dogs\n", k);
    return all;
  }();
  return lines[bench::value(i)];
}

inline int value_at(std::string_view text, std::size_t at) {
  return (text.at(at) - '0') * 100 + (text.at(at + 1) - '0') * 10 + (text.at(at + 2) - '0');
}

inline std::string fixture_variable(const char* name) {
  if (const char* text = std::getenv(name)) return text;
  std::println(stderr, "{} is not set: run this workload through bench/io_fixture.py", name);
  std::_Exit(2);
}

inline std::string fixture_file(const char* name) { return fixture_variable("BENCH_DIR") + '/' + name; }

}  // namespace workloads
