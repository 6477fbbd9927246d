#pragma once

#include <cxxabi.h>

#include <cstring>
#include <exception>
#include <memory>
#include <rondo/support/config.hpp>
#include <type_traits>
#include <typeinfo>

// The two questions about exceptions that hot paths ask. The standard ways cost a library call and a throw,
// so with libstdc++ they are answered from the structures of the Itanium C++ ABI.

namespace rondo::detail {

RONDO_HOT int exceptions_in_flight() noexcept {
#ifdef __GLIBCXX__
  struct Globals {
    void* caught;
    unsigned uncaught;
  };
  static constinit thread_local const Globals* globals = nullptr;
  if (!globals) [[unlikely]]
    globals = reinterpret_cast<const Globals*>(abi::__cxa_get_globals());
  return static_cast<int>(globals->uncaught);
#else
  return std::uncaught_exceptions();
#endif
}

/// The exception object, if `catch (E&)` would catch it. It lives as long as `error`; but a pointer of
/// another type is a converted copy, which lasts only until the next call.
template <class E>
E* exception_as(const std::exception_ptr& error) noexcept {
#ifdef __GLIBCXX__
  if (!std::is_pointer_v<E> || *error.__cxa_exception_type() == typeid(E)) {
    void* object = nullptr;
    std::memcpy(static_cast<void*>(&object), static_cast<const void*>(&error), sizeof object);
    if constexpr (std::is_pointer_v<E>) return static_cast<E*>(object);
    return typeid(E).__do_catch(error.__cxa_exception_type(), &object, 1) ? static_cast<E*>(object) : nullptr;
  }
#endif
  try {
    std::rethrow_exception(error);
  } catch (std::conditional_t<std::is_pointer_v<E>, E, E&> object) {
    if constexpr (std::is_pointer_v<E>) {
      static thread_local std::remove_const_t<E> copy;
      return &(copy = object);
    } else {
      return std::addressof(object);
    }
  } catch (...) {
    return nullptr;
  }
}

}  // namespace rondo::detail
