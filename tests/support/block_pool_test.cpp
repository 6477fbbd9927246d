#include <malloc.h>

#include <cstring>
#include <random>

#include "helpers.hpp"

using rondo::detail::BlockPool;

BOOST_AUTO_TEST_SUITE(block_pool)

BOOST_AUTO_TEST_CASE(live_blocks_never_overlap_and_may_outlive_the_pool) {
  struct Block {
    unsigned char* bytes;
    std::size_t size;
    unsigned char mark;
  };
  std::mt19937 random(1);
  std::vector<Block> blocks;
  bool is_intact = true;
  const auto free_one = [&] {
    std::swap(blocks[random() % blocks.size()], blocks.back());
    const auto [bytes, size, mark] = blocks.back();
    is_intact = is_intact && bytes[0] == mark && bytes[size - 1] == mark;
    BlockPool::deallocate(bytes, size);
    blocks.pop_back();
  };
  {
    BlockPool pool;
    for (int step = 0; step < 400'000; ++step) {
      const bool is_growing = step / 50'000 % 2 == 1 || step > 350'000;
      if (!blocks.empty() && random() % 4 < (is_growing ? 1U : 3U)) {
        free_one();
        continue;
      }
      const std::size_t size = std::array<std::size_t, 5>{8, 48, 120, 1024, 1032}.at(random() % 5);
      blocks.push_back(
          {static_cast<unsigned char*>(pool.allocate(size)), size, static_cast<unsigned char>(step)});
      std::memset(blocks.back().bytes, step, size);
    }
  }
  BOOST_TEST(blocks.size() > 1000U);
  while (!blocks.empty()) free_one();
  BOOST_TEST(is_intact);
}

bool malloc_counts_bytes(boost::unit_test::test_unit_id /*test*/) { return mallinfo2().uordblks != 0; }

// A sanitizer replaces malloc, and with it these figures.
BOOST_AUTO_TEST_CASE(memory_goes_back_after_a_burst_of_a_million_tasks,
                     *boost::unit_test::precondition(malloc_counts_bytes)) {
  const auto bytes_in_use = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  rondo::run(test::simulated, [&]() -> Task<> {
    const std::size_t before = bytes_in_use();
    {
      std::vector<Task<int>> tasks(1'000'000);
      for (std::size_t i = 0; i < tasks.size(); ++i) tasks[i] = test::after(i % 5000 * 1ms, 1);
      BOOST_TEST(bytes_in_use() > before + 100'000'000);
      co_await rondo::all(tasks);
    }
    BOOST_TEST(bytes_in_use() < before + 2'000'000);
  });
}

void* volatile escaped = nullptr;

template <std::size_t padding>
Task<bool> is_local_aligned() {
  struct alignas(16) {
    std::array<char, 16> bytes;
  } local{};
  std::array<char, padding> odd_sized{};
  escaped = odd_sized.data();
  escaped = &local;
  co_await rondo::delay(1ms);
  escaped = odd_sized.data();
  escaped = &local;
  co_return reinterpret_cast<std::uintptr_t>(escaped) % 16 == 0;
}

RONDO_TEST_CASE(a_frame_of_any_size_is_aligned_for_its_locals) {
  std::vector<Task<bool>> tasks;
  for (const auto start : {is_local_aligned<64>, is_local_aligned<72>}) {
    for (int i = 0; i < 2; ++i) tasks.push_back(start());
  }
  const std::vector<bool> results = co_await rondo::all(tasks);
  BOOST_TEST(std::ranges::count(results, true) == 4);
}

BOOST_AUTO_TEST_SUITE_END()
