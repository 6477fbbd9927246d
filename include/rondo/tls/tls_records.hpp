#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/error.hpp>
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

  /// Has `session` add its records straight to `output`, which saves two copies through Asio's buffers.
  void take_output_of(SSL* session) {
    BIO* const sink = ::BIO_new(method());
    if (!sink) throw std::bad_alloc();
    ::BIO_set_data(sink, &output);
    ::BIO_set_init(sink, 1);
    ::SSL_set0_wbio(session, sink);
  }

  /// So Asio has nothing to write.
  template <class Buffers>
  std::size_t write_some(const Buffers& /*parts*/, ErrorCode& error) noexcept {
    error = boost::asio::error::operation_not_supported;
    return 0;
  }

 private:
  static const BIO_METHOD* method() {
    static const BIO_METHOD* const appending = [] {
      BIO_METHOD* const made = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "rondo");
      if (!made) throw std::bad_alloc();
      ::BIO_meth_set_write(made, append);
      ::BIO_meth_set_ctrl(made,
                          [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return appending;
  }

  static int append(BIO* sink, const char* bytes, int size) noexcept {
    try {
      static_cast<std::string*>(::BIO_get_data(sink))->append(bytes, static_cast<std::size_t>(size));
      return size;
    } catch (const std::bad_alloc&) {
      ERR_raise(ERR_LIB_BIO, ERR_R_MALLOC_FAILURE);
      return -1;
    }
  }

  boost::asio::io_context* io_;
  std::string input_;
  std::size_t used_ = 0;
  bool has_ended_ = false;
};

}  // namespace rondo::detail
