// A ball moves at 60 frames a second, until a long task blocks the loop. The frames that fall due meanwhile
// are dropped, not caught up. The ball is placed by the frame's time, so it jumps instead of falling behind.
#include <iomanip>
#include <iostream>
#include <rondo/browser.hpp>
#include <string>

using namespace std::chrono_literals;

namespace {

constexpr std::uint64_t last_frame = 16;
constexpr std::uint64_t frame_before_long_task = 8;

rondo::TimePoint start;
std::size_t ball = 0;

void long_task() {
  std::cout << "a task blocks the loop for 100 ms\n";
  rondo::advance_clock(100ms);
}

void update(const rondo::FrameInfo& frame) {
  if (frame.rendered == 1) start = frame.time;
  ball = static_cast<std::size_t>((frame.time - start) / 8ms);
  if (frame.rendered == frame_before_long_task) rondo::set_timeout(long_task);
  if (frame.rendered < last_frame) rondo::request_animation_frame(update);
}

void draw(const rondo::FrameInfo& frame) {
  std::cout << "frame " << std::setw(2) << frame.rendered << " |" << std::string(ball, ' ') << "o\n";
  if (frame.rendered == last_frame) {
    std::cout << frame.rendered << " frames rendered, " << frame.dropped << " dropped\n";
  }
}

}  // namespace

int main() {
  rondo::run({.profile = rondo::Profile::browser}, [] {
    rondo::on_render(draw);
    rondo::request_animation_frame(update);
  });
}
