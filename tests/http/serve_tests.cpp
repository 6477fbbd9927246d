#include <set>

#include "http_helpers.hpp"

BOOST_AUTO_TEST_SUITE(serving)

using test::ask, test::last_request, test::RawClient, test::request, test::status_of;

BOOST_AUTO_TEST_CASE(one_connection_serves_many_requests_and_answers_them_in_order) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve([](http::Request given) -> Task<http::Response> {
      if (given.url == "/slow") co_await rondo::delay(1s);
      co_return test::echo(given);
    });
    RawClient client(server);
    co_await client.send(request("POST /slow", "Content-Length: 2\r\n") + "hi");
    co_await rondo::delay(1ms);
    co_await client.send("\r\n" + request("GET /slow") + last_request("GET /last"));
    const std::string text = co_await client.read();
    BOOST_TEST(contains(text, "POST /slow hi.HTTP/1.1 200 OK\r\n"));
    BOOST_TEST(contains(text, "GET /slow .HTTP/1.1 200 OK\r\n"));
    BOOST_TEST(text.ends_with("GET /last .<end>"));
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(http_1_0_closes_unless_it_asks_not_to) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(test::echo);
    const std::string text =
        co_await ask(server, "GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /b HTTP/1.0\r\n\r\n");
    BOOST_TEST(contains(text, "Connection: keep-alive\r\n\r\nGET /a ."));
    BOOST_TEST(contains(text, "Connection: close\r\n\r\nGET /b .<end>"));
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(the_server_alone_decides_where_a_body_ends) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve([](const http::Request& given) {
      http::Response response(std::stoi(given.url.substr(1)), "body");
      response.headers.set("Content-Length", "99");
      response.headers.set("Transfer-Encoding", "chunked");
      response.headers.set("Connection", "close");
      return response;
    });
    const std::string whole = co_await ask(server, request("GET /200"));
    BOOST_TEST(contains(whole, "Content-Length: 4\r\n"));
    BOOST_TEST(contains(whole, "\r\n\r\nbody<end>"));
    BOOST_TEST(!contains(whole, "chunked"));
    const std::string head = co_await ask(server, request("HEAD /200"));
    BOOST_TEST(contains(head, "Content-Length: 4\r\n"));
    BOOST_TEST(contains(head, "\r\n\r\n<end>"));
    const std::string empty = co_await ask(server, request("GET /204"));
    BOOST_TEST(!contains(empty, "Content-"));
    BOOST_TEST(contains(empty, "\r\n\r\n<end>"));
    BOOST_TEST(test::now_ms() == 0);
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(a_client_that_expects_it_is_invited_to_send_its_body) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(test::echo);
    RawClient client(server);
    co_await client.send(request("PUT /", "Expect: 100-continue\r\nContent-Length: 2\r\n"));
    const std::string invitation = co_await client.read("\r\n\r\n");
    BOOST_TEST(invitation == "HTTP/1.1 100 Continue\r\n\r\n");
    co_await client.send("hi");
    const std::string answer = co_await client.read("hi.");
    BOOST_TEST(status_of(answer) == "200");
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(a_failing_handler_is_a_reported_500_and_its_connection_goes_on) {
  const std::string printed = test::stderr_of([] {
    rondo::run(test::simulated, []() -> Task<> {
      auto server = http::serve([](const http::Request& given) -> Task<http::Response> {
        if (given.url == "/now") throw std::runtime_error("secret one");
        if (given.url == "/later") return test::fail_after<http::Response>(1s, "secret two");
        if (given.url == "/abort") throw rondo::AbortError();
        http::Response response(given.url == "/status" ? 1000 : 200);
        response.headers.set("X-Path", given.path());
        return Task<http::Response>::resolve(std::move(response));
      });
      for (const char* first :
           {"GET /now", "GET /later", "GET /abort", "GET /status", "GET /%0D%0AEvil:%201"}) {
        const std::string text = co_await ask(server, request(first) + last_request("GET /fine"));
        BOOST_TEST(status_of(text) == "500");
        BOOST_TEST(contains(text, "X-Path: /fine"));
        BOOST_TEST(!contains(text, "secret"));
        BOOST_TEST(!contains(text, "Evil"));
      }
      co_await server.close();
    });
  });
  for (const char* part : {"secret one", "secret two", "AbortError", "not 1000", "holds CR, LF"}) {
    BOOST_TEST(contains(printed, part));
  }
}

BOOST_AUTO_TEST_CASE(closing_drops_idle_connections_and_drains_active_ones) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log));
    RawClient idle(server);
    RawClient active(server);
    RawClient halfway(server);
    co_await active.send(request("GET /5"));
    co_await halfway.send("GET /1 HT");
    co_await rondo::delay(1s);
    auto closed = server.close();
    BOOST_CHECK_THROW(RawClient{server}, boost::system::system_error);
    const std::string nothing = co_await idle.read();
    BOOST_TEST(nothing == "<end>");
    BOOST_TEST(test::now_ms() == 1000);
    co_await halfway.send("TP/1.1\r\nHost: test\r\n\r\n");
    for (RawClient* client : {&halfway, &active}) {
      const std::string text = co_await client->read();
      BOOST_TEST(contains(text, "Connection: close\r\n\r\nslept.<end>"));
      client->close();
    }
    co_await closed;
    BOOST_TEST(test::now_ms() == 5000);
    co_await server.close();
  });
  BOOST_TEST(log.text == "");
}

BOOST_AUTO_TEST_CASE(handlers_that_outlast_the_grace_are_aborted_and_waited_for) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log));
    auto answer = ask(server, request("GET /100"));
    co_await rondo::delay(1s);
    server.close();
    co_await server.close(2s);
    log("closed");
    log(co_await answer);
  });
  BOOST_TEST(log.text == "aborted 3000 closed <end>");
}

BOOST_AUTO_TEST_CASE(aborting_the_wait_for_a_server_closes_it_at_once) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve(test::sleeper(log));
    auto answer = ask(server, request("GET /100"));
    const std::string error = co_await test::failure_of(rondo::with_timeout(server.closed(), 1s));
    BOOST_TEST(contains(error, "TimeoutError"));
    log(co_await answer);
  });
  BOOST_TEST(log.text == "aborted 1000 <end>");
}

BOOST_AUTO_TEST_CASE(a_server_ends_when_an_exception_unwinds_its_owner) {
  rondo::run(test::simulated, []() -> Task<> {
    try {
      const auto server = http::serve(test::echo);
      co_await test::fail_after(1s, "gave up");
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the test is that run() returns
    }
  });
}

BOOST_AUTO_TEST_CASE(a_promise_handler_keeps_its_request_and_captures_after_an_abort) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server =
        http::serve([&log, name = std::string(40, 'n')](const http::Request& given) -> Promise<http::Response> {
          co_await rondo::delay(10s);
          log(name.substr(39) + given.url);
          co_return http::Response();
        });
    auto answer = ask(server, request("GET /kept"));
    co_await rondo::delay(1s);
    co_await server.close(0s);
    log(co_await answer);
  });
  BOOST_TEST(log.text == "<end> n/kept");
}

BOOST_AUTO_TEST_CASE(a_loop_can_be_shut_down_or_destroyed_with_requests_in_progress) {
  for (const bool shuts_down : {true, false}) {
    const auto before = test::open_descriptors();
    test::Log log;
    {
      rondo::EventLoop loop(test::simulated);
      loop.run([&] {
        const auto server = http::serve(test::sleeper(log));
        for (const std::string& bytes : {request("GET /100"), std::string("GET"), std::string()})
          ask(server, bytes);
        rondo::set_timeout([&] { shuts_down ? loop.shutdown() : loop.stop(); }, 1s);
      });
    }
    BOOST_TEST(log.text == (shuts_down ? "aborted 1000" : ""));
    BOOST_TEST(test::open_descriptors() == before);
  }
}

BOOST_AUTO_TEST_CASE(a_server_that_cannot_start_says_why) {
  rondo::run([]() -> Task<> {
    auto server = http::serve(test::echo);
    const auto error_with = [](http::ServeOptions options) {
      return test::error_from([&] { http::serve(test::echo, options); });
    };
    BOOST_TEST(contains(error_with({.port = server.port()}), "cannot listen on 127.0.0.1:"));
    BOOST_TEST(contains(error_with({.address = "nonsense"}), "nonsense"));
    BOOST_TEST(contains(error_with({.max_header_bytes = 70000}), "max_header_bytes"));
    co_await server.close();
  });
  BOOST_TEST(contains(test::error_from([] { http::serve(test::echo); }), "serve() needs a running loop"));
}

// A handler that names its loop, made by a function that fails for loop number `failing`.
struct NumberLoops {
  std::atomic<int>* count;
  int failing;

  auto operator()() const {
    const int number = ++*count;
    if (number == failing) throw std::runtime_error("no handler");
    return [number](const http::Request&) { return http::Response(std::to_string(number)); };
  }
};

BOOST_AUTO_TEST_CASE(several_loops_share_one_port_and_close_together) {
  std::atomic<int> count = 0;
  rondo::run([&]() -> Task<> {
    auto server = co_await http::serve_per_core(NumberLoops{&count, 0}, {}, 3);
    std::set<std::string> loops;
    for (int i = 0; i < 1000 && loops.size() < 3; ++i) {
      const std::string text = co_await ask(server, last_request("GET /"));
      loops.insert(text.substr(text.find("\r\n\r\n")));
    }
    BOOST_TEST(loops.size() == 3U);
    co_await server.close();
    BOOST_CHECK_THROW(RawClient{server}, boost::system::system_error);
  });
}

BOOST_AUTO_TEST_CASE(if_one_loop_fails_to_start_none_is_left_running) {
  std::atomic<int> count = 0;
  rondo::run([&]() -> Task<> {
    const std::string error = co_await test::failure_of(http::serve_per_core(NumberLoops{&count, 3}, {}, 4));
    BOOST_TEST(contains(error, "no handler"));
  });
  BOOST_TEST(count == 3);
}

BOOST_AUTO_TEST_SUITE_END()
