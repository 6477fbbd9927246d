#include "watched.hpp"

#include <filesystem>
#include <fstream>
#include <rondo/trace.hpp>
#include <sstream>

namespace ordering {
namespace {

std::uint64_t count_lines(std::istream&& text, std::string_view with, std::string_view without) {
  std::uint64_t count = 0;
  for (std::string line; std::getline(text, line);) {
    count += line.starts_with(with) && line.find(without) == std::string::npos ? 1 : 0;
  }
  return count;
}

}  // namespace

std::vector<std::string> run_watched(const boost::json::array& program, std::string_view profile,
                                     bool uses_tasks) {
  const auto path = std::filesystem::temp_directory_path() / ("rondo-watched-" + std::to_string(getpid()));
  const rondo::Timeline timeline(path);
  std::ifstream events(path);
  std::filesystem::remove(path);

  std::stringstream explanation;
  std::optional<rondo::Explainer> explainer;
  std::optional<rondo::HealthMonitor> monitor;
  std::optional<rondo::Watchdog> watchdog;
  auto trace = run_program(program, profile, uses_tasks, [&](rondo::EventLoop& loop) {
    explainer.emplace(loop, explanation);
    monitor.emplace(loop);
    watchdog.emplace(loop, std::chrono::milliseconds(1), [](const rondo::Stall&) {});
  });

  const std::uint64_t callbacks = monitor->read().callbacks;
  if (callbacks == 0 || count_lines(std::move(explanation), "[", "\n") != callbacks ||
      count_lines(std::move(events), R"({"ph":"B")", R"("cat":"phase")") != callbacks) {
    throw std::runtime_error("the diagnostics disagree on how many callbacks ran");
  }
  return trace;
}

}  // namespace ordering
