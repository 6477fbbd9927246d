#pragma once

#include <map>
#include <rondo/diagnostics/probe.hpp>
#include <rondo/diagnostics/trace_file.hpp>
#include <tuple>

namespace rondo {

struct TimelineOptions {
  /// Recording ends, with a message, before the file would grow past this. At least 1024.
  std::uint64_t max_bytes = std::uint64_t{256} << 20;
};

namespace detail {

/// One loop's track: its phases, with its callbacks beneath them.
class TrackProbe final : public Probe {
 public:
  explicit TrackProbe(std::shared_ptr<TraceFile> file) : file_(std::move(file)), track_(file_->new_track()) {
    rename("loop " + std::to_string(track_));
  }

  void rename(const std::string& name) {
    file_->name(track_, name);
    file_->flush();
  }

  void on_attached(Instant now) override { start_ = now; }

  // Flushing here leaves the callback that crashes or hangs in the file.
  void on_begin(const Step& step) override {
    const TimePoint time = time_of(step.began);
    if (step.starts_phase || depth_ == 0) {
      file_->end_down_to(track_, 0);
      file_->begin(track_, time,
                   {std::string(R"("cat":"phase","name":")") + name_of(step.phase) + " phase\"", ""});
      depth_ = 1;
    }
    file_->begin(track_, time, caption_of(step));
    ++depth_;
    if (step.queued && step.queued->real > start_.real) file_->arrow(track_, time_of(*step.queued), time);
    file_->flush();
  }

  void on_end(const Step& /*step*/, Instant now, bool is_drained) override {
    file_->end_down_to(track_, --depth_, time_of(now));
    if (is_drained) file_->flush();
  }

  void on_detached(Instant /*now*/) noexcept override {
    try {
      file_->end_down_to(track_, 0);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): closing the file tries again
    }
    file_->flush();
  }

  bool is_finished() const noexcept override { return file_->is_closed(); }

 private:
  // Simulated time is added to real time, so that both waits and callbacks have a width.
  TimePoint time_of(Instant instant) const noexcept {
    return home()->loop.clock.is_simulated() ? later_by(instant.real, instant.loop - start_.loop)
                                             : instant.real;
  }

  const TraceFile::Caption& caption_of(const Step& step) {
    const Label& label = step.label;
    TraceFile::Caption& caption =
        captions_[{label.kind, label.where.file_name(), label.where.line(), step.queue}];
    if (caption.title.empty()) {
      caption.title = json_member("cat", name_of(step.queue)) + ',' + json_member("name", label.text());
      if (label.has_place())
        caption.details = R"(,"args":{)" + json_member("scheduled at", to_text(label.where)) + '}';
    }
    return caption;
  }

  std::shared_ptr<TraceFile> file_;
  TraceFile::Track track_;
  Instant start_;
  std::size_t depth_ = 0;
  // One entry for each place in the program's source.
  std::map<std::tuple<const void*, const void*, std::uint_least32_t, Queue>, TraceFile::Caption> captions_;
};

/// A loop's track in each file.
RONDO_VISIBLE inline constinit LoopLocal<std::map<const TraceFile*, std::weak_ptr<TrackProbe>>> loop_tracks;

}  // namespace detail

/// Records loops as Chrome trace events, for Perfetto or Chromium's DevTools: a track for each loop,
/// slices for its phases and callbacks, and an arrow to each callback from the one that queued it.
///
/// It records every loop that is made while it exists, and those given to `add`. The file is valid JSON after
/// each callback, so it survives a crash. It and the loops may be destroyed in any order. Thread safety: safe.
class Timeline {
 public:
  /// Replaces the file at `path`. Throws `std::system_error` if that cannot be written.
  explicit Timeline(std::string path, TimelineOptions options = {})
      : file_(std::make_shared<detail::TraceFile>(std::move(path), checked(options).max_bytes)) {
    const std::lock_guard lock(registry().mutex);
    registry().timelines.push_back(this);
    detail::new_loop_hook = &on_new_loop;
  }
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  ~Timeline() {
    const std::lock_guard lock(registry().mutex);
    std::erase(registry().timelines, this);
    file_->close();
  }

  /// Records `loop` from its next callback on, if it is not recorded already, and names its track.
  void add(const EventLoop& loop, const std::string& name) { record(loop, name); }

 private:
  struct Registry {
    std::mutex mutex;
    std::vector<Timeline*> timelines;
  };

  // Never destroyed, since a loop can be made while the program exits.
  RONDO_VISIBLE static Registry& registry() {
    static auto* const all = new Registry;
    return *all;
  }

  static TimelineOptions checked(TimelineOptions options) {
    if (options.max_bytes < 1024) detail::misuse("a Timeline needs a max_bytes of at least 1024");
    return options;
  }

  static void on_new_loop(EventLoop& loop) noexcept {
    try {
      const std::lock_guard lock(registry().mutex);
      for (Timeline* timeline : registry().timelines) {
        if (!timeline->file_->is_closed()) timeline->record(loop, std::nullopt);
      }
    } catch (const std::exception& error) {
      std::fprintf(stderr, "rondo: a loop is missing from the trace: %s\n", error.what());
    }
  }

  void record(const EventLoop& loop, std::optional<std::string> name) {
    detail::Probes::tell(loop.executor().core(),
                         [file = file_, name = std::move(name)](detail::Probes& probes) {
                           auto& tracks = *detail::loop_tracks;
                           std::erase_if(tracks, [](const auto& each) { return each.second.expired(); });
                           auto track = tracks[file.get()].lock();
                           if (!track) {
                             tracks[file.get()] = track = std::make_shared<detail::TrackProbe>(file);
                             probes.attach(track);
                           }
                           if (name) track->rename(*name);
                         });
  }

  std::shared_ptr<detail::TraceFile> file_;
};

}  // namespace rondo
