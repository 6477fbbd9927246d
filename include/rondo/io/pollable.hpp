#pragma once

#include <rondo/io/poller.hpp>
#include <rondo/loop/executor.hpp>

namespace rondo::detail {

/// A descriptor of the current loop, and its readiness. Teardown closes it.
class Pollable : private Operation {
 public:
  using Keeps = Poller::Keeps;

  int descriptor() const noexcept { return descriptor_.get(); }
  bool has_descriptor() const noexcept { return static_cast<bool>(descriptor_); }

  /// Stops watching the descriptor, and gives it up.
  Descriptor release_descriptor() noexcept {
    if (is_linked()) unlink();
    if (descriptor_) poller_->remove(client_, descriptor());
    return std::move(descriptor_);
  }

 protected:
  explicit Pollable(Descriptor descriptor)
      : executor(internal_executor(current<LoopCore>("I/O"))),
        poller_(Poller::of(executor.core())),
        descriptor_(std::move(descriptor)) {
    executor.core().operations.sockets.push_back(*this);
  }
  ~Pollable() { release_descriptor(); }

  const LoopExecutor executor;

  /// Leads to one call of `on_readable` in the poll phase: the next, unless `note_drained` has been called
  /// since there was last news.
  void await_readable(Keeps keeps = Keeps::loop_running) {
    if (descriptor_) poller_->request(client_, reading_, descriptor(), keeps);
  }
  void note_drained() noexcept { reading_.may_be_ready = false; }
  bool may_be_readable() const noexcept { return reading_.may_be_ready; }
  void stop_awaiting_readable() noexcept { poller_->withdraw(reading_); }

  /// Leads to one call of `on_writable`. The descriptor must just have had no room.
  void await_writable() {
    writing_.may_be_ready = false;
    if (descriptor_) poller_->request(client_, writing_, descriptor(), Keeps::loop_running);
  }
  void stop_awaiting_writable() noexcept { poller_->withdraw(writing_); }

  bool has_odd_news() const noexcept { return client_.has_odd_news; }

  /// It lasts until the next use for any descriptor of the loop.
  std::span<char> scratch() const noexcept { return poller_->scratch; }

  virtual void on_readable() noexcept {}
  virtual void on_writable() noexcept {}
  virtual void on_teardown() noexcept {}

 private:
  template <void (Pollable::*call)() noexcept>
  struct Direction final : Poller::Interest {
    explicit Direction(Pollable& of) noexcept : owner(of) {}
    void take_turn() noexcept override { (owner.*call)(); }

    Pollable& owner;
  };

  void cancel() noexcept final {
    const Descriptor closed_last = release_descriptor();
    on_teardown();
  }

  const std::shared_ptr<Poller> poller_;
  Descriptor descriptor_;
  Direction<&Pollable::on_readable> reading_{*this};
  Direction<&Pollable::on_writable> writing_{*this};
  Poller::Client client_{reading_, writing_};
};

}  // namespace rondo::detail
