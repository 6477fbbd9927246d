#pragma once

#include <rondo/fs/file_pool.hpp>
#include <rondo/fs/file_sink.hpp>
#include <rondo/fs/path_queue.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/stream/transport.hpp>
#include <rondo/support/filled_string.hpp>

// A job of these is shielded: its bytes have moved, whoever is aborted.

namespace rondo::detail {

/// Reads a stored file: on the loop while the system has it in its cache, and otherwise on a file thread.
class FileReader final : public Transport {
 public:
  FileReader(File file, std::size_t largest_step)
      : Transport({.writes = false, .noun = "file"}),
        name_(file.job.path),
        largest_step_(largest_step),
        claimed_rest_(file.claimed_size()),
        file_(std::make_shared<File>(std::move(file))) {}

  void receive() override {
    if (is_reading_) return;
    keep_pace();
    if (read_cached()) return;
    auto reading = on_file_thread([file = file_, step = step_] {
      std::string bytes;
      file->read_some(bytes, step);
      return bytes;
    });
    const auto self = std::static_pointer_cast<FileReader>(shared_from_this());
    shield(reading.then([self](std::string bytes) { self->on_read(std::move(bytes)); },
                        [self](const std::exception_ptr& error) { self->fail(error); }));
    is_reading_ = true;
  }

  Sent send(std::span<const std::string_view> /*parts*/) override { return {}; }
  bool end() override { return true; }
  void close(Closing /*how*/) noexcept override { file_.reset(); }
  std::string name() const override { return name_; }

 private:
  // Large steps cost less, and small ones leave less in memory for each slow reader.
  void keep_pace() {
    constexpr std::size_t smallest_step = std::size_t{64} * 1024;
    constexpr std::chrono::milliseconds prompt(5);
    const TimePoint time = now();
    const bool is_prompt = time - std::exchange(last_asked_, time) < prompt;
    step_ = std::min(std::max(is_prompt ? step_ * 2 : step_ / 2, smallest_step), largest_step_);
  }

  bool read_cached() {
    constexpr std::size_t smallest_room = 4096;
    ssize_t count = 0;
    std::string bytes = filled_string(std::min(step_, std::max(claimed_rest_, smallest_room)),
                                      [&](char* room, std::size_t size) {
                                        count = file_->read_cached({room, size});
                                        return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
                                      });
    if (count < 0 || (count == 0 && claimed_rest_ != 0)) return false;
    on_read(std::move(bytes));
    return true;
  }

  void on_read(std::string bytes) noexcept {
    is_reading_ = false;
    claimed_rest_ -= std::min(claimed_rest_, bytes.size());
    if (bytes.empty()) return deliver_end();
    deliver(std::move(bytes));
  }

  const std::string name_;
  const std::size_t largest_step_;
  std::size_t step_ = 0;
  TimePoint last_asked_;
  std::size_t claimed_rest_;
  std::shared_ptr<File> file_;

  bool is_reading_ = false;
};

/// Writes a stored file on a file thread, and commits it at the stream's end. It keeps the path's turn from
/// one job to the next, so that what the stream has queued keeps its place.
class FileWriter final : public Transport {
 public:
  FileWriter(std::shared_ptr<FileSink> sink, std::string path)
      : Transport({.reads = false, .can_stall = false, .noun = "file"}),
        path_(std::move(path)),
        sink_(std::move(sink)) {}

  void receive() override {}

  Sent send(std::span<const std::string_view> parts) override {
    std::string bytes;
    for (const std::string_view part : parts) bytes.append(part);
    const std::size_t size = bytes.size();
    share_turn(size);
    run([sink = sink_, bytes = std::move(bytes), stop = stop_.get_token()] { sink->write(bytes, stop); });
    return {size, true};
  }

  bool end() override {
    commit(sink_);
    is_ending_ = true;
    return false;
  }

  void close(Closing how) noexcept override {
    const std::shared_ptr<FileSink> sink = std::move(sink_);
    if (how == Closing::broken || how == Closing::abandoned) {
      stop_.request_stop();
      return sink->discard();
    }
    is_unheard_ = true;
    try {
      if (!is_ending_) commit(sink);
    } catch (const std::bad_alloc&) {
      Scheduler::print({std::current_exception(), {}}, "a file could not be finished");
    }
  }

  std::string name() const override { return path_; }

 private:
  void commit(const std::shared_ptr<FileSink>& sink) {
    run([sink, stop = stop_.get_token()] { sink->commit(stop); });
  }

  // The error of the last job has been told already.
  template <class Work>
  static Task<> run_in_turn(Promise<PathTurn::Pointer> turn, Promise<bool> last_job, Work work) {
    const PathTurn::Pointer held = co_await turn;
    if (last_job.valid()) {
      const bool is_whole = co_await last_job;
      if (!is_whole) co_return;
    }
    co_await on_file_thread([held, work = std::move(work)] { work(); });
  }

  template <class Work>
  void run(Work work) {
    const auto self = std::static_pointer_cast<FileWriter>(shared_from_this());
    const auto on_done = [self] {
      self->resume_sending();
      self->finish_job();
      return true;
    };
    const auto on_error = [self](const std::exception_ptr& error) {
      if (self->is_unheard_) report_error(error);
      self->fail(error);
      self->finish_job();
      return false;
    };
    const auto turn = turn_.valid() ? turn_ : PathTurn::take(path_).share();
    last_job_ = shield(run_in_turn(turn, last_job_, std::move(work)).then(on_done, on_error)).share();
    turn_ = turn;
    ++jobs_;
  }

  void finish_job() noexcept {
    if (--jobs_ == 0) give_up_turn();
  }

  void give_up_turn() noexcept {
    turn_ = {};
    bytes_due_.reset();
  }

  // Once somebody waits, only what the stream had queued by then goes first.
  void share_turn(std::size_t size) {
    if (bytes_due_ == 0U) give_up_turn();
    if (!bytes_due_ && turn_.valid() && PathTurn::length_of_line(path_) > 1) bytes_due_ = queued_bytes();
    if (bytes_due_) *bytes_due_ -= std::min(*bytes_due_, size);
  }

  const std::string path_;
  std::shared_ptr<FileSink> sink_;
  std::stop_source stop_;
  Promise<bool> last_job_;
  Promise<PathTurn::Pointer> turn_;
  std::optional<std::size_t> bytes_due_;
  int jobs_ = 0;
  bool is_ending_ = false;
  bool is_unheard_ = false;  // the stream has closed, and cannot pass an error on
};

}  // namespace rondo::detail
