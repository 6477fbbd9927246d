#include <rondo/process.hpp>
#include <string>

#include "loop.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

namespace process = rondo::process;

rondo::Task<> run_children(u64 n) {
  for (u64 i = 0; i < n; ++i) {
    const auto result = co_await process::run(process::Command("/bin/echo", std::to_string(bench::value(i))));
    if (result.code == 0 && result.err.empty()) sum += std::stoull(result.out);
  }
}

}  // namespace

u64 child_run(u64 n) {
  return measure([n] { return run_children(n); });
}

}  // namespace workloads
