#pragma once

#if __cplusplus < 202002L
#error "rondo needs C++20; compile with -std=c++20."
#endif

// GCC 12 and 15 corrupt memory in ordinary co_await expressions.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 16
#error "rondo needs GCC 16 or later, or Clang."
#endif

#if defined(__clang__) && __clang_major__ < 15
#error "rondo needs a newer Clang, for std::source_location; on Debian 12, install clang-22."
#endif

#include <boost/config.hpp>
#include <boost/version.hpp>

#if BOOST_VERSION < 108100
#error "rondo needs Boost 1.81 or later; on Debian 12, install libboost1.81-dev in place of libboost-dev."
#endif

// Marks the little state that is global, so that shared libraries built with -fvisibility=hidden
// still agree on the current loop.
#define RONDO_VISIBLE BOOST_SYMBOL_VISIBLE

// Marks the rare branch of a hot function, to keep it out of the caller's instruction stream.
#define RONDO_COLD [[gnu::cold, gnu::noinline]]

// Marks a function of the fast path. Inlining it without optimisation would only slow the build.
#ifdef __OPTIMIZE__
#define RONDO_HOT BOOST_FORCEINLINE
#else
#define RONDO_HOT inline
#endif

// Marks one that the error of every await passes through. GCC's AddressSanitizer never gets back the fake frame
// of a function that throws at the same depth each time, and once it has none left, every call is slow.
#if defined(BOOST_GCC) && defined(__SANITIZE_ADDRESS__)
#define RONDO_HOT_THROWING [[gnu::no_sanitize_address]] inline
#else
#define RONDO_HOT_THROWING RONDO_HOT
#endif

// Marks a function whose definition is in an .ipp file. With RONDO_COMPILED, rondo::compiled has built it.
#ifdef RONDO_COMPILED
#define RONDO_DECL RONDO_VISIBLE
#else
#define RONDO_DECL inline
#endif
