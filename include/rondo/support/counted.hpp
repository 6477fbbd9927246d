#pragma once

#include <cstddef>
#include <rondo/support/ref.hpp>

namespace rondo::detail {

/// The base of a heap object that `Ref`s share, for things that may exist before any loop does.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  std::size_t use_count() const noexcept { return refs_; }

  void retain() noexcept { ++refs_; }
  void release() noexcept {
    if (--refs_ == 0) destroy();
  }

 private:
  BOOST_NOINLINE void destroy() noexcept { delete this; }

  std::size_t refs_ = 0;
};

}  // namespace rondo::detail
