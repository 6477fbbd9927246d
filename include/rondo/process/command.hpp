#pragma once

#include <concepts>
#include <filesystem>
#include <map>
#include <optional>
#include <ranges>
#include <rondo/loop/clock.hpp>
#include <rondo/support/usage_error.hpp>
#include <string>
#include <vector>

namespace rondo {
namespace detail {

struct CommandSettings {
  std::vector<std::string> arguments;  // the program first
  std::filesystem::path directory;
  std::map<std::string, std::optional<std::string>> variables;
  bool inherits_variables = true;
  std::optional<std::string> input;
  std::size_t max_output = std::size_t{16} << 20;
  Delay grace = std::chrono::seconds(2);
};

}  // namespace detail

namespace process {

/// Text or a path. A number has to be made text first.
template <class T>
concept Argument = std::constructible_from<std::string, T> && !std::is_null_pointer_v<std::remove_cvref_t<T>>;

/// A program and how to start it. No shell is involved: each argument reaches the program as it is.
class Command {
 public:
  /// A `program` with no slash is looked for in the `PATH` that `env` sets, or else in this process's.
  template <Argument Program, Argument... Arguments>
  explicit Command(Program&& program, Arguments&&... arguments) {
    arg(std::forward<Program>(program));
    (arg(std::forward<Arguments>(arguments)), ...);
  }

  /// The program, and then its arguments.
  template <std::ranges::input_range Range>
    requires Argument<std::ranges::range_reference_t<Range>> && (!Argument<Range>)
  explicit Command(Range&& words) {
    args(words);
    if (settings_.arguments.empty()) detail::misuse("a Command needs a program, but this list is empty");
  }

  template <Argument A>
  Command& arg(A&& argument) {
    settings_.arguments.emplace_back(std::forward<A>(argument));
    return *this;
  }

  template <std::ranges::input_range Range = std::initializer_list<std::string_view>>
    requires Argument<std::ranges::range_reference_t<Range>>
  Command& args(Range&& arguments) {
    for (auto&& argument : arguments) arg(argument);
    return *this;
  }

  /// The directory to start in. A relative path to the program starts there too.
  Command& cwd(std::filesystem::path directory) {
    settings_.directory = std::move(directory);
    return *this;
  }

  /// Sets a variable of the environment, which is otherwise this process's; `std::nullopt` removes it.
  template <Argument Value>
  Command& env(std::string_view name, Value&& value) {
    settings_.variables[std::string(name)].emplace(std::forward<Value>(value));
    return *this;
  }
  Command& env(std::string_view name, std::nullopt_t /*none*/) {
    settings_.variables[std::string(name)].reset();
    return *this;
  }

  /// Leaves the child only the variables that `env` sets.
  Command& clear_env() {
    settings_.inherits_variables = false;
    return *this;
  }

  /// All of its standard input.
  template <Argument Bytes>
  Command& input(Bytes&& bytes) {
    settings_.input.emplace(std::forward<Bytes>(bytes));
    return *this;
  }

  /// How much of each output is kept for a reader: 16 MiB unless set.
  Command& max_output(std::size_t bytes) {
    settings_.max_output = bytes;
    return *this;
  }

  /// The time between SIGTERM and SIGKILL when it has to be stopped: 2 s unless set.
  Command& grace(Delay time) {
    settings_.grace = time;
    return *this;
  }

  /// For rondo's own use.
  const detail::CommandSettings& settings() const noexcept { return settings_; }

 private:
  detail::CommandSettings settings_;
};

}  // namespace process
}  // namespace rondo
