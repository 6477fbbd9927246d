#pragma once

#include <rondo/fs/file_pool.hpp>
#include <rondo/fs/file_sink.hpp>
#include <rondo/fs/path_queue.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/stream/transport.hpp>

// A job of these is shielded: its bytes have moved, whoever is aborted.

namespace rondo::detail {

/// Reads a stored file: on the loop while the system has it in its cache, and otherwise on a file thread.
class FileReader final : public Transport {
 public:
  FileReader(File file, std::size_t step)
      : Transport({.writes = false, .noun = "file"}),
        name_(file.job.path),
        step_(step),
        claimed_rest_(file.claimed_size()),
        file_(std::make_shared<File>(std::move(file))) {}

  void receive() override {
    if (is_reading_ || read_cached()) return;
    auto reading = on_file_thread([file = file_, step = step_] {
      std::string bytes;
      file->read_some(bytes, step);
      return bytes;
    });
    const auto self = std::static_pointer_cast<FileReader>(shared_from_this());
    shield(reading.then([self](const std::string& bytes) { self->on_read(bytes); },
                        [self](const std::exception_ptr& error) { self->fail(error); }));
    is_reading_ = true;
  }

  Sent send(std::span<const std::string_view> /*parts*/) override { return {}; }
  bool end() override { return true; }
  void close(Closing /*how*/) noexcept override { file_.reset(); }
  std::string name() const override { return name_; }

 private:
  bool read_cached() {
    constexpr std::size_t smallest_room = 4096;
    room_.resize(std::min(step_, std::max(claimed_rest_, smallest_room)));
    const ssize_t count = file_->read_cached(room_);
    if (count < 0 || (count == 0 && claimed_rest_ != 0)) return false;
    on_read({room_.data(), static_cast<std::size_t>(count)});
    return true;
  }

  void on_read(std::string_view bytes) noexcept {
    is_reading_ = false;
    claimed_rest_ -= std::min(claimed_rest_, bytes.size());
    if (bytes.empty()) return deliver_end();
    deliver(bytes);
  }

  const std::string name_;
  const std::size_t step_;
  std::size_t claimed_rest_;
  std::shared_ptr<File> file_;
  std::string room_;
  bool is_reading_ = false;
};

/// Writes a stored file on a file thread, and commits it at the stream's end.
class FileWriter final : public Transport {
 public:
  FileWriter(std::shared_ptr<FileSink> sink, std::filesystem::path path)
      : Transport({.reads = false, .can_stall = false, .noun = "file"}),
        path_(std::move(path)),
        sink_(std::move(sink)) {}

  void receive() override {}

  Sent send(std::span<const std::string_view> parts) override {
    std::string bytes;
    for (const std::string_view part : parts) bytes.append(part);
    const std::size_t size = bytes.size();
    follow(on_file_thread(
        [sink = sink_, bytes = std::move(bytes), stop = stop_.get_token()] { sink->write(bytes, stop); }));
    return {size, true};
  }

  bool end() override {
    follow(commit(sink_, path_, last_job_, stop_.get_token()));
    is_ending_ = true;
    return false;
  }

  void close(Closing how) noexcept override {
    const std::shared_ptr<FileSink> sink = std::move(sink_);
    // One that is dropped unused, as the loser of a race is, must not empty the file.
    const bool is_unused = how == Closing::finished && !last_job_.valid();
    if (how == Closing::broken || how == Closing::unwound || is_unused) {
      stop_.request_stop();
      return sink->discard();
    }
    is_unheard_ = true;
    try {
      if (!is_ending_) follow(commit(sink, path_, last_job_, stop_.get_token()));
    } catch (const std::bad_alloc&) {
      Scheduler::print({std::current_exception(), {}}, "a file could not be finished");
    }
  }

  std::string name() const override { return path_; }

 private:
  // The error of the last job has been told already.
  static Task<> commit(std::shared_ptr<FileSink> sink, std::filesystem::path path, Promise<bool> last_job,
                       std::stop_token stop) {
    const PathTurn::Pointer turn = co_await PathTurn::take(path);
    if (last_job.valid()) {
      const bool is_whole = co_await last_job;
      if (!is_whole) co_return;
    }
    co_await on_file_thread([sink, turn, stop] { sink->commit(stop); });
  }

  void follow(Task<> job) {
    const auto self = std::static_pointer_cast<FileWriter>(shared_from_this());
    const auto on_done = [self] {
      self->resume_sending();
      return true;
    };
    const auto on_error = [self](const std::exception_ptr& error) {
      if (self->is_unheard_) report_error(error);
      self->fail(error);
      return false;
    };
    last_job_ = shield(job.then(on_done, on_error)).share();
  }

  const std::filesystem::path path_;
  std::shared_ptr<FileSink> sink_;
  std::stop_source stop_;
  Promise<bool> last_job_;
  bool is_ending_ = false;
  bool is_unheard_ = false;  // the stream has closed, and cannot pass an error on
};

}  // namespace rondo::detail
