// Built twice, as two libraries with hidden visibility. LIBRARY names the one function of each.
#include <rondo/rondo.hpp>

[[gnu::visibility("default")]] rondo::Task<int> LIBRARY(rondo::Task<int> input,
                                                        const rondo::AsyncLocal<int>& local) {
  const int value = co_await input;
  co_await rondo::delay(std::chrono::milliseconds(1));
  co_return value + *local.get();
}
