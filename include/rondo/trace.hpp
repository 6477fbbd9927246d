#pragma once

// Ways to see what a loop does. None of them changes the order in which callbacks run.
// In a program that includes this header, RONDO_TRACE=file.json records a timeline of every loop.

#include <cstdlib>
#include <rondo/diagnostics/explainer.hpp>
#include <rondo/diagnostics/health.hpp>
#include <rondo/diagnostics/timeline.hpp>
#include <rondo/diagnostics/watchdog.hpp>
#include <rondo/rondo.hpp>

namespace rondo::detail {

/// A trace that cannot be written is no reason for the program not to run.
inline std::unique_ptr<Timeline> timeline_from_environment() noexcept {
  const char* const path = std::getenv("RONDO_TRACE");
  try {
    if (path && *path) return std::make_unique<Timeline>(path);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s; RONDO_TRACE is ignored\n", error.what());
  }
  return nullptr;
}

RONDO_VISIBLE inline const std::unique_ptr<Timeline> environment_timeline = timeline_from_environment();

}  // namespace rondo::detail
