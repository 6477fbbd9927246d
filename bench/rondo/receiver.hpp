#pragma once

#include <cstdint>
#include <optional>
#include <rondo/net.hpp>
#include <string>

#include "io_data.hpp"
#include "loop.hpp"

namespace workloads {

/// The process of peers/receiver.py, which checks what it is sent and reports how many operations were intact.
class Receiver {
 public:
  static constexpr const char* host = "127.0.0.1";

  static std::uint16_t port() { return static_cast<std::uint16_t>(std::stoi(fixture_variable("BENCH_PORT"))); }

  /// The connection for the reports has to be the first. It outlives each call of a workload.
  static Receiver& instance() {
    static Receiver receiver(loop().run([] { return rondo::net::connect(host, port()); }));
    return receiver;
  }

  rondo::Task<bench::u64> next_report() {
    const std::optional<std::string> report = co_await reports_.read_line();
    co_return std::stoull(report.value());
  }

 private:
  explicit Receiver(rondo::net::Socket reports) : reports_(std::move(reports)) {}

  rondo::net::Socket reports_;
};

/// The checksum of the first `count` operations.
constexpr bench::u64 checksum_of(bench::u64 count) {
  const bench::u64 rest = count % 256;
  return ((count - rest) * 255 + rest * (rest - 1)) / 2;
}

}  // namespace workloads
