#include <rondo/net.hpp>
#include <vector>

#include "receiver.hpp"
#include "workloads.hpp"

namespace workloads {
namespace {

using rondo::net::Socket;

constexpr u64 sockets = 1000;
constexpr u64 messages_per_turn = 8;

rondo::Task<u64> send_turns(Receiver& receiver, std::vector<Socket>& audience, u64 n) {
  while (audience.size() < sockets) {
    Socket socket = co_await rondo::net::connect(Receiver::host, Receiver::port());
    audience.push_back(std::move(socket));
  }
  u64 intact = 0;
  for (u64 sent = 0; sent < n; sent += sockets * messages_per_turn) {
    for (u64 k = 0; k < messages_per_turn; ++k) {
      const std::string_view message = line(k);
      for (Socket& socket : audience) socket.write(message);
    }
    intact += co_await receiver.next_report();
  }
  co_return checksum_of(intact);
}

}  // namespace

u64 fan_out(u64 n) {
  Receiver& receiver = Receiver::instance();
  static std::vector<Socket> audience;  // as in the peers, it outlives each call, so connecting is not timed
  return loop().run([&] { return send_turns(receiver, audience, n); });
}

}  // namespace workloads
