#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>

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
