#pragma once

#include "interpreter.hpp"

namespace ordering {

/// `run_program` with an Explainer, a Timeline, a HealthMonitor and a Watchdog on the loop.
/// Throws unless the first three saw the same number of callbacks.
std::vector<std::string> run_watched(const boost::json::array& program, std::string_view profile,
                                     bool uses_tasks);

}  // namespace ordering
