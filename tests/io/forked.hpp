#pragma once

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "helpers.hpp"

namespace test {

/// Runs `program` in a process of its own, and gives "exit N" with what it returned, or the name of the signal
/// that ended it. A test that uses it goes in the suite `forking`.
inline std::string in_own_process(const std::function<int()>& program) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(60);
    int code = 99;
    error_from([&] { return code = program(); });
    _exit(code);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : "exit " + std::to_string(WEXITSTATUS(status));
}

}  // namespace test
