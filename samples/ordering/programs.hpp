#pragma once

#include <rondo/rondo.hpp>
#include <string>
#include <string_view>
#include <vector>

using namespace std::chrono_literals;
using rondo::next_tick, rondo::set_immediate, rondo::set_timeout;
using rondo::Promise, rondo::Task;

/// One script, which prints with `say`.
struct Program {
  std::string_view name;
  void (*script)();
};

/// JavaScript's `console.log`.
void say(const std::string& line);

std::vector<Program> timer_programs();
std::vector<Program> promise_programs();
std::vector<Program> node_programs();
