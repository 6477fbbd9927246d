#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <optional>
#include <string>

namespace rondo::detail {

/// What lies under Asio's TLS stream: two buffers. Its blocking calls on these never block, so no operation is
/// ever pending there, and an abort has none to cut in half.
class TlsRecords {
  using ErrorCode = boost::system::error_code;

 public:
  using executor_type = boost::asio::io_context::executor_type;
  using lowest_layer_type = TlsRecords;

  std::string output;

  explicit TlsRecords(boost::asio::io_context& io) noexcept : io_(&io) {}

  executor_type get_executor() const noexcept { return io_->get_executor(); }
  TlsRecords& lowest_layer() noexcept { return *this; }

  /// `nullopt` is the end.
  void feed(std::optional<std::string> bytes) {
    if (!bytes) has_ended_ = true;
    if (bytes) input_ = input_.empty() ? std::move(*bytes) : input_ + *bytes;
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& room, ErrorCode& error) {
    error = {};
    if (input_.empty() && has_ended_) error = boost::asio::error::eof;
    if (input_.empty() && !has_ended_) error = boost::asio::error::would_block;
    const std::size_t size = boost::asio::buffer_copy(room, boost::asio::buffer(input_) + used_);
    used_ += size;
    if (used_ == input_.size()) {
      std::string().swap(input_);
      used_ = 0;
    }
    return size;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& parts, ErrorCode& error) {
    error = {};
    const boost::asio::const_buffer first = *boost::asio::buffer_sequence_begin(parts);
    output.append(static_cast<const char*>(first.data()), first.size());
    return first.size();
  }

 private:
  boost::asio::io_context* io_;
  std::string input_;
  std::size_t used_ = 0;
  bool has_ended_ = false;
};

}  // namespace rondo::detail
