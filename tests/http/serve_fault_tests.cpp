#include "http_helpers.hpp"

BOOST_AUTO_TEST_SUITE(serving_bad_clients)

using test::ask, test::last_request, test::RawClient, test::request, test::status_of;

BOOST_AUTO_TEST_CASE(a_malformed_or_oversized_request_is_refused_and_nothing_after_it_is_served) {
  const std::string chunked = request("PUT /", "Transfer-Encoding: chunked\r\n");
  const std::string filler(20000, 'a');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"400", "\x16\x03\x01 not HTTP\r\n\r\n"},
      {"400", "GET / HTTP/3.0\r\n\r\n"},
      {"400", "GET / HTTP/1.1\r\n\r\n"},
      {"400", request("GET /", "Host: second\r\n")},
      {"400", request("GET /a\rb")},
      {"400", request("GET http://[/")},
      {"400", request("GET relative")},
      {"400", request("CONNECT localhost:1")},
      {"400", request("GET /", "A: b\nC: d\r\n")},
      {"400", request("GET /", "A : b\r\n")},
      {"400", request("PUT /", "Content-Length: -1\r\n")},
      {"400", request("PUT /", "Content-Length: 1\r\nContent-Length: 2\r\n")},
      {"400", request("PUT /", "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n") + "0\r\n\r\n"},
      {"400", request("PUT /", "Transfer-Encoding: chunked, gzip\r\n")},
      {"400", request("PUT /", "Transfer-Encoding: gzip\r\nContent-Length: 0\r\n")},
      {"400", "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
      {"400", chunked + "zz\r\n"},
      {"413", request("PUT /", "Content-Length: 1048577\r\nExpect: 100-continue\r\n")},
      {"413", request("PUT /", "Content-Length: 2000000\r\n") + std::string(2000000, 'a')},
      {"413", chunked + "1\r\na\r\n100000\r\n"},
      {"431", request("GET /" + filler)},
      {"431", request("GET /", "A: " + filler + "\r\n")},
      {"431", chunked + "0\r\nTrailer: " + filler + filler + filler + filler}};
  rondo::run([&]() -> Task<> {
    int handled = 0;
    auto server = http::serve([&](const http::Request&) { return http::Response(std::to_string(++handled)); });
    for (const auto& each : cases) {
      const std::string text = co_await ask(server, each.second + request("GET /smuggled"));
      BOOST_TEST(status_of(text) == each.first, rondo::detail::excerpt(each.second) << " got " << text);
      BOOST_TEST(text.ends_with("<end>"));
    }
    BOOST_TEST(handled == 0);
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(the_limits_are_exact_however_the_request_arrives) {
  rondo::run(test::simulated, []() -> Task<> {
    const std::string bytes = last_request("PUT /", "A: 1\r\nB: 2\r\nContent-Length: 3\r\n");
    for (const std::size_t shortfall : {0, 1, 2}) {
      auto server = http::serve(test::echo, {.max_header_bytes = bytes.size() - (shortfall % 2),
                                             .max_body_bytes = 3 - (shortfall / 2)});
      const std::string expected = std::array{"200", "431", "413"}.at(shortfall);
      for (const std::size_t cut : {0, 20, 40, 60}) {
        RawClient client(server);
        co_await client.send(bytes.substr(0, cut));
        co_await rondo::delay(1ms);
        co_await client.send(bytes.substr(cut) + "abc");
        const std::string text = co_await client.read();
        BOOST_TEST(status_of(text) == expected);
      }
      co_await server.close();
    }
  });
}

Task<> trickle(RawClient& client) {
  for (;;) {
    co_await rondo::delay(700ms);
    co_await client.send("a");
  }
}

BOOST_AUTO_TEST_CASE(trickling_bytes_does_not_extend_a_deadline) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::echo);
    for (const std::string& start : {std::string("GET /"), request("PUT /", "Content-Length: 9999\r\n")}) {
      RawClient client(server);
      co_await client.send(start);
      auto trickling = trickle(client);
      log(status_of(co_await client.read()));
      log(test::now_ms());
      trickling.abort();
      co_await trickling.settled();
    }
    co_await server.close();
  });
  BOOST_TEST(log.text == "408 10000 408 70000");
}

BOOST_AUTO_TEST_CASE(an_idle_connection_is_closed_but_a_slow_handler_is_not_idle) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log));
    log(co_await ask(server, ""));
    log(test::now_ms());
    const std::string text = co_await ask(server, request("GET /100"));
    BOOST_TEST(text.ends_with("slept.<end>"));
    log(test::now_ms());
    co_await server.close();
  });
  BOOST_TEST(log.text == "<end> 60000 220000");
}

BOOST_AUTO_TEST_CASE(a_client_that_never_reads_holds_one_response_until_it_is_reset) {
  rondo::run(test::simulated, []() -> Task<> {
    int handled = 0;
    auto server = http::serve([&](const http::Request&) {
      ++handled;
      return http::Response(std::string(std::size_t{32} << 20, 'a'));
    });
    RawClient client(server);
    co_await client.send(request("GET /") + request("GET /"));
    co_await rondo::delay(1s);
    co_await server.close(1h);
    BOOST_TEST(test::now_ms() >= 60000);
    BOOST_TEST(test::now_ms() < 600000);
    const std::string text = co_await client.read();
    BOOST_TEST(text.ends_with("<reset>"));
    BOOST_TEST(handled == 1);
  });
}

BOOST_AUTO_TEST_CASE(a_client_that_reads_slowly_gets_its_whole_response) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(
        [](const http::Request&) { return http::Response(std::string(std::size_t{16} << 20, 'a') + '.'); });
    RawClient client(server);
    co_await client.send(request("GET /"));
    for (int i = 0; i < 20; ++i) {
      co_await rondo::delay(20s);
      for (int block = 0; block < 4; ++block) co_await client.read("a");
    }
    const std::string rest = co_await client.read("a.");
    BOOST_TEST(rest.ends_with("a."));
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(copied_headers_bring_nothing_of_their_first_line) {
  rondo::run([]() -> Task<> {
    auto mirror = http::serve([](const http::Request& given) {
      http::Response response;
      response.headers = given.headers;
      return response;
    });
    auto proxy = http::serve([&](http::Request /*given*/) -> Task<http::Response> {
      http::Response response = co_await http::fetch("http://127.0.0.1:" + std::to_string(mirror.port()));
      response.status = 502;
      co_return response;
    });
    test::expect_in(co_await test::ask(mirror, test::last_request("GET /?token=x")), "HTTP/1.1 200 OK\r\n");
    test::expect_in(co_await test::ask(proxy, test::last_request("GET /")), "HTTP/1.1 502 Bad Gateway\r\n");
    co_await rondo::all(proxy.close(), mirror.close());
  });
}

BOOST_AUTO_TEST_CASE(a_client_that_does_not_close_after_a_refusal_is_dropped) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(test::echo);
    RawClient client(server);
    co_await client.send("?\r\n\r\n");
    co_await client.read();
    co_await server.close();
    BOOST_TEST(test::now_ms() == 2000);
  });
}

BOOST_AUTO_TEST_CASE(a_request_that_is_cut_short_never_reaches_the_handler) {
  rondo::run(test::simulated, []() -> Task<> {
    int handled = 0;
    auto server = http::serve([&](const http::Request&) { return http::Response(std::to_string(++handled)); });
    const auto before = test::open_descriptors();
    const std::string bytes = request("PUT /", "Content-Length: 3\r\n") + "abc";
    for (std::size_t cut = 0; cut < 2 * bytes.size(); ++cut) {
      RawClient client(server);
      co_await client.send(bytes.substr(0, cut / 2));
      co_await rondo::delay(1ms);
      cut % 2 == 0 ? client.reset() : client.close();
    }
    co_await rondo::delay(1ms);
    BOOST_TEST(handled == 0);
    BOOST_TEST(test::open_descriptors() == before);
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(a_handler_is_aborted_when_its_client_goes) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log));
    for (const bool resets : {true, false}) {
      RawClient client(server);
      co_await client.send(request("GET /100"));
      co_await rondo::delay(1s);
      resets ? client.reset() : client.close();
    }
    co_await server.close();
  });
  BOOST_TEST(log.text == "aborted 1000 aborted 2000");
}

BOOST_AUTO_TEST_CASE(without_abort_on_disconnect_a_half_closed_client_is_answered) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log), {.abort_on_disconnect = false});
    RawClient client(server);
    co_await client.send(request("GET /5"));
    client.end_sending();
    const std::string text = co_await client.read();
    BOOST_TEST(text.ends_with("slept.<end>"));
    BOOST_TEST(test::now_ms() == 5000);
    co_await server.close();
  });
}

BOOST_AUTO_TEST_SUITE_END()
