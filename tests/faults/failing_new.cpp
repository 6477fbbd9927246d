#include "failing_new.hpp"

#include <cstddef>
#include <cstdlib>
#include <new>

namespace {
void* allocate(std::size_t size, std::size_t alignment) {
  void* block = nullptr;
  if (test::allocations_until_failure-- == 0 || posix_memalign(&block, alignment, size) != 0)
    throw std::bad_alloc();
  return block;
}
}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
