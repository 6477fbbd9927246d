#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "helpers.hpp"

namespace test {

/// A temporary folder, and the name of a file in it.
struct Folder {
  Folder() {
    std::string name = std::filesystem::temp_directory_path() / "rondo-XXXXXX";
    BOOST_REQUIRE(mkdtemp(name.data()));
    folder = name;
    file = folder / "file";
  }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(folder); }

  std::string contents() const { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }
  std::ptrdiff_t entries() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  std::filesystem::path folder;
  std::filesystem::path file;
};

inline std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace test
