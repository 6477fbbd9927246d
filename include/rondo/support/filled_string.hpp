#pragma once

#include <string>

namespace rondo::detail {

/// A string of as many bytes as `fill(room, size)` says that it has stored. That must not throw.
template <class Fill>
std::string filled_string(std::size_t size, Fill fill) {
  std::string bytes;
#ifdef __cpp_lib_string_resize_and_overwrite
  bytes.resize_and_overwrite(size, [&](char* room, std::size_t /*capacity*/) { return fill(room, size); });
#else
  bytes.resize(size);
  bytes.resize(fill(bytes.data(), size));
#endif
  return bytes;
}

}  // namespace rondo::detail
