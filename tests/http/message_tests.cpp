#include "http_helpers.hpp"

BOOST_AUTO_TEST_SUITE(messages)

BOOST_AUTO_TEST_CASE(header_names_ignore_case_and_may_repeat) {
  http::Headers headers;
  headers.append("Set-Cookie", "a=1");
  headers.append("set-cookie", "b=2");
  headers.set("X-One", "1");
  headers.set("x-one", "2\t2");
  BOOST_TEST(*headers.get("SET-COOKIE") == "a=1");
  BOOST_TEST(headers.get_all("set-cookie").at(1) == "b=2");
  BOOST_TEST(headers.entries().size() == 3U);
  BOOST_TEST(headers.entries().back().second == "2\t2");
  headers.erase(headers.entries().front().first);
  BOOST_TEST(!headers.has("set-cookie"));
  BOOST_TEST(!headers.get("set-cookie"));
}

BOOST_AUTO_TEST_CASE(a_header_that_could_break_its_line_is_refused_and_changes_nothing) {
  using namespace std::string_literals;
  http::Headers headers;
  headers.set("a", "kept");
  for (const std::string& value : {"x\r\nb: c"s, "x\n"s, "\rx"s, "x\0"s, "\x7f"s, std::string(65000, 'x')}) {
    BOOST_CHECK_THROW(headers.set("a", value), std::invalid_argument);
    BOOST_CHECK_THROW(headers.append("a", value), std::invalid_argument);
  }
  for (const std::string& name : {""s, "a b"s, "a:"s, "a\r\nb"s, "a\0"s, "é"s}) {
    BOOST_CHECK_THROW(headers.set(name, "x"), std::invalid_argument);
  }
  BOOST_TEST(headers.entries().size() == 1U);
  BOOST_TEST(*headers.get("a") == "kept");
}

BOOST_AUTO_TEST_CASE(a_path_and_a_query_are_decoded_as_browsers_send_them) {
  const http::Request request("GET", "//a%20b/c+d%?q=x+y%2B&list[]=1|2&empty&q=second");
  BOOST_TEST(request.path() == "//a b/c+d%");
  BOOST_TEST(*request.query("q") == "x y+");
  BOOST_TEST(*request.query("list[]") == "1|2");
  BOOST_TEST(request.query("empty")->empty());
  BOOST_TEST(!request.query("none"));
  BOOST_TEST(http::Request("GET", "http://[::1]:80/whole?q=1").path() == "/whole");
  BOOST_TEST(http::Request("OPTIONS", "*").path() == "*");
}

BOOST_AUTO_TEST_CASE(a_link_is_resolved_with_its_escapes_kept) {
  const auto from_page = [](const char* link) { return http::resolve_url("http://localhost/a/b/c?q", link); };
  BOOST_TEST(from_page("../d#part") == "http://localhost/a/d");
  BOOST_TEST(from_page("../../../../d") == "http://localhost/d");
  BOOST_TEST(from_page("/..?r") == "http://localhost/?r");
  BOOST_TEST(from_page("?r") == "http://localhost/a/b/c?r");
  BOOST_TEST(from_page("") == "http://localhost/a/b/c?q");
  BOOST_TEST(from_page("//[::1]:8") == "http://[::1]:8/");
  BOOST_TEST(from_page("/x%2Fy%2B%25/é z?k=%3D") == "http://localhost/x%2Fy%2B%25/%C3%A9%20z?k=%3D");
  BOOST_TEST(from_page(" d e ") == "http://localhost/a/b/d%20e");
  BOOST_TEST(from_page("12:30.html") == "http://localhost/a/b/12:30.html");
  BOOST_TEST(http::resolve_url(" http://localhost ", " ") == "http://localhost/");
  BOOST_TEST(http::resolve_url("HTTP://localhost", "d") == "http://localhost/d");
  BOOST_CHECK_THROW(from_page("/x\r\ny"), std::invalid_argument);
  BOOST_CHECK_THROW(http::resolve_url("/no/scheme", "d"), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_request_parses_the_same_however_it_is_cut_up) {
  const std::string chunked = test::request("PUT /p", "Transfer-Encoding: chunked\r\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {test::request("PUT /p", "Content-Length: 3\r\n") + "abc", "abc"},
      {chunked + "1\r\na\r\n3;x=y\r\n0\r\n\r\n0\r\nTrailer: t\r\n\r\n", "a0\r\n"},
      {"\r\n" + test::request("PUT /p", "Content-Length: 1\r\n") + "a", "a"},
      {chunked + "0\r\n\r\n", ""}};
  for (const auto& [bytes, body] : cases) {
    for (std::size_t step = 1; step <= bytes.size(); ++step) {
      rondo::detail::MessageReader<true> reader;
      http::Request request;
      reader.start({1000, 1000});
      for (std::size_t at = 0; at < bytes.size(); at += step) {
        reader.commit(boost::asio::buffer_copy(reader.space(), boost::asio::buffer(bytes.substr(at, step))));
        BOOST_REQUIRE(!reader.parse(request));
      }
      BOOST_REQUIRE(reader.parser().is_done());
      BOOST_TEST(request.method + request.url + request.body == "PUT/p" + body);
      BOOST_TEST(request.headers.entries().size() == 2U);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
