#include <filesystem>
#include <rondo/fs.hpp>

#include "io_data.hpp"
#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using rondo::Task;

Task<> read_often(std::filesystem::path path, u64 n) {
  for (u64 i = 0; i < n; ++i) {
    const std::string text = co_await rondo::fs::read_file(path);
    sum += value_at(text, std::size_t{4} * bench::value(i));
  }
}

Task<> append_lines(std::filesystem::path path, u64 n) {
  for (u64 i = 0; i < n; ++i) co_await rondo::fs::append_file(path, std::string(line(i)));
  const std::string text = co_await rondo::fs::read_file(path);
  std::filesystem::remove(path);
  for (std::size_t at = 0; at < text.size(); at += line_bytes) sum += value_at(text, at);
}

}  // namespace

u64 file_read(u64 n) {
  return measure([n] { return read_often(fixture_file("small"), n); });
}

u64 file_append(u64 n) {
  return measure([n] { return append_lines(fixture_file("appended"), n); });
}

}  // namespace workloads
