// libFuzzer chooses the calls of a random tree, and where it is disturbed.
#include <fuzzer/FuzzedDataProvider.h>

#include <print>

#include "concurrency/random_tree.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  const auto profile = static_cast<rondo::Profile>(input.ConsumeIntegralInRange(0, 2));
  const auto disturbance = static_cast<test::RandomTree::Disturbance>(input.ConsumeIntegralInRange(0, 5));
  const int step = input.ConsumeIntegral<std::uint8_t>();
  test::RandomTree tree([&] { return input.ConsumeIntegral<std::uint8_t>(); });
  tree.run(profile, disturbance, step);
  if (tree.violation.empty()) return 0;
  std::println(stderr, "{}", tree.violation);
  std::abort();
}
