#include <rondo/rondo.hpp>

int main() {
  std::printf("rondo %d\n", rondo::run([]() -> rondo::Task<int> { co_return RONDO_VERSION; }));
}
