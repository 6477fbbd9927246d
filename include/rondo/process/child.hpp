#pragma once

#include <rondo/io/pipe_transport.hpp>
#include <rondo/process/child_process.hpp>
#include <rondo/process/launch.hpp>
#include <rondo/promise/combinators.hpp>

namespace rondo::process {

/// What a child has written, and how it ended.
struct Result {
  /// Its exit code or, as in a shell, 128 plus the signal that ended it.
  int code = 0;
  std::string out;
  std::string err;
  /// That signal, or 0.
  int signal = 0;
};

/// A running program. Destroying it sends what is left of its process group SIGTERM, and SIGKILL after the
/// command's grace, and reaps it.
///
/// Move-only. Thread safety: only the loop that made it may use it.
class Child {
 public:
  /// An empty handle, to be assigned later.
  Child() = default;

  /// See `spawn`.
  explicit Child(const Command& command) : Child(command.settings(), true) {
    process_->read_ahead(command.settings().max_output);
  }

  Child(Child&&) noexcept = default;
  Child& operator=(Child other) noexcept {
    process_.swap(other.process_);
    std::swap(in_, other.in_);
    return *this;
  }
  ~Child() {
    if (!process_) return;
    detail::LoopCore& loop = process_->loop();
    detail::call_at_home(loop, [process = std::move(process_)] { process->stop(); });
  }

  /// Its standard input, output and error. An output is read ahead, up to the command's `max_output`, until
  /// the first read of it, so that one which nobody reads does not hold the child up.
  Stream& in() noexcept { return in_; }
  Stream& out() { return checked("out()").outputs[0]; }
  Stream& err() { return checked("err()").outputs[1]; }
  const Stream& in() const noexcept { return in_; }
  const Stream& out() const { return checked("out()").outputs[0]; }
  const Stream& err() const { return checked("err()").outputs[1]; }

  /// Gives its exit code, or 128 plus the signal that ended it. Aborting this leaves the child running.
  Task<int> exited() const { return at_home("exited()").exited(); }

  /// Sends `signal` to its process group. False if nothing is left of that.
  bool kill(int signal = SIGTERM) const { return at_home("kill()").signal(signal); }

  /// Stops it as the destructor would, and waits until it and its group have gone, even if it is aborted.
  Task<> stop() const {
    detail::ChildProcess& process = at_home("stop()");
    process.stop();
    return process.stopped();
  }

  int pid() const { return checked("pid()").pid; }

  /// After `exited()`, the signal that ended it, or 0.
  int end_signal() const { return checked("end_signal()").end_signal; }

 private:
  friend Task<Result> run(Command command);

  Child(const detail::CommandSettings& command, bool has_input) : Child() {
    using Pipe = detail::PipeTransport;
    detail::current<detail::LoopCore>("spawn()");
    const std::string& program = command.arguments.front();
    detail::Launch launch(command, has_input);
    process_ = detail::ChildProcess::adopt(launch.pid, program, command.grace);
    out() = Pipe::open(std::move(launch.out), Pipe::Direction::in, Pipe::Mode::non_blocking,
                       "the output of " + program);
    err() = Pipe::open(std::move(launch.err), Pipe::Direction::in, Pipe::Mode::non_blocking,
                       "the error output of " + program);
    if (!has_input) return;
    in_ = Pipe::open(std::move(launch.in), Pipe::Direction::out, Pipe::Mode::non_blocking,
                     "the input of " + program);
    if (!command.input) return;
    in_.on_close([] {});  // a child need not read its input, so its loss is not reported
    in_.write(*command.input);
    in_.end();
  }

  static Task<Result> collect(Command command) {
    const detail::CommandSettings& settings = command.settings();
    const Child child(settings, settings.input.has_value());
    const detail::ScopeExit drop_input([&] {  // which what the child has started may hold, and never read
      if (child.in_.is_open()) child.in_.close();
    });
    std::exception_ptr failure;
    try {
      auto outputs =
          co_await all(child.out().read_all(settings.max_output), child.err().read_all(settings.max_output));
      const int code = co_await child.exited();
      child.process_->leave_alone();
      co_return Result{code, std::move(std::get<0>(outputs)), std::move(std::get<1>(outputs)),
                       child.end_signal()};
    } catch (...) {
      failure = std::current_exception();
    }
    co_await child.stop();
    std::rethrow_exception(failure);
  }

  detail::ChildProcess& checked(const char* caller) const {
    if (!process_) detail::misuse(caller, " was used on an empty Child: it was moved from, or never started");
    return *process_;
  }

  detail::ChildProcess& at_home(const char* caller) const {
    if (&checked(caller).loop() != &detail::current<detail::LoopCore>(caller)) {
      detail::misuse(caller, " was used on a Child of another loop; use loop.post()");
    }
    return *process_;
  }

  Stream in_;
  detail::Ref<detail::ChildProcess> process_;
};

/// Starts a program with pipes for its three standard streams. Throws a `boost::system::system_error` that
/// names it, or `std::invalid_argument` for a command that the system could not pass on.
[[nodiscard]] inline Child spawn(const Command& command) { return Child(command); }

/// Runs a program to its end, and gives its exit code and output. Fails as `spawn` throws, or with
/// `std::length_error` if an output exceeds the command's `max_output`. After that or an abort, it stops the
/// child as `Child::stop` does.
inline Task<Result> run(Command command) {
  return unless_aborted(
      [command = std::move(command)]() mutable { return Child::collect(std::move(command)); });
}

}  // namespace rondo::process
