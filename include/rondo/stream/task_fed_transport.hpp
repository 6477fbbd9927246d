#pragma once

#include <optional>
#include <rondo/promise/abort_handle.hpp>
#include <rondo/stream/transport.hpp>

namespace rondo::detail {

/// A transport whose bytes come from Tasks that lose nothing when they are aborted.
class TaskFedTransport : public Transport {
 public:
  using Transport::Transport;

  void stop_receiving() noexcept final { request_.abort(); }

 protected:
  bool is_requesting() const noexcept { return is_requesting_; }

  /// Passes the value of `task` to `use`. Its error closes the stream.
  template <class Use>
  void request(Task<std::optional<std::string>> task, Use use) {
    const auto self = std::static_pointer_cast<TaskFedTransport>(shared_from_this());
    request_ = AbortHandle(task);
    task.then(
        [self, use](std::optional<std::string> bytes) {
          self->finish_request();
          if (self->is_open()) self->guard([&] { use(std::move(bytes)); });
        },
        [self, task = request_](const std::exception_ptr& error) {
          self->finish_request();
          if (task.is_aborted()) return self->deliver({});
          self->fail(error);
        });
    is_requesting_ = true;
  }

 private:
  void finish_request() noexcept {
    is_requesting_ = false;
    request_ = {};
  }

  AbortHandle request_;
  bool is_requesting_ = false;
};

}  // namespace rondo::detail
