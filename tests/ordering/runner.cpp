// ordering_runner                         reads cases on stdin and prints their traces (see FORMAT.md)
// ordering_runner --check FILE...         compares with the recorded traces, with Promises and with Tasks
// ordering_runner --watched FILE...       the same with every diagnostic switched on
#include <boost/json/src.hpp>
#include <fstream>
#include <iostream>
#include <span>

#include "interpreter.hpp"
#include "watched.hpp"

namespace {

namespace json = boost::json;

template <class Visit>
void for_each_case(std::istream& input, Visit visit) {
  json::parse_options options;
  options.max_depth = 256;
  for (std::string line; std::getline(input, line);) {
    if (line.find_first_not_of(" \t\r") != std::string::npos) visit(json::parse(line, {}, options).as_object());
  }
}

json::value trace_of(const json::object& test, bool uses_tasks, bool is_watched = false) {
  const json::array& program = test.at("program").as_array();
  const std::string_view profile = test.at("profile").as_string();
  return json::value_from(is_watched ? ordering::run_watched(program, profile, uses_tasks)
                                     : ordering::run_program(program, profile, uses_tasks));
}

int check(std::span<char*> files, bool is_watched) {
  int passed = 0;
  int failed = 0;
  for (const char* file : files) {
    std::ifstream input(file);
    if (!input) throw std::runtime_error(std::string("cannot read ") + file);
    for_each_case(input, [&](const json::object& test) {
      for (const bool uses_tasks : {false, true}) {
        const json::value trace = trace_of(test, uses_tasks, is_watched);
        if (trace == test.at("trace")) continue;
        std::cout << "FAIL " << test.at("id") << (uses_tasks ? " with Tasks" : "") << "\n  expected "
                  << test.at("trace") << "\n  actual   " << trace << '\n';
        ++failed;
        return;
      }
      ++passed;
    });
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed == 0 && passed != 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span<char*> arguments(argv + 1, argv + argc);
  if (!arguments.empty()) {
    const std::string_view mode = arguments.front();
    if (mode != "--check" && mode != "--watched") {
      throw std::invalid_argument("usage: [--check FILE... | --watched FILE...]");
    }
    return check(arguments.subspan(1), mode == "--watched");
  }
  for_each_case(std::cin, [](const json::object& test) {
    std::cout << json::object{{"id", test.at("id")}, {"trace", trace_of(test, false)}} << '\n';
  });
  return 0;
} catch (const std::exception& error) {
  std::cerr << "ordering_runner: " << error.what() << '\n';
  return 2;
}
