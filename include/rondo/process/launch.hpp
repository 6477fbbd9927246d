#pragma once

#include <fcntl.h>
#include <spawn.h>

#include <array>
#include <csignal>
#include <rondo/io/descriptor.hpp>
#include <rondo/process/command.hpp>
#include <rondo/support/scope_exit.hpp>
#include <stdexcept>

namespace rondo::detail {

/// Starts a program with default signals and no descriptors but three. It leads a session, and so a group that
/// it cannot leave; in a mere group it would be stopped for good if it read the terminal.
class Launch {
 public:
  /// The parent's ends of the child's standard streams. Without `has_input`, the child reads /dev/null.
  Descriptor in;
  Descriptor out;
  Descriptor err;
  pid_t pid = 0;

  Launch(const CommandSettings& command, bool has_input) : command_(command) {
    check_text();
    posix_spawn_file_actions_t actions;
    check(::posix_spawn_file_actions_init(&actions));
    const ScopeExit free_actions([&] { ::posix_spawn_file_actions_destroy(&actions); });
    if (!has_input) check(::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    const Descriptor childs_in = has_input ? add_pipe(actions, STDIN_FILENO, in) : Descriptor();
    const Descriptor childs_out = add_pipe(actions, STDOUT_FILENO, out);
    const Descriptor childs_err = add_pipe(actions, STDERR_FILENO, err);
    check(::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1));
    if (!command.directory.empty())
      check(::posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str()));
    start(actions);
  }

 private:
  const std::string& program() const noexcept { return command_.arguments.front(); }

  // The system would end each at a NUL.
  void check_text() const {
    const auto check_one = [this](const std::string& text) {
      if (text.find('\0') == std::string::npos) return;
      throw std::invalid_argument("cannot run " + std::string(program().c_str()) + ": its command holds a NUL");
    };
    for (const std::string& argument : command_.arguments) check_one(argument);
    check_one(command_.directory.native());
    for (const auto& [name, value] : command_.variables) {
      check_one(name + value.value_or(""));
      if (!name.empty() && name.find('=') == std::string::npos) continue;
      throw std::invalid_argument("cannot run " + program() + ": \"" + name + "\" cannot name a variable");
    }
  }

  void check(int code) const {
    if (code == 0) return;
    const std::string place = command_.directory.empty() ? "" : " in " + command_.directory.native();
    throw system_failure(code, "cannot run \"" + program() + '"' + place);
  }

  // Real pipes, since a child cannot open /dev/stdout if that is a socket. Gives the child's end.
  Descriptor add_pipe(posix_spawn_file_actions_t& actions, int number, Descriptor& parents) const {
    std::array<int, 2> ends{};
    check(::pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno);
    Descriptor childs(ends[number == STDIN_FILENO ? 0 : 1]);
    parents = Descriptor(ends[number == STDIN_FILENO ? 1 : 0]);
    ::fcntl(parents.get(), F_SETFL, O_NONBLOCK);
    check(::posix_spawn_file_actions_adddup2(&actions, childs.get(), number));
    return childs;
  }

  std::vector<std::string> environment() const {
    std::vector<std::string> entries;
    for (char** entry = environ; command_.inherits_variables && entry && *entry; ++entry) {
      const std::string_view text(*entry);
      if (!command_.variables.contains(std::string(text.substr(0, text.find('='))))) entries.emplace_back(text);
    }
    for (const auto& [name, value] : command_.variables) {
      if (value) entries.push_back(name + '=' + *value);
    }
    return entries;
  }

  static std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = const_cast<char*>(texts[i].c_str());
    return pointers;
  }

  // posix_spawnp searches the parent's PATH only.
  std::string executable() const {
    const auto search_path = command_.variables.find("PATH");
    const bool has_own_path = search_path != command_.variables.end() && search_path->second;
    if (!has_own_path || program().find('/') != std::string::npos) return program();
    for (const auto folder : std::views::split(*search_path->second, ':')) {
      const auto file = std::filesystem::path(".") / std::string(folder.begin(), folder.end()) / program();
      const std::filesystem::path from_here = command_.directory / file;
      std::error_code ignored;
      if (std::filesystem::is_regular_file(from_here, ignored) && ::access(from_here.c_str(), X_OK) == 0)
        return file;
    }
    check(ENOENT);
    return {};
  }

  void start(const posix_spawn_file_actions_t& actions) {
    posix_spawnattr_t attributes;
    check(::posix_spawnattr_init(&attributes));
    const ScopeExit free_attributes([&] { ::posix_spawnattr_destroy(&attributes); });
    sigset_t signals;
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigfillset(&signals);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(&attributes,
                               POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    const bool is_inherited = command_.inherits_variables && command_.variables.empty();
    const std::vector<std::string> variables = is_inherited ? std::vector<std::string>() : environment();
    const std::vector<char*> own = pointers_to(variables);
    check(::posix_spawnp(&pid, executable().c_str(), &actions, &attributes,
                         pointers_to(command_.arguments).data(), is_inherited ? environ : own.data()));
  }

  const CommandSettings& command_;
};

}  // namespace rondo::detail
