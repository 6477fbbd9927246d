// A WebSocket chat on Boost.Beast, through use_task. Each message goes to every member. On SIGINT or SIGTERM
// the members get what is queued for them and a close frame; those who do not answer in time are cut off.
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <cstdio>
#include <print>
#include <rondo/signals.hpp>
#include <set>

using namespace std::chrono_literals;
using boost::asio::ip::tcp;
using rondo::Task, rondo::use_task;
namespace beast = boost::beast;
namespace websocket = beast::websocket;

namespace {

constexpr std::size_t longest_message = 4096;
constexpr std::size_t longest_backlog = 256;
constexpr auto time_to_leave = 2s;

using WebSocket = websocket::stream<tcp::socket, false>;
using Outbox = rondo::Channel<std::string>;

class Room {
 public:
  void join(const std::shared_ptr<Outbox>& outbox) {
    members_.insert(outbox);
    if (is_closed_) outbox->close();
  }

  void leave(const std::shared_ptr<Outbox>& outbox) { members_.erase(outbox); }

  // A member who falls too far behind is shown out, and holds up nobody else.
  void say(const std::string& message) const {
    for (const auto& outbox : members_) {
      if (!outbox->try_send(message)) outbox->close();
    }
  }

  void close() {
    is_closed_ = true;
    for (const auto& outbox : members_) outbox->close();
  }

 private:
  std::set<std::shared_ptr<Outbox>> members_;
  bool is_closed_ = false;
};

Task<> listen_to(WebSocket& socket, const Room& room, std::string name) {
  for (beast::flat_buffer message;; message.clear()) {
    co_await socket.async_read(message, use_task);
    // Browsers hang up on a text frame that is not UTF-8, and Beast checks only what arrives as text.
    if (socket.got_text()) room.say(name + ": " + beast::buffers_to_string(message.data()));
  }
}

Task<> talk_to(WebSocket& socket, Outbox& outbox) {
  while (const auto message = co_await outbox.receive()) {
    co_await socket.async_write(boost::asio::buffer(*message), use_task);
  }
  co_await socket.async_close(websocket::close_code::going_away, use_task);
}

Task<> attend(tcp::socket connection, Room& room, std::string name) {
  WebSocket socket(std::move(connection));
  socket.set_option(websocket::stream_base::timeout::suggested(beast::role_type::server));
  socket.read_message_max(longest_message);
  const auto handshake = co_await socket.async_accept(use_task).settled();
  if (!handshake) co_return;

  const auto outbox = std::make_shared<Outbox>(longest_backlog);
  room.join(outbox);
  room.say(name + " joined");
  // However one direction ends, the race aborts the other and waits for it, so neither outlives the socket.
  co_await rondo::race(listen_to(socket, room, name), talk_to(socket, *outbox)).settled();
  room.leave(outbox);
  room.say(name + " left");
}

Task<> admit(tcp::acceptor& acceptor, Room& room, rondo::TaskGroup& members) {
  for (int guests = 0;;) {
    auto connection = co_await acceptor.async_accept(use_task).settled();
    if (connection) {
      members.add(attend(std::move(connection).value(), room, "guest" + std::to_string(++guests)));
    } else {
      co_await rondo::delay(100ms);  // descriptors may be short; after an abort, this throws
    }
  }
}

Task<> run_chat(std::uint16_t port) {
  auto signal = rondo::wait_for_signal();
  tcp::acceptor acceptor(rondo::EventLoop::current().executor(),
                         {boost::asio::ip::address_v4::loopback(), port});
  std::println("listening {}", acceptor.local_endpoint().port());
  std::fflush(stdout);

  Room room;
  rondo::Timer deadline;
  co_await rondo::with_group([&](rondo::TaskGroup& members) -> Task<> {
    co_await rondo::race(admit(acceptor, room, members), signal.then([] {}));
    acceptor.close();
    room.close();
    deadline = rondo::set_timeout([&members] { members.abort(); }, time_to_leave);
  });
  rondo::clear_timeout(deadline);
  std::puts("closed");
}

}  // namespace

int main(int argc, char** argv) {
  const auto port = static_cast<std::uint16_t>(argc > 1 ? std::stoi(argv[1]) : 0);
  rondo::run([&] { return run_chat(port); });
}
