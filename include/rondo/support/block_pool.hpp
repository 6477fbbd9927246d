#pragma once

#include <array>
#include <atomic>
#include <boost/align/aligned_alloc.hpp>
#include <cstddef>
#include <cstdint>
#include <new>
#include <rondo/support/list.hpp>
#include <utility>

// With RONDO_NO_POOL every block comes straight from operator new, where memory checkers can see it.
#if defined(__SANITIZE_ADDRESS__) && !defined(RONDO_NO_POOL)
#define RONDO_NO_POOL
#elif defined(__has_feature) && !defined(RONDO_NO_POOL)
#if __has_feature(address_sanitizer)
#define RONDO_NO_POOL
#endif
#endif

namespace rondo::detail {

/// One loop's allocator for frames, states and jobs.
///
/// Blocks of one size are cut from aligned slabs, so freeing a block needs only its address, and a slab
/// goes back to the system once it is empty. A block may outlive the pool; from then on any thread may
/// free it.
class BlockPool {
 public:
  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;

  ~BlockPool() { release_slabs(); }

  /// Frees the empty slabs, and leaves each of the others to its last block.
  void release_slabs() noexcept {
    for (std::size_t size_class = 0; size_class < class_count; ++size_class) {
      Slab* const slab = std::exchange(current_[size_class], nullptr);
      if (!slab) continue;
      for (FreeBlock*& block = ready_[size_class]; block; block = block->next) --slab->countdown;
      --slab->countdown;
      orphan(*slab);
    }
    for (auto& list : reusable_) orphan_all(list);
    orphan_all(crowded_);
    orphan_all(spare_);
    spare_count_ = 0;
  }

  RONDO_HOT void* allocate(std::size_t size) {
    if (!is_pooled(size)) return ::operator new(size);
    FreeBlock* block = ready_[class_of(size)];
    if (!block) [[unlikely]]
      block = refill(class_of(size));
    ready_[class_of(size)] = block->next;
    return block;
  }

  RONDO_HOT static void deallocate(void* block, std::size_t size) noexcept {
    if (!is_pooled(size)) return ::operator delete(block);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) % slab_alignment;
    Slab& slab = *reinterpret_cast<Slab*>(static_cast<std::byte*>(block) - offset);
    const std::uint32_t left = slab.countdown - 1;
    if (left == 0) [[unlikely]]
      return free_and_review(slab, block);
    slab.countdown = left;
    slab.push(block);
  }

  template <class T, class... Args>
  RONDO_HOT T* create(Args&&... args) {
    if constexpr (is_overaligned<T>) {
      return new T(std::forward<Args>(args)...);
    } else {
      void* block = allocate(sizeof(T));
      try {
        return ::new (block) T(std::forward<Args>(args)...);
      } catch (...) {
        deallocate(block, sizeof(T));
        throw;
      }
    }
  }

  /// `T` must be the type that `create` was given.
  template <class T>
  RONDO_HOT static void destroy(T* object) noexcept {
    if constexpr (is_overaligned<T>) {
      delete object;
    } else {
      object->~T();
      deallocate(object, sizeof(T));
    }
  }

  /// As `destroy`, for an object whose destructor has nothing left to do.
  template <class T>
  RONDO_HOT static void forget(T* object) noexcept {
    is_overaligned<T> ? destroy(object) : deallocate(object, sizeof(T));
  }

 private:
  static constexpr std::size_t granule = 8;
  static constexpr std::size_t largest_block = 1024;
  static constexpr std::size_t class_count = largest_block / granule;
  static constexpr std::size_t slab_alignment = std::size_t{32} * 1024;
  static constexpr std::size_t slab_size = slab_alignment - 16;  // malloc's header fits between slabs
  static constexpr std::size_t header_size = 64;
  static constexpr std::size_t carve_size = 4096;  // a page at a time, so a quiet loop stays small
  static constexpr std::size_t most_spare_slabs = 16;

  template <class T>
  static constexpr bool is_overaligned = alignof(T) > alignof(std::max_align_t);

  struct FreeBlock {
    FreeBlock* next;
  };

  struct Slab : Link {
    FreeBlock* free = nullptr;
    // Blocks in use or ready are `countdown + reserve`, and the slab is reviewed when `countdown` runs out.
    // A current slab counts one more, so it never does.
    std::uint32_t countdown = 0;
    std::uint32_t carved = 0;                // blocks
    std::atomic<std::uint32_t> reserve = 0;  // atomic for orphans only
    std::uint32_t size_class = 0;
    BlockPool* pool = nullptr;

    void push(void* block) noexcept { free = ::new (block) FreeBlock{free}; }
  };
  static_assert(sizeof(Slab) <= header_size);

  static constexpr bool is_pooled([[maybe_unused]] std::size_t size) noexcept {
#ifdef RONDO_NO_POOL
    return false;
#else
    return size <= largest_block;
#endif
  }
  static constexpr std::size_t class_of(std::size_t size) noexcept { return (size - 1) / granule; }

  // Takes all of a slab's free blocks at once, so that an allocation has nothing to count.
  BOOST_NOINLINE FreeBlock* refill(std::size_t size_class) {
    Slab*& slab = current_[size_class];
    if (!slab || (slab->carved + 1 - slab->countdown <= slab->carved / 4 && !carve(*slab))) {
      Slab* next = reusable_[size_class].pop_front();
      if (!next) next = fresh_slab(size_class);
      if (slab) retire(*slab);
      slab = next;
    }
    slab->countdown = slab->carved + 1;
    return std::exchange(slab->free, nullptr);
  }

  Slab* fresh_slab(std::size_t size_class) {
    void* memory = spare_.pop_front();
    if (memory) --spare_count_;
    // Aligned operator new would round the size up, and so leave a gap after each slab.
    if (!memory) memory = boost::alignment::aligned_alloc(slab_alignment, slab_size);
    if (!memory) throw std::bad_alloc();
    auto* slab = ::new (memory) Slab;
    slab->size_class = static_cast<std::uint32_t>(size_class);
    slab->pool = this;
    carve(*slab);
    return slab;
  }

  static bool carve(Slab& slab) noexcept {
    const std::size_t size = (slab.size_class + std::size_t{1}) * granule;
    const std::size_t offset = header_size + (slab.carved * size);
    const std::size_t room = slab_size - offset;
    const std::size_t count = (room < carve_size ? room : carve_size) / size;
    std::byte* const first = reinterpret_cast<std::byte*>(&slab) + offset;
    FreeBlock* head = slab.free;
    for (std::byte* block = first + (count * size); block != first;)
      head = ::new (block -= size) FreeBlock{head};
    slab.free = head;
    slab.carved += static_cast<std::uint32_t>(count);
    return count != 0;
  }

  // A crowded slab is worth returning to once a quarter of its blocks in use have been freed.
  void retire(Slab& slab) noexcept {
    const std::uint32_t in_use = slab.countdown - 1;
    slab.countdown = in_use / 4;
    slab.reserve.store(in_use - slab.countdown, std::memory_order_relaxed);
    crowded_.push_back(slab);
  }

  BOOST_NOINLINE static void free_and_review(Slab& slab, void* block) noexcept {
    if (!slab.pool) {
      if (slab.reserve.fetch_sub(1, std::memory_order_acq_rel) == 1) release(slab);
      return;
    }
    slab.push(block);
    slab.unlink();
    slab.countdown = slab.reserve.exchange(0, std::memory_order_relaxed);
    BlockPool& pool = *slab.pool;
    if (slab.countdown != 0) return pool.reusable_[slab.size_class].push_back(slab);
    if (pool.spare_count_ == most_spare_slabs) return release(slab);
    ++pool.spare_count_;
    pool.spare_.push_back(slab);
  }

  static void orphan(Slab& slab) noexcept {
    slab.pool = nullptr;
    const std::uint32_t in_use = slab.reserve += std::exchange(slab.countdown, 1);
    if (in_use == 0) release(slab);
  }

  static void orphan_all(List<Slab>& slabs) noexcept {
    while (Slab* slab = slabs.pop_front()) orphan(*slab);
  }

  static void release(Slab& slab) noexcept { boost::alignment::aligned_free(&slab); }

  std::array<FreeBlock*, class_count> ready_{};  // each list is of its class's current slab
  std::array<Slab*, class_count> current_{};
  std::array<List<Slab>, class_count> reusable_;
  List<Slab> crowded_;
  List<Slab> spare_;
  std::size_t spare_count_ = 0;
};

}  // namespace rondo::detail
