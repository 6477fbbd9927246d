#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/compose.hpp>
#include <boost/asio/socket_base.hpp>
#include <boost/beast/core/role.hpp>
#include <rondo/interop/async_wait.hpp>
#include <rondo/promise/abort_handle.hpp>
#include <rondo/stream/stream.hpp>

namespace rondo {

/// A `Stream` as Asio's `AsyncReadStream` and `AsyncWriteStream`, for Beast, `ssl::stream` and `async_read`.
/// It keeps the stream open. An error that has no code of its own, such as a generator's, is
/// `errc::io_error`; `closed()` of the stream has the exception.
///
/// Move-only. Thread safety: only the stream's loop may use it.
class AsioAdapter {
  using ErrorCode = boost::system::error_code;
  using Signature = void(ErrorCode, std::size_t);

 public:
  using executor_type = LoopExecutor;
  using lowest_layer_type = AsioAdapter;

  explicit AsioAdapter(const Stream& stream)
      : stream_(detail::StreamAccess::share(stream, "as_asio()")),
        executor_(detail::StreamAccess::core(stream, "as_asio()").loop().shared_from_this()) {}

  AsioAdapter(AsioAdapter&&) noexcept = default;
  AsioAdapter& operator=(AsioAdapter other) noexcept {
    std::swap(stream_, other.stream_);
    std::swap(executor_, other.executor_);
    std::swap(reading_, other.reading_);
    std::swap(writing_, other.writing_);
    return *this;
  }
  /// As with a socket, its pending operations end with `operation_aborted`.
  ~AsioAdapter() {
    reading_.abort();
    writing_.abort();
  }

  executor_type get_executor() const noexcept { return executor_; }
  AsioAdapter& lowest_layer() noexcept { return *this; }
  const AsioAdapter& lowest_layer() const noexcept { return *this; }

  template <class Buffers, boost::asio::completion_token_for<Signature> Token>
    requires boost::asio::is_mutable_buffer_sequence<Buffers>::value
  auto async_read_some(const Buffers& buffers, Token&& token) {
    const std::size_t room = boost::asio::buffer_size(buffers);
    const auto start = [this, room] {
      return noted(reading_, room == 0 ? stream_.read_exactly(0) : stream_.read(room));
    };
    const auto finish = [buffers](ErrorCode& error, const std::optional<std::string>& bytes) -> std::size_t {
      if (bytes) return boost::asio::buffer_copy(buffers, boost::asio::buffer(*bytes));
      error = boost::asio::error::eof;
      return 0;
    };
    return compose<Signature>(start, finish, token);
  }

  template <class Buffers, boost::asio::completion_token_for<Signature> Token>
    requires boost::asio::is_const_buffer_sequence<Buffers>::value
  auto async_write_some(const Buffers& buffers, Token&& token) {
    const std::size_t size = std::min(boost::asio::buffer_size(buffers), default_max_read);
    const auto start = [this, buffers, size] {
      std::string bytes(size, '\0');
      boost::asio::buffer_copy(boost::asio::buffer(bytes), buffers);
      return noted(writing_, stream_.write(bytes));
    };
    return compose<Signature>(start, [size](ErrorCode& /*error*/) { return size; }, token);
  }

  /// As those of `Stream`.
  void close() const { stream_.close(); }
  void abort() const { stream_.abort(); }

  /// How Beast ends a WebSocket's connection.
  friend void beast_close_socket(AsioAdapter& adapter) { adapter.close(); }
  template <class Handler>
  friend void async_teardown(boost::beast::role_type /*role*/, AsioAdapter& adapter, Handler&& handler) {
    adapter.compose<void(ErrorCode)>([&adapter] { return adapter.stream_.end(); }, [](ErrorCode& /*error*/) {},
                                     handler);
  }

 private:
  template <class T>
  static Task<T> noted(AbortHandle& handle, Task<T> task) noexcept {
    handle = AbortHandle(task);
    return task;
  }

  static ErrorCode code_of(const std::exception_ptr& error) noexcept {
    if (const auto* known = detail::exception_as<boost::system::system_error>(error)) return known->code();
    if (const auto* known = detail::exception_as<std::system_error>(error)) return known->code();
    if (detail::exception_as<TimeoutError>(error)) return boost::asio::error::timed_out;
    if (detail::exception_as<ClosedError>(error)) return boost::asio::error::operation_aborted;
    return make_error_code(boost::system::errc::io_error);
  }

  template <class Start, class Finish>
  struct Operation {
    template <class Self>
    void operator()(Self& self) {
      auto task = start();
      async_wait(task, std::move(self));
    }

    template <class Self, class... Value>
    void operator()(Self& self, const std::exception_ptr& failure, const Value&... value) {
      ErrorCode error = failure ? code_of(failure) : ErrorCode();
      if constexpr (std::is_void_v<decltype(finish(error, value...))>) {
        self.complete(error);
      } else {
        const std::size_t size = error ? 0 : finish(error, value...);
        self.complete(error, size);
      }
    }

    Start start;
    Finish finish;
  };

  template <class Completion, class Start, class Finish, class Token>
  auto compose(Start start, Finish finish, Token& token) {
    return boost::asio::async_compose<Token, Completion>(Operation<Start, Finish>{start, finish}, token,
                                                         executor_);
  }

  Stream stream_;
  LoopExecutor executor_;
  AbortHandle reading_;
  AbortHandle writing_;
};

/// See `AsioAdapter`.
inline AsioAdapter as_asio(const Stream& stream) { return AsioAdapter(stream); }

}  // namespace rondo
