#pragma once

#include <sys/epoll.h>

#include <array>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <memory>
#include <optional>
#include <rondo/io/descriptor.hpp>
#include <rondo/loop/loop_local.hpp>
#include <span>

namespace rondo::detail {

/// Gives each of a loop's descriptors that waits, and may be ready, a turn in the poll phase. They are in an
/// epoll set of its own, on which Asio waits as on one descriptor. A request then costs one `recv`, and a batch
/// of them one Asio handler.
///
/// Asio alone starts each receive with a `recv` that mostly fails, or each wait with an `epoll_ctl`, and makes
/// every descriptor non-blocking, which standard input must not be.
class Poller final : public std::enable_shared_from_this<Poller>, private Operation {
 public:
  /// One direction of a descriptor. It is linked while it wants a turn.
  class Interest : public Link {
   public:
    /// Runs as a callback of the loop.
    virtual void take_turn() noexcept = 0;

    bool may_be_ready = false;

   protected:
    ~Interest() = default;
  };

  struct Client {
    Interest& reading;
    Interest& writing;
    /// There has been news that can make a read stop short of what is there: an end, an error or an urgent
    /// mark.
    bool has_odd_news = false;
    std::uint32_t events = 0;  // those that the set watches for
  };

  enum class Keeps : std::uint8_t { loop_running, nothing };

  /// Where each client receives, so that none needs a buffer while it waits.
  std::array<char, std::size_t{64} * 1024> scratch;

  explicit Poller(LoopCore& loop) : loop_(loop), set_(std::in_place, loop.host.io().get_executor()) {
    Descriptor set(checked_call(::epoll_create1(EPOLL_CLOEXEC), [] { return "cannot wait for I/O"; }));
    set_->assign(set.get());
    set.release();
  }

  static std::shared_ptr<Poller> of(LoopCore& loop) {
    std::shared_ptr<Poller>& poller = *of_loop;
    if (!poller) {
      poller = std::make_shared<Poller>(loop);
      poller->self_ = poller;
      loop.operations.sockets.push_back(*poller);
    }
    return poller;
  }

  /// Leads to one call of `take_turn`.
  void request(Client& client, Interest& interest, int descriptor, Keeps keeps) {
    if (loop_.is_closed()) return;
    const std::uint32_t events = &interest == &client.reading ? EPOLLIN | EPOLLPRI | EPOLLRDHUP : EPOLLOUT;
    if (!interest.may_be_ready && (client.events & events) == 0) watch(client, interest, descriptor, events);
    if (interest.is_linked()) interest.unlink();
    if (interest.may_be_ready) {
      ready_.push_back(interest);
    } else {
      (keeps == Keeps::loop_running ? waiting_ : in_background_).push_back(interest);
    }
    if (!is_running_) schedule(false);
  }

  void withdraw(Interest& interest) noexcept {
    if (!interest.is_linked()) return;
    interest.unlink();
    if (is_running_ || !holds_host_ || !waiting_.empty() || loop_.is_closed()) return;
    try {
      post();  // outside a handler, the end of its work would stop the host for good
    } catch (const std::bad_alloc&) {
      hold_host(false);
    }
  }

  /// Closing is not enough, since a child process may hold the descriptor too.
  void remove(Client& client, int descriptor) noexcept {
    withdraw(client.reading);
    withdraw(client.writing);
    if (std::exchange(client.events, 0) == 0 || !set_) return;
    ::epoll_ctl(set_->native_handle(), EPOLL_CTL_DEL, descriptor, nullptr);
  }

 private:
  // After a batch of this size more is likely to be there, and looking costs less than waiting.
  static constexpr std::size_t busy_batch = 8;

  RONDO_VISIBLE static inline constinit LoopLocal<std::shared_ptr<Poller>> of_loop;

  // A handler may keep this object for longer than the `io_context` lasts.
  void cancel() noexcept override {
    const auto alive = std::move(self_);
    hold_host(false);
    set_.reset();
  }

  void watch(Client& client, Interest& interest, int descriptor, std::uint32_t events) {
    epoll_event event{client.events | events | EPOLLET, {&client}};
    const int change = client.events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (::epoll_ctl(set_->native_handle(), change, descriptor, &event) == 0) {
      client.events |= events;
    } else if (errno == EPERM) {
      interest.may_be_ready = true;  // a file or device that never blocks
    } else {
      throw system_failure(errno, "cannot wait for I/O");
    }
  }

  void hold_host(bool holds) noexcept {
    if (std::exchange(holds_host_, holds) == holds) return;
    if (holds) {
      loop_.host.add_work();
    } else {
      loop_.host.remove_work();
    }
  }

  auto runner(bool Poller::* is_pending) {
    return [self = shared_from_this(), loop = loop_.shared_from_this(), is_pending] {
      if (!loop->is_retired()) loop->host.dispatch([self, loop, is_pending] { self->run(is_pending); });
    };
  }

  void post() {
    if (!is_posted_) loop_.host.post_to_io(runner(&Poller::is_posted_));
    is_posted_ = true;
  }

  // As that of the `Alarm`, this wait is taken out of the count of work, so it never has to be cancelled.
  void wait() {
    set_->async_wait(
        boost::asio::posix::descriptor_base::wait_read,
        [&host = loop_.host, run = runner(&Poller::is_waiting_)](boost::system::error_code /*error*/) {
          host.add_work();
          run();
        });
    loop_.host.remove_work();
    is_waiting_ = true;
  }

  void schedule(bool is_busy) {
    if (!waiting_.empty()) hold_host(true);
    if (!ready_.empty() || (is_busy && !waiting_.empty())) return post();
    if (!is_waiting_ && (!waiting_.empty() || !in_background_.empty())) wait();
  }

  void note(Interest& interest) noexcept {
    if (std::exchange(interest.may_be_ready, true) || !interest.is_linked()) return;
    interest.unlink();
    ready_.push_back(interest);
  }

  std::size_t collect() noexcept {
    std::array<epoll_event, 128> events;
    const int count = ::epoll_wait(set_->native_handle(), events.data(), static_cast<int>(events.size()), 0);
    const std::span news(events.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
    for (const epoll_event& event : news) {
      Client& client = *static_cast<Client*>(event.data.ptr);
      if ((event.events & ~(EPOLLIN | EPOLLOUT)) != 0) client.has_odd_news = true;
      if ((event.events & ~EPOLLOUT) != 0) note(client.reading);
      if ((event.events & (EPOLLOUT | EPOLLERR | EPOLLHUP)) != 0) note(client.writing);
    }
    return news.size();
  }

  void run(bool Poller::* is_pending) {
    const LoopCore::Scope scope(loop_);
    this->*is_pending = false;
    if (loop_.is_closed()) return;
    const std::size_t news = collect();
    std::exception_ptr fatal;
    try {
      run_batch();
    } catch (...) {
      fatal = std::current_exception();
    }
    if (waiting_.empty()) hold_host(false);
    schedule(news >= busy_batch);
    if (fatal) std::rethrow_exception(fatal);
  }

  // Those that become ready meanwhile wait for the next batch, so that nothing is starved. Those that a stop
  // or a fatal error leaves over wait for the next run.
  void run_batch() {
    List<Interest> batch;
    batch.append(ready_);
    is_running_ = true;
    const ScopeExit keep_the_rest([&] {
      is_running_ = false;
      ready_.append(batch);
    });
    for (LoopCore::Pointer loop; !batch.empty() && !loop_.is_stopping;) {
      if (!loop) loop = loop_.shared_from_this();
      auto turn = [interest = batch.pop_front()] { interest->take_turn(); };
      LoopCore::handle(loop, turn, 0);
    }
  }

  LoopCore& loop_;
  std::shared_ptr<Poller> self_;  // until teardown cancels it
  std::optional<boost::asio::posix::basic_stream_descriptor<boost::asio::io_context::executor_type>> set_;
  List<Interest> waiting_;
  List<Interest> in_background_;
  List<Interest> ready_;
  bool is_running_ = false;
  bool is_posted_ = false;
  bool is_waiting_ = false;
  bool holds_host_ = false;
};

}  // namespace rondo::detail
