// The opening example: the same lines, in the same order, as Node and browsers print.
#include <cstdio>
#include <rondo/rondo.hpp>

using namespace std::chrono_literals;
using rondo::Promise, rondo::Task;

Task<> async2() {
  std::puts("async2");
  co_return;
}

Task<> async1() {
  std::puts("async1 start");
  co_await async2();
  std::puts("async1 end");
}

int main() {
  rondo::run([] {
    std::puts("script start");
    rondo::set_timeout([] { std::puts("setTimeout"); }, 0ms);
    async1();
    Promise<>([](auto resolve) {
      std::puts("promise1");
      resolve();
    }).then([] { std::puts("promise2"); });
    std::puts("script end");
  });
}
