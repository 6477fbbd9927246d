#pragma once

#include <fcntl.h>

#include <array>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <rondo/io/descriptor.hpp>

namespace rondo::detail {

/// The group that a child leads. Its number stays its own while the leader is unreaped or it has members.
class ProcessGroup {
 public:
  explicit ProcessGroup(pid_t leader) noexcept : id_(leader) {}

  void note_leader_reaped() noexcept {
    has_leader_ = false;
    exists();
  }

  /// False if it has gone. Otherwise as `kill`, with `errno`.
  bool signal(int number) noexcept { return exists() && ::kill(-id_, number) == 0; }

  /// Once the leader has been reaped, a process with its number shows that the number is another's now.
  bool exists() noexcept {
    if (!has_leader_ && !has_gone_) has_gone_ = ::kill(-id_, 0) != 0 || ::getpgid(id_) >= 0;
    return !has_gone_;
  }

  /// Members that have died stay in it until somebody reaps them, which in a container may be never.
  bool has_living_member() {
    if (!exists()) return false;
    if (living_ != 0 && is_living_member(living_)) return true;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const std::string name = entry.path().filename();
      const bool is_process =
          std::from_chars(name.data(), name.data() + name.size(), living_).ec == std::errc();
      if (is_process && is_living_member(living_)) return true;
    }
    return false;
  }

 private:
  // The state follows the name, which is in brackets and may hold anything.
  bool is_living_member(pid_t process) const {
    if (::getpgid(process) != id_) return false;
    const Descriptor status(
        ::open(("/proc/" + std::to_string(process) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 128> start;
    const ssize_t size = ::read(status.get(), start.data(), start.size());
    const std::string_view text(start.data(), size < 0 ? 0 : static_cast<std::size_t>(size));
    return !text.substr(text.rfind(')') + 1).starts_with(" Z");
  }

  const pid_t id_;
  pid_t living_ = 0;  // at the last look
  bool has_leader_ = true;
  bool has_gone_ = false;
};

}  // namespace rondo::detail
