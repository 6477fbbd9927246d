#pragma once

#include <rondo/promise/coroutine.hpp>
#include <rondo/promise/handle.hpp>

namespace rondo {

/// JavaScript's promise: copyable, with any number of consumers, each of which gets a copy of the value.
/// A coroutine may return it. Nobody can abort it. See `detail::Handle` for its members.
template <TaskValue T>
class Promise : public detail::Handle<false, T> {
  static_assert(std::is_void_v<T> || std::is_copy_constructible_v<T>,
                "rondo: a Promise gives each consumer a copy of its value; use a Task for a move-only one");

 public:
  using promise_type = detail::Coroutine<false, T>;
  using detail::Handle<false, T>::Handle;
};

}  // namespace rondo
