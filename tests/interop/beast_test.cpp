#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <rondo/stream.hpp>

#include "sockets.hpp"

using namespace test;
namespace http = boost::beast::http;

// With half a header ready, the first step completes at once; the abort comes at each hop that follows.
RONDO_TEST_CASE(aborting_a_beast_read_between_its_steps_still_ends_it) {
  for (int hops = 0; hops < 4; ++hops) {
    SocketPair pair;
    boost::beast::flat_buffer buffer;
    http::request<http::empty_body> request;
    pair.send("GET / HTTP/1.1\r\nHost: ");
    auto read = http::async_read(pair.near, buffer, request, rondo::use_task);
    for (int i = 0; i < hops; ++i) co_await asio::post(pair.near.get_executor(), rondo::use_task);
    read.abort();
    expect(co_await outcome(read), aborted);
  }
}

RONDO_TEST_CASE(beasts_websocket_runs_over_a_stream) {
  using WebSocket = boost::beast::websocket::stream<rondo::AsioAdapter, false>;
  const rondo::StreamPair pair = rondo::stream_pair();
  WebSocket client(rondo::as_asio(pair.first));
  WebSocket server(rondo::as_asio(pair.second));
  co_await rondo::all(client.async_handshake("localhost", "/", rondo::use_task),
                      server.async_accept(rondo::use_task));
  const std::string message(200'000, 'x');
  boost::beast::flat_buffer buffer;
  co_await rondo::all(client.async_write(asio::buffer(message), rondo::use_task),
                      server.async_read(buffer, rondo::use_task));
  expect(buffer.size(), message.size());
  auto reading = server.async_read(buffer, rondo::use_task);
  co_await client.async_close(boost::beast::websocket::close_code::normal, rondo::use_task);
  expect_in(co_await outcome(reading), "closed");
}
