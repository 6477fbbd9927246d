#pragma once

#include <utility>

namespace rondo::detail {

/// For a static object that loops need while the program exits, which may be after its destructor would run.
template <class T>
union NeverDestroyed {
  template <class... Args>
  explicit NeverDestroyed(Args&&... args) : object(std::forward<Args>(args)...) {}
  ~NeverDestroyed() {}  // NOLINT(*-use-equals-default): that would be deleted

  T object;
};

}  // namespace rondo::detail
