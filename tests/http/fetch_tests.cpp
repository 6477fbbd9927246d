#include <boost/url/rfc/unreserved_chars.hpp>

#include "http_helpers.hpp"

// The servers are those of with_node_servers.js.
BOOST_AUTO_TEST_SUITE(fetching)

using http::fetch, test::failure_of;

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);
  if (!value) throw std::runtime_error("run this program through with_node_servers.js");
  return value;
}

std::string at(const char* start, const char* port, const std::string& target = "/echo") {
  return start + std::string(setting(port)) + target;
}
std::string plain(const std::string& target) { return at("http://127.0.0.1:", "PLAIN_PORT", target); }
std::string secure(const std::string& target) { return at("https://localhost:", "BY_NAME_PORT", target); }
std::string escaped(const std::string& text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}
std::string header(const http::Response& response, const char* name) {
  return std::string(response.headers.get(name).value_or("absent"));
}
http::FetchOptions trusting() { return {.ca_file = setting("CA_FILE")}; }

BOOST_AUTO_TEST_CASE(a_request_and_its_response_arrive_whole_with_or_without_tls) {
  rondo::run([]() -> Task<> {
    std::string body(3'000'000, '\0');
    for (std::size_t i = 0; i < body.size(); ++i) body[i] = static_cast<char>(i % 251);
    for (const auto url_for : {plain, secure}) {
      http::Request request("PUT", url_for("/echo/a b%2F?q=é#part"), body);
      request.headers.set("X-Mine", "yes");
      request.headers.set("Content-Length", "1");
      request.headers.set("Transfer-Encoding", "chunked");
      const http::Response response = co_await fetch(request, trusting());
      BOOST_TEST(response.ok());
      BOOST_TEST((response.body == body));
      BOOST_TEST(contains(header(response, "x-request"), "PUT /echo/a%20b%2F?q=%C3%A9 X-Mine yes Host "));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_server_may_answer_before_it_has_read_the_request) {
  rondo::run([]() -> Task<> {
    const std::string body(std::size_t{24} << 20, 'a');  // more than the system's buffers hold
    for (const auto url_for : {plain, secure}) {
      http::Response response = co_await fetch(http::Request("PUT", url_for("/pipe"), body), trusting());
      BOOST_TEST((response.body == body));
      response = co_await fetch(http::Request("PUT", url_for("/refuse"), body), trusting());
      BOOST_TEST(response.status == 413);
      const auto start = rondo::now();
      response = co_await fetch(http::Request("PUT", url_for("/enough"), body), trusting());
      BOOST_TEST(response.status == 200);
      BOOST_TEST((rondo::now() - start < http::FetchOptions().timeout.duration()));
    }
  });
}

BOOST_AUTO_TEST_CASE(every_way_to_delimit_a_body_is_understood) {
  rondo::run([]() -> Task<> {
    for (const auto url_for : {plain, secure}) {
      http::Response response = co_await fetch(url_for("/chunks"), trusting());
      BOOST_TEST(response.status == 404);
      BOOST_TEST(response.body == "one two");
      response =
          co_await fetch(url_for("/raw?bytes=" + escaped("HTTP/1.0 200 OK\r\n\r\nto the end")), trusting());
      BOOST_TEST(response.body == "to the end");
      const http::Request head(
          "HEAD", url_for("/raw?bytes=" + escaped("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")));
      response = co_await fetch(head, trusting());
      BOOST_TEST(header(response, "content-length") == "5");
    }
  });
}

BOOST_AUTO_TEST_CASE(an_ipv6_address_is_a_host,
                     *boost::unit_test::precondition([](auto) { return !setting("IPV6_PORT").empty(); })) {
  const http::Response response = rondo::run([] { return fetch(at("http://[::1]:", "IPV6_PORT")); });
  BOOST_TEST(contains(header(response, "x-request"), "Host [::1]:"));
}

BOOST_AUTO_TEST_CASE(an_idle_connection_is_reused_and_does_not_keep_the_loop_running) {
  for (const auto url_for : {plain, secure}) {
    rondo::EventLoop loop;
    const auto connection = [&] {
      return header(loop.run([&] { return fetch(url_for("/echo"), trusting()); }), "x-connection");
    };
    const std::string first = connection();
    BOOST_TEST(connection() == first);  // so run() returned before the connection expired
  }
}

BOOST_AUTO_TEST_CASE(a_connection_is_not_reused_after_a_request_that_asked_to_close_it) {
  rondo::run([]() -> Task<> {
    http::Request request("GET", plain("/number"));
    request.headers.set("Connection", "Close");
    const http::Response first = co_await fetch(request);
    const http::Response second = co_await fetch(http::Request("POST", plain("/echo")), {.timeout = 5s});
    BOOST_TEST(header(first, "x-connection") != header(second, "x-connection"));
  });
}

BOOST_AUTO_TEST_CASE(an_idle_connection_is_closed_after_four_seconds) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(test::echo);
    const auto before = test::open_descriptors();
    co_await fetch("http://127.0.0.1:" + std::to_string(server.port()));
    co_await rondo::delay(3999ms);
    BOOST_TEST(test::open_descriptors() == before + 2);
    co_await rondo::delay(2ms);
    BOOST_TEST(test::open_descriptors() == before);
    co_await server.close();
  });
}

BOOST_AUTO_TEST_CASE(only_an_idempotent_request_is_sent_again_when_a_reused_connection_fails) {
  rondo::run([]() -> Task<> {
    co_await fetch(plain("/stale"));
    const http::Response again = co_await fetch(plain("/stale"));
    BOOST_TEST(again.body == "fresh");
    const std::string error = co_await failure_of(fetch(http::Request("POST", plain("/stale"))));
    BOOST_TEST(contains(error, "FetchError"));
  });
}

BOOST_AUTO_TEST_CASE(a_fetch_that_is_aborted_at_once_sends_nothing) {
  test::Log log;
  rondo::run(test::simulated, [&]() -> Task<> {
    auto server = http::serve([&](const http::Request& given) { return log(given.url), http::Response(); });
    const std::string origin = "http://127.0.0.1:" + std::to_string(server.port());
    co_await fetch(origin + "/first");
    fetch(origin + "/second").abort();
    co_await rondo::delay(1s);
    co_await server.close();
  });
  BOOST_TEST(log.text == "/first");
}

BOOST_AUTO_TEST_CASE(a_connection_that_the_server_has_closed_is_not_reused) {
  rondo::run(test::simulated, []() -> Task<> {
    auto server = http::serve(test::echo, {.idle_timeout = 1s});
    const http::Request request("POST", "http://127.0.0.1:" + std::to_string(server.port()));
    co_await fetch(request);
    co_await rondo::delay(2s);
    const http::Response response = co_await fetch(request);
    BOOST_TEST(response.body == "POST / .");
    co_await server.close();
    const auto refused = co_await fetch(request).settled();
    BOOST_TEST((refused.error_as<http::FetchError>()->code() == boost::asio::error::connection_refused));
  });
}

BOOST_AUTO_TEST_CASE(a_certificate_must_be_trusted_and_be_for_the_host) {
  rondo::run([]() -> Task<> {
    const http::Response by_name = co_await fetch(secure("/echo"), trusting());
    BOOST_TEST(header(by_name, "x-server-name") == "localhost");
    const http::Response by_address = co_await fetch(at("https://127.0.0.1:", "BY_ADDRESS_PORT"), trusting());
    BOOST_TEST(header(by_address, "x-server-name") == "none");

    std::string error = co_await failure_of(fetch(secure("/echo")));
    BOOST_TEST(contains(error, "unable to get local issuer certificate"));
    error = co_await failure_of(fetch(at("https://localhost:", "WRONG_NAME_PORT"), trusting()));
    BOOST_TEST(contains(error, "ostname mismatch"));
    error = co_await failure_of(fetch(at("https://127.0.0.1:", "BY_NAME_PORT"), trusting()));
    BOOST_TEST(contains(error, "IP address mismatch"));
    error = co_await failure_of(fetch(at("https://127.0.0.1:", "PLAIN_PORT"), trusting()));
    BOOST_TEST(contains(error, "the TLS handshake failed"));
    error = co_await failure_of(fetch(secure("/echo"), {.ca_file = "no-such.pem"}));
    BOOST_TEST(contains(error, "no-such.pem"));
  });
}

BOOST_AUTO_TEST_CASE(an_unverified_connection_never_serves_a_request_that_verifies) {
  rondo::run([]() -> Task<> {
    const std::string url = at("https://localhost:", "SELF_SIGNED_PORT");
    const http::Response unverified = co_await fetch(url, {.verify_certificate = false});
    BOOST_TEST(unverified.ok());
    const std::string error = co_await failure_of(fetch(url));
    BOOST_TEST(contains(error, "signed certificate"));
  });
}

Task<std::string> redirected(std::string method, int status, std::string to) {
  http::Request request(method, plain("/redirect?status=" + std::to_string(status) + "&to=" + escaped(to)),
                        "body");
  for (const char* name : {"Authorization", "Proxy-Authorization", "Cookie"})
    request.headers.set(name, "secret");
  request.headers.set("Content-Type", "mine");
  const http::Response response = co_await fetch(request, trusting());
  BOOST_TEST(response.url == http::resolve_url(request.url, to));
  co_return header(response, "x-request") + " = " + response.body;
}

BOOST_AUTO_TEST_CASE(a_redirect_changes_the_method_as_the_fetch_standard_says) {
  rondo::run([]() -> Task<> {
    test::Log log;
    for (const char* method : {"POST", "PUT"}) {
      for (const int status : {301, 302, 303, 307, 308}) {
        const std::string seen = co_await redirected(method, status, "echo");
        log(seen.substr(0, seen.find(' ')));
        BOOST_TEST(seen.ends_with("body") == !seen.starts_with("GET"));
        BOOST_TEST(static_cast<bool>(contains(seen, "Content-Type")) == !seen.starts_with("GET"));
      }
    }
    BOOST_TEST(log.text == "GET GET GET POST POST PUT PUT GET PUT PUT");
  });
}

BOOST_AUTO_TEST_CASE(credentials_do_not_follow_a_redirect_to_another_origin) {
  rondo::run([]() -> Task<> {
    const std::string same = co_await redirected("PUT", 307, plain("/echo"));
    BOOST_TEST(contains(same, "Authorization secret Proxy-Authorization secret Cookie secret"));
    for (const std::string& to :
         {at("http://127.0.0.1:", "OTHER_PORT"), at("http://localhost:", "PLAIN_PORT"), secure("/echo")}) {
      const std::string other = co_await redirected("PUT", 307, to);
      BOOST_TEST(!contains(other, "secret"));
      BOOST_TEST(contains(other, "Content-Type mine"));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_redirect_is_followed_only_so_far_and_only_to_http) {
  rondo::run([]() -> Task<> {
    std::string error = co_await failure_of(fetch(plain("/redirect")));
    BOOST_TEST(contains(error, "more than 20 redirects"));
    error = co_await failure_of(fetch(plain("/redirect?to=ftp://localhost/")));
    BOOST_TEST(contains(error, "FetchError"));
    BOOST_TEST(contains(error, "must start with http://"));
    const http::Response kept = co_await fetch(plain("/redirect?to=/echo"), {.follow_redirects = false});
    BOOST_TEST(kept.status == 302);
  });
}

BOOST_AUTO_TEST_CASE(a_url_or_method_that_cannot_be_sent_is_refused) {
  rondo::run([]() -> Task<> {
    const std::vector<std::string> urls{plain("/echo\r\nEvil: 1"),
                                        plain("/echo#\n"),
                                        plain("/echo?" + std::string(70'000, 'x')),
                                        "",
                                        "localhost/echo",
                                        "http:///echo",
                                        at("http://me:secret@localhost:", "PLAIN_PORT"),
                                        "http://localhost:65616/",
                                        "http://localhost:72817/",
                                        "http://localhost:0/",
                                        at("http://localhost%00:", "PLAIN_PORT"),
                                        "http://[::1"};
    for (const std::string& url : urls) {
      const std::string error = co_await failure_of(fetch(url));
      BOOST_TEST(contains(error, "std::invalid_argument: the URL"));
      BOOST_TEST(!contains(error, "secret"));
    }
    const std::string error = co_await failure_of(fetch(http::Request("GET / HTTP/1.1\r\n", plain("/echo"))));
    BOOST_TEST(contains(error, "cannot use the method"));
  });
}

BOOST_AUTO_TEST_CASE(a_broken_or_oversized_response_is_an_error_and_never_a_short_body) {
  const auto raw = [](const std::string& bytes) { return plain("/raw?bytes=" + escaped(bytes)); };
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {plain("/reset"), "cannot fetch from http://127.0.0.1:"},
      {raw(""), "end of stream"},
      {raw("nonsense\r\n\r\n"), "bad version"},
      {raw("HTTP/1.1 101 Switching\r\n\r\n"), "bad status"},
      {raw(ok + "Content-"), "partial message"},
      {raw(ok + "Content-Length: 9\r\n\r\nhalf"), "partial message"},
      {raw(ok + "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"), "partial message"},
      {raw(ok + "Content-Length: 11\r\n\r\n"), "body limit"},
      {raw(ok + "\r\nmore than ten"), "body limit"},
      {raw(ok + "A: " + std::string(100, 'a') + "\r\n\r\n"), "header limit"},
      {secure("/cut?bytes=" + escaped(ok + "\r\nhalf")), "stream truncated"}};
  rondo::run([&]() -> Task<> {
    http::FetchOptions options = trusting();
    options.max_header_bytes = 100;
    options.max_body_bytes = 10;
    for (const auto& each : cases) {
      const std::string error = co_await failure_of(fetch(each.first, options));
      BOOST_TEST(contains(error, "FetchError"));
      BOOST_TEST(contains(error, each.second));
      BOOST_TEST(!contains(error, ".hpp"));
    }
  });
}

Task<> until_hanging(const char* count) {
  for (http::Response response; response.body != count;) response = co_await fetch(plain("/hanging"));
}

BOOST_AUTO_TEST_CASE(an_abort_or_a_timeout_closes_the_connection) {
  rondo::run([]() -> Task<> {
    for (const auto url_for : {plain, secure}) {
      auto hanging = fetch(url_for("/hang"), trusting());
      co_await until_hanging("1");
      hanging.abort();
      std::string error = co_await failure_of(std::move(hanging));
      BOOST_TEST(contains(error, "AbortError"));
      co_await until_hanging("0");
      error = co_await failure_of(fetch(url_for("/hang"), {.timeout = 50ms, .ca_file = setting("CA_FILE")}));
      BOOST_TEST(contains(error, "TimeoutError"));
      co_await until_hanging("0");
    }
  });
}

BOOST_AUTO_TEST_CASE(a_fetch_can_be_aborted_or_torn_down_at_any_turn) {
  for (int turns = 0; turns < 120; ++turns) {
    rondo::EventLoop loop;
    std::function<void(int)> count_down;
    loop.run([&] {
      auto hanging = std::make_shared<Task<http::Response>>(fetch(secure("/hang"), trusting()));
      count_down = [&, hanging = std::weak_ptr(hanging)](int left) {
        if (left == 0) return turns % 2 == 0 ? hanging.lock()->abort() : loop.stop();
        std::this_thread::sleep_for(200us);  // lets the other threads and the server move on
        rondo::set_immediate([&, left, kept = hanging.lock()] { count_down(left - 1); });
      };
      count_down(turns / 2);
    });
  }
  rondo::run([] { return until_hanging("0"); });
}

BOOST_AUTO_TEST_SUITE_END()
