#pragma once

#include <rondo/stream/stream.hpp>
#include <rondo/stream/task_fed_transport.hpp>

namespace rondo {
namespace detail {

class GeneratorTransport final : public TaskFedTransport {
 public:
  explicit GeneratorTransport(AsyncGenerator<std::string> chunks) noexcept
      : TaskFedTransport({.writes = false}), chunks_(std::move(chunks)) {}

  void receive() override {
    if (is_requesting()) return;
    request(chunks_.next(), [this](std::optional<std::string> chunk) {
      if (!chunk) return deliver_end();
      deliver(std::move(*chunk));
    });
  }

  Sent send(std::span<const std::string_view> /*parts*/) override { return {}; }
  bool end() override { return true; }

  void close(Closing /*how*/) noexcept override {
    stop_receiving();
    chunks_ = {};
  }

  std::string name() const override { return "the generator"; }

 private:
  AsyncGenerator<std::string> chunks_;
};

}  // namespace detail

/// A stream that can only be read, of the bytes that `chunks` yields. Each is asked for when a read needs it.
/// The generator's error is the stream's, and closing the stream lets the generator go.
inline Stream to_stream(AsyncGenerator<std::string> chunks) {
  if (!chunks) detail::misuse("to_stream() was given an empty AsyncGenerator: it was moved from");
  return Stream(std::make_shared<detail::GeneratorTransport>(std::move(chunks)));
}

}  // namespace rondo
