// Runs the classic event-loop puzzles under one profile, or under all three side by side.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <optional>
#include <rondo/trace.hpp>
#include <span>
#include <sstream>

#include "programs.hpp"

namespace {

constexpr const char* usage = R"(usage: ordering PROGRAM [--profile node|node10|browser] [--explain]
       ordering PROGRAM --compare     the three profiles side by side
       ordering --list)";

struct NamedProfile {
  std::string_view name;
  rondo::Profile profile;
};

constexpr std::array<NamedProfile, 3> profiles{
    {{"node", rondo::Profile::node}, {"node10", rondo::Profile::node10}, {"browser", rondo::Profile::browser}}};

using Column = std::vector<std::string>;
Column* collected = nullptr;  // where `say` puts its lines during a comparison

std::vector<Program> all_programs() {
  std::vector<Program> all;
  for (const auto& group : {timer_programs(), promise_programs(), node_programs()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

template <class Items>
auto find_named(const Items& items, std::string_view name, const std::string& what) {
  const auto found = std::ranges::find(items, name, [](const auto& item) { return item.name; });
  if (found == items.end()) throw std::invalid_argument("there is no " + what + " '" + std::string(name) + "'");
  return *found;
}

void run(const Program& program, rondo::Profile profile, bool explains) {
  rondo::EventLoop loop({.profile = profile});
  std::optional<rondo::Explainer> explainer;
  if (explains) explainer.emplace(loop, std::cout);
  std::exception_ptr error;  // which the browser profile would only print
  loop.run([&] {
    rondo::on_uncaught_exception([&](const std::exception_ptr& thrown) {
      error = thrown;
      loop.stop();
    });
    program.script();
  });
  if (error) std::rethrow_exception(error);
}

Column output_of(const Program& program, const NamedProfile& profile) {
  Column column{std::string(profile.name), std::string(profile.name.size(), '-')};
  collected = &column;
  try {
    run(program, profile.profile, false);
  } catch (const rondo::UsageError&) {
    column.resize(2);
    column.emplace_back("(needs Node's queues)");
  }
  collected = nullptr;
  return column;
}

// A star marks each row in which the profiles that can run the program differ.
void compare(const Program& program) {
  std::vector<Column> columns;
  std::size_t rows = 0;
  for (const auto& profile : profiles)
    rows = std::max(rows, columns.emplace_back(output_of(program, profile)).size());
  for (std::size_t row = 0; row < rows; ++row) {
    std::ostringstream line;
    bool differs = false;
    for (const Column& column : columns) {
      line << std::left << std::setw(18) << (row < column.size() ? column[row] : "");
      differs = differs || (row >= 2 && column.size() == rows && column[row] != columns[0][row]);
    }
    const std::string text = line.str();
    std::cout << (differs ? "* " : "  ") << text.substr(0, text.find_last_not_of(' ') + 1) << '\n';
  }
}

void obey(std::span<char*> arguments) {
  std::optional<Program> program;
  std::optional<rondo::Profile> profile;
  bool explains = false;
  bool compares = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "--list") {
      for (const Program& each : all_programs()) std::cout << each.name << '\n';
      return;
    }
    if (argument == "--profile") {
      profile = find_named(profiles, ++i < arguments.size() ? arguments[i] : "", "profile").profile;
    } else if (argument == "--explain") {
      explains = true;
    } else if (argument == "--compare") {
      compares = true;
    } else if (program || argument.starts_with('-')) {
      throw std::invalid_argument("unexpected argument '" + std::string(argument) + "'");
    } else {
      program = find_named(all_programs(), argument, "program");
    }
  }
  if (!program) throw std::invalid_argument("name a program");
  if (compares && (profile || explains)) throw std::invalid_argument("--compare takes no other option");
  compares ? compare(*program) : run(*program, profile.value_or(rondo::Profile::node), explains);
}

}  // namespace

void say(const std::string& line) { collected ? collected->push_back(line) : void(std::cout << line << '\n'); }

int main(int argc, char** argv) try {
  obey({argv + 1, argv + argc});
} catch (const std::invalid_argument& error) {
  std::cerr << "ordering: " << error.what() << '\n' << usage << '\n';
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
