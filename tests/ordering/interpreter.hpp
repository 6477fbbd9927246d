#pragma once

#include <boost/json/array.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {
class EventLoop;
}  // namespace rondo

namespace ordering {

/// Is given the loop before the program starts.
using Prepare = std::function<void(rondo::EventLoop&)>;

/// Runs a program, as FORMAT.md describes it, on a fresh loop with the simulated clock, and gives its trace.
/// With `uses_tasks`, async functions return `Task` and are then shared, which must take the same ticks.
std::vector<std::string> run_program(const boost::json::array& program, std::string_view profile,
                                     bool uses_tasks, const Prepare& prepare = {});

}  // namespace ordering
