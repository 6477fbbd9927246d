#pragma once

#include <functional>
#include <rondo/loop/loop_local.hpp>
#include <rondo/loop/timers.hpp>

namespace rondo {

/// What frame callbacks and the render hook are told.
struct FrameInfo {
  /// The frame's point on the grid of the frame rate.
  TimePoint time;
  /// Frames so far, this one included.
  std::uint64_t rendered = 0;
  /// Frames so far that were wanted but missed, because a task ran too long.
  std::uint64_t dropped = 0;
};

namespace detail {

/// A loop's frames. It asks for one only while a callback waits, so an idle loop sleeps.
class AnimationFrames final : public Job {
 public:
  AnimationFrames() noexcept : Job(nullptr), loop_(Phases::of(*current_scheduler)) {
    info.time = loop_.clock.now();
  }

  inline static AnimationFrames& of(const char* caller);

  FrameInfo info;
  std::function<void(const FrameInfo&)> render_hook;

  void add(TimerJob& callback) noexcept {
    loop_.start_immediate(callback, waiting_, Queue::frame);
    update_request();
  }

  void update_request() noexcept {
    if (is_in_frame_) return;
    if (waiting_.empty() && running_.empty()) {
      is_requested_ = false;
      return loop_.request_frame(nullptr);
    }
    if (!is_requested_) request(latest_grid_point() + period_);
  }

  void set_period(TimePoint::duration period) noexcept {
    period_ = period;
    is_requested_ = false;
    update_request();
  }

  void run(Scheduler& /*scheduler*/) override {
    const TimePoint time = std::max(due_, latest_grid_point());
    info = {time, info.rendered + 1, info.dropped + static_cast<std::uint64_t>((time - due_) / period_)};
    running_.append(waiting_);
    is_in_frame_ = true;
    // Counted from this frame, not from the present, so that an overlong frame shows as dropped ones.
    const ScopeExit ask_for_next([this] {
      is_in_frame_ = is_requested_ = false;
      if (!waiting_.empty() || !running_.empty()) request(info.time + period_);
    });
    while (!running_.empty() && !loop_.is_stopping) {
      loop_.run_job(*running_.pop_front(), Queue::frame);
      loop_.checkpoint();
    }
    if (!render_hook || !running_.empty()) return;
    loop_.run_callback(nullptr, Queue::frame, [this] { decltype(render_hook){render_hook}(info); });
    loop_.checkpoint();
  }

  void discard() noexcept override {
    is_requested_ = false;
    running_.append(waiting_);
    while (Job* callback = running_.pop_front()) callback->discard();
  }

 private:
  TimePoint latest_grid_point() const noexcept {
    const TimePoint now = loop_.clock.now();
    return now - (now - info.time) % period_;
  }

  void request(TimePoint due) noexcept {
    is_requested_ = true;
    loop_.request_frame(this, due_ = due);
  }

  Phases& loop_;
  List<Job> waiting_;
  List<Job> running_;
  TimePoint::duration period_ = std::chrono::duration_cast<TimePoint::duration>(std::chrono::seconds(1)) / 60;
  TimePoint due_;
  bool is_requested_ = false;
  bool is_in_frame_ = false;
};

RONDO_VISIBLE inline constinit LoopLocal<AnimationFrames> loop_frames;

inline AnimationFrames& AnimationFrames::of(const char* caller) {
  current<Scheduler>(caller);
  return *loop_frames;
}

/// `callback` as a function of the frame, whether or not it takes one.
template <class F>
auto taking_frame(F&& callback) {
  return [callback = std::forward<F>(callback)]([[maybe_unused]] const FrameInfo& frame) mutable {
    if constexpr (Callback<F, const FrameInfo&>) {
      return callback(frame);
    } else {
      return callback();
    }
  };
}

}  // namespace detail

template <class F>
concept FrameCallback = Callback<F, const FrameInfo&> || Callback<F>;

/// Calls `callback(frame)`, or `callback()`, in the next frame that begins; microtasks run after each one.
template <FrameCallback F>
Timer request_animation_frame(F&& callback, detail::Where where = detail::Where::current()) {
  auto& frames = detail::AnimationFrames::of("request_animation_frame()");
  auto call = [&frames, frame = FrameInfo(),
               callback = detail::taking_frame(std::forward<F>(callback))]() mutable {
    return callback(frame = frames.info);
  };
  auto timer =
      detail::make_timer(detail::Phases::of(*detail::current_scheduler), std::move(call), {}, false, where);
  frames.add(*timer);
  return Timer(std::move(timer));
}

/// Withdraws a frame callback. It may have run or been withdrawn already.
inline void cancel_animation_frame(const Timer& request) {
  clear_timeout(request);
  if (detail::current_scheduler) detail::AnimationFrames::of("cancel_animation_frame()").update_request();
}

/// Sets the hook in which to draw: it is called at the end of each frame, after the frame callbacks.
/// It asks for no frames itself.
template <FrameCallback F>
void on_render(F&& hook) {
  auto call = detail::taking_frame(std::forward<F>(hook));
  detail::AnimationFrames::of("on_render()").render_hook =
      detail::SharedCallable<decltype(call)>(std::move(call));
}

/// Sets the current loop's frames per second, from 0.001 to 1000. It is 60 at first.
inline void set_frame_rate(double hertz) {
  if (!(hertz >= 0.001 && hertz <= 1000))
    detail::misuse("set_frame_rate() takes from 0.001 to 1000 frames a second");
  detail::AnimationFrames::of("set_frame_rate()")
      .set_period(std::chrono::duration_cast<TimePoint::duration>(std::chrono::duration<double>(1 / hertz)));
}

/// The current loop's latest frame.
inline FrameInfo last_frame() { return detail::AnimationFrames::of("last_frame()").info; }

}  // namespace rondo
