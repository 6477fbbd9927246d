#pragma once

#include <rondo/http/reply.hpp>
#include <rondo/http/serve_options.hpp>
#include <rondo/http/timed_socket.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/promise/abort_handle.hpp>
#include <rondo/support/counted.hpp>

namespace rondo::detail {

class ServerConnection;

/// What the connections of one server share.
class HttpService : public Counted {
 public:
  explicit HttpService(const http::ServeOptions& given) : options(given) {
    limits().check();
    options.address = {};
  }

  /// Calls the user's handler. `request` lasts until the Task has settled.
  virtual Task<http::Response> handle(http::Request& request) = 0;

  HttpLimits limits() const noexcept { return {options.max_header_bytes, options.max_body_bytes}; }

  http::ServeOptions options;
  HttpDate date;
  List<ServerConnection> connections;
  bool is_closing = false;
};

/// One client: its requests are read, handled and answered one after another.
class ServerConnection final : public Counted, public Link {
  using Status = boost::beast::http::status;

 public:
  ServerConnection(Ref<HttpService> service, boost::asio::ip::tcp::socket socket)
      : service_(std::move(service)), options_(service_->options), socket_(std::move(socket)) {
    service_->connections.push_back(*this);
  }
  ~ServerConnection() override { unlink(); }

  /// Serves a client until either side has had enough.
  static Task<> run(Ref<HttpService> service, boost::asio::ip::tcp::socket socket) {
    const Ref self(new ServerConnection(std::move(service), std::move(socket)));
    const ScopeExit close([&] { self->socket_.close(); });  // which also ends a read ahead
    co_await propagate(self->converse());
  }

  void close_if_idle() noexcept {
    if (stage_ == Stage::idle) socket_.expire();
  }

 private:
  enum class Stage : std::uint8_t { idle, header, body, answer };

  // A request that arrives whole, with a handler that does not wait, takes one read, one write and one timer
  // refresh. Every other wait is in a coroutine of its own.
  Task<> converse() {
    for (terms_.keeps_alive = true; terms_.keeps_alive;) {
      http::Request request;
      Status verdict = begin_request(request);
      while (verdict == Status::continue_) {
        if (must_invite_body_) co_await propagate(invite_body());
        if (read_ahead_.valid()) {
          co_await propagate(std::exchange(read_ahead_, {}));
        } else if (!socket_.is_expired()) {
          note_read(co_await propagate(socket_.read_some(reader_.space())));
        }
        verdict = continue_request(request);
      }
      if (verdict == Status::unknown) co_return;

      stage_ = Stage::answer;
      socket_.never_expire();
      Task<http::Response> answer = verdict == Status::ok ? call_handler(request) : refuse(verdict);
      std::optional<http::Response> response;
      try {
        response.emplace(co_await answer);
        check_status(response->status);
      } catch (...) {
        response = recover(*Access::state(answer));
      }
      running_handler_ = {};
      if (!response) co_return;

      terms_.keeps_alive = terms_.keeps_alive && !service_->is_closing;
      std::string_view body = render(*response, terms_, service_->date, out_);
      std::string_view head = out_;
      if (socket_.try_send(head, body)) continue;
      const bool is_sent = co_await propagate(socket_.send(head, body, options_.send_timeout));
      if (!is_sent) co_return;
      terms_.keeps_alive = terms_.keeps_alive && !service_->is_closing;
    }
    co_await propagate(linger());
  }

  // The verdict on a request is `ok` once it is whole, `continue_` while more must be read, `unknown` if there
  // is nobody to answer, and otherwise the status to refuse it with.
  Status begin_request(http::Request& request) {
    reader_.start(service_->limits());
    terms_ = {};
    stage_ = Stage::idle;
    socket_.expire_after(options_.idle_timeout);
    return reader_.has_unparsed_bytes() && !read_ahead_.valid() ? continue_request(request) : Status::continue_;
  }

  Status continue_request(http::Request& request) {
    auto& parser = reader_.parser();
    if (const ErrorCode error = reader_.parse(request)) return status_for(error);
    if (parser.is_header_done() && stage_ != Stage::body) {
      terms_ = {request.method == std::string_view("HEAD"), parser.get().version() < 11, parser.keep_alive()};
      if (!is_acceptable(request, terms_.is_http_1_0)) return Status::bad_request;
    }
    if (parser.is_done()) return Status::ok;
    if (parser.is_header_done() && stage_ != Stage::body) {
      enter(Stage::body, options_.body_timeout);
      must_invite_body_ = !terms_.is_http_1_0 &&
                          boost::beast::iequals(request.headers.get("expect").value_or(""), "100-continue");
    } else if (parser.got_some() && stage_ == Stage::idle) {
      enter(Stage::header, options_.header_timeout);
    }
    if (socket_.is_expired()) return stage_ == Stage::idle ? Status::unknown : Status::request_timeout;
    return has_client_gone_ ? Status::unknown : Status::continue_;
  }

  void enter(Stage stage, Delay limit) {
    stage_ = stage;
    socket_.expire_after(limit);
  }

  void note_read(const Transfer& read) noexcept {
    reader_.commit(std::get<1>(read));
    const ErrorCode& error = std::get<0>(read);
    if (error && error != boost::asio::error::operation_aborted) has_client_gone_ = true;
  }

  Task<> invite_body() {
    must_invite_body_ = false;
    const HttpFields none;
    flatten(out_, HttpFields::writer(none, 11, static_cast<unsigned>(Status::continue_)));
    const bool is_sent = co_await socket_.send(out_, {}, options_.send_timeout);
    is_sent ? socket_.expire_after(options_.body_timeout) : socket_.close();
  }

  Task<http::Response> refuse(Status status) {
    terms_.keeps_alive = false;
    return Task<http::Response>::resolve(refusal(status));
  }

  Task<http::Response> call_handler(http::Request& request) {
    Task<http::Response> answer = service_->handle(request);
    if (options_.abort_on_disconnect && !reader_.has_unparsed_bytes() && AbortHandle(answer).is_pending()) {
      running_handler_ = AbortHandle(answer);
      read_ahead_ = read_ahead(Ref(this));
    }
    return answer;
  }

  // The next request's first read starts early, since it is how a disconnection shows.
  static Task<> read_ahead(Ref<ServerConnection> self) {
    self->note_read(co_await propagate(self->socket_.read_some(self->reader_.space())));
    if (self->has_client_gone_) self->running_handler_.abort();
  }

  static void check_status(int status) {
    if (status < 200 || status > 599) {
      misuse("a handler must answer with a status from 200 to 599, not ", std::to_string(status).c_str());
    }
  }

  // Called in a catch block. After an abort of the handler or of the connection there is nobody to answer.
  static std::optional<http::Response> recover(const StateBase& handler) {
    ErrorReport report = handler.is_rejected() ? handler.failure->report() : current_error();
    if ((handler.flags.aborted || !handler.is_rejected()) && is_abort(report.error)) return std::nullopt;
    Frame::home().report_and_go_on(std::move(report));
    return refusal(Status::internal_server_error);
  }

  // Closing with unread input resets the connection, which can destroy the response before it is read.
  Task<> linger() {
    socket_.end_sending();
    socket_.expire_after(std::chrono::seconds(2));
    if (read_ahead_.valid()) co_await propagate(std::exchange(read_ahead_, {}));
    while (!has_client_gone_ && !socket_.is_expired()) {
      reader_.discard_bytes();
      note_read(co_await propagate(socket_.read_some(reader_.space())));
    }
  }

  Ref<HttpService> service_;
  const http::ServeOptions& options_;
  TimedSocket socket_;
  MessageReader<true> reader_;
  std::string out_;
  Task<> read_ahead_;
  AbortHandle running_handler_;
  ReplyTerms terms_;
  Stage stage_ = Stage::idle;
  bool must_invite_body_ = false;
  bool has_client_gone_ = false;
};

}  // namespace rondo::detail
