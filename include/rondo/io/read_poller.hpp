#pragma once

#include <memory>
#include <optional>
#include <rondo/io/arrivals.hpp>
#include <rondo/loop/loop_core.hpp>

namespace rondo::detail {

/// Gives each of a loop's sockets that wants bytes, and may have some, a turn in the poll phase. A request
/// then costs one `recv`, and a batch of them one Asio handler.
class ReadPoller final : public std::enable_shared_from_this<ReadPoller> {
 public:
  /// A socket. It is linked while it wants a turn.
  class Client : public Link {
   public:
    /// Runs as a callback of the loop.
    virtual void take_turn() noexcept = 0;

   protected:
    ~Client() = default;

    bool may_have_bytes = false;
    bool trusts_short_reads = true;

    friend ReadPoller;
  };

  /// Where each client receives, so that none needs a buffer while it waits.
  std::array<char, std::size_t{64} * 1024> scratch;

  explicit ReadPoller(LoopCore& loop) : loop_(loop), arrivals_(std::in_place, loop.host.io()) {}

  bool add(Client& client, int socket) noexcept { return arrivals_->add(socket, &client); }
  void remove(int socket) noexcept { arrivals_->remove(socket); }

  /// Leads to one call of `take_turn`, and keeps the loop running until then.
  void request(Client& client) {
    (client.may_have_bytes ? ready_ : waiting_).push_back(client);
    if (!is_running_) schedule(false);
  }

  void withdraw(Client& client) noexcept {
    client.unlink();
    if (!is_running_) stop_if_unwanted();
  }

  /// Teardown: a handler may keep this object for longer than the `io_context` lasts.
  void close() noexcept { arrivals_.reset(); }

 private:
  // After a batch of this size more is likely to be there, and looking costs less than waiting.
  static constexpr std::size_t busy_batch = 8;

  auto handler(bool ReadPoller::* is_pending) {
    return [self = shared_from_this(), loop = loop_.shared_from_this(), is_pending](auto... /*error*/) {
      if (!loop->is_retired()) loop->host.dispatch([self, loop, is_pending] { self->run(is_pending); });
    };
  }

  void schedule(bool is_busy) {
    if (loop_.is_closed()) return;
    if (!ready_.empty() || (is_busy && !waiting_.empty())) {
      if (!is_posted_) loop_.host.post_to_io(handler(&ReadPoller::is_posted_));
      is_posted_ = true;
    } else if (!waiting_.empty() && !is_waiting_) {
      arrivals_->set.async_wait(boost::asio::posix::descriptor_base::wait_read,
                                handler(&ReadPoller::is_waiting_));
      is_waiting_ = true;
    }
  }

  void stop_if_unwanted() noexcept {
    boost::system::error_code ignored;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats the error code
    if (is_waiting_ && waiting_.empty()) arrivals_->set.cancel(ignored);
  }

  void note(Client& client, bool is_plain) noexcept {
    client.trusts_short_reads = client.trusts_short_reads && is_plain;
    if (std::exchange(client.may_have_bytes, true) || !client.is_linked()) return;
    client.unlink();
    ready_.push_back(client);
  }

  void run(bool ReadPoller::* is_pending) {
    const LoopCore::Scope scope(loop_);
    this->*is_pending = false;
    if (loop_.is_closed()) return;
    const std::size_t news =
        arrivals_->collect([this](void* tag, bool is_plain) { note(*static_cast<Client*>(tag), is_plain); });
    std::exception_ptr fatal;
    try {
      run_batch();
    } catch (...) {
      fatal = std::current_exception();
    }
    stop_if_unwanted();
    schedule(news >= busy_batch);
    if (fatal) std::rethrow_exception(fatal);
  }

  // Clients that become ready meanwhile wait for the next batch, so that nothing is starved. Those that a stop
  // or a fatal error leaves over wait for the next run.
  void run_batch() {
    List<Client> batch;
    batch.append(ready_);
    is_running_ = true;
    const ScopeExit keep_the_rest([&] {
      is_running_ = false;
      ready_.append(batch);
    });
    for (LoopCore::Pointer loop; !batch.empty() && !loop_.is_stopping;) {
      if (!loop) loop = loop_.shared_from_this();
      auto turn = [client = batch.pop_front()] { client->take_turn(); };
      LoopCore::handle(loop, turn, 0);
    }
  }

  LoopCore& loop_;
  std::optional<Arrivals> arrivals_;
  List<Client> waiting_;
  List<Client> ready_;
  bool is_running_ = false;
  bool is_posted_ = false;
  bool is_waiting_ = false;
};

}  // namespace rondo::detail
