// Visits each page of one site once, a few at a time, with a time limit and retries, and prints how each fared.
// usage: crawler URL [PAGES_AT_A_TIME [TIMEOUT_MS]]
#include <cstdio>
#include <map>
#include <print>
#include <rondo/http.hpp>

using rondo::Task;
namespace http = rondo::http;

namespace {

// Enough for a sample: a real crawler would use an HTML parser.
std::vector<std::string_view> links_in(const http::Response& page) {
  constexpr std::string_view opening = "href=\"";
  std::vector<std::string_view> links = page.headers.get_all("location");
  if (!page.ok() || !page.headers.get("content-type").value_or("").starts_with("text/html")) return links;
  for (std::string_view rest = page.body; rest.find(opening) != std::string_view::npos;) {
    rest.remove_prefix(rest.find(opening) + opening.size());
    links.push_back(rest.substr(0, rest.find('"')));
  }
  return links;
}

class Crawler {
 public:
  Crawler(std::string start, std::size_t at_a_time, rondo::Delay timeout)
      : start_(std::move(start)), site_(http::resolve_url(start_, "/")), turns_(at_a_time), timeout_(timeout) {}

  Task<> run() {
    // The group ends when the last page has, however many the pages add to it.
    co_await rondo::with_group([this](rondo::TaskGroup& group) { follow(group, start_, ""); });
    for (const auto& [url, outcome] : outcomes_) std::println("{} {}", url, outcome);
  }

 private:
  static constexpr std::size_t most_pages = 10'000;

  void follow(rondo::TaskGroup& group, std::string_view page, std::string_view link) {
    std::string url;
    try {
      url = http::resolve_url(page, link);
    } catch (const std::invalid_argument&) {
      return;
    }
    if (!url.starts_with(site_) || outcomes_.size() == most_pages) return;
    if (outcomes_.emplace(url, "").second) group.add(visit(group, url));
  }

  Task<> visit(rondo::TaskGroup& group, std::string url) {
    try {
      const http::Response page = co_await rondo::retry([&] { return attempt(url); }, {.attempts = 3});
      outcomes_[url] = std::to_string(page.status);
      for (const std::string_view link : links_in(page)) follow(group, url, link);
    } catch (const std::exception& error) {
      outcomes_[url] = std::string("failed: ") + error.what();
    }
  }

  // The turn is held for one attempt, so a page that waits to be retried keeps no other waiting.
  // A redirect counts as a link, which keeps the crawler on the site.
  Task<http::Response> attempt(std::string url) {
    const auto turn = co_await turns_.acquire();
    http::Response page = co_await http::fetch(url, {.timeout = timeout_, .follow_redirects = false});
    if (page.status >= 500) throw std::runtime_error("status " + std::to_string(page.status));
    co_return page;
  }

  std::string start_;
  std::string site_;
  rondo::Semaphore turns_;
  rondo::Delay timeout_;
  std::map<std::string, std::string> outcomes_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::invalid_argument("usage: crawler URL [PAGES_AT_A_TIME [TIMEOUT_MS]]");
    Crawler crawler(argv[1], argc > 2 ? std::stoul(argv[2]) : 4,
                    std::chrono::milliseconds(argc > 3 ? std::stol(argv[3]) : 10'000));
    rondo::run([&] { return crawler.run(); });
  } catch (const std::exception& error) {
    std::println(stderr, "{}", error.what());
    return 1;
  }
}
