#include <sys/resource.h>

#include <boost/json/src.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <rondo/trace.hpp>

#include "helpers.hpp"
#include "places.hpp"

namespace json = boost::json;
using test::at, test::contains, test::nothing, test::places;

struct TraceFixture {
  const std::string path = std::filesystem::temp_directory_path() / ("rondo-trace-" + std::to_string(getpid()));

  ~TraceFixture() { std::filesystem::remove(path); }

  /// Throws unless the file is strict JSON, in UTF-8.
  json::array events() const {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return json::parse(text.str()).at("traceEvents").as_array();
  }

  /// A track's slices, as "phase(callback()callback())".
  std::string outline(int track = 1) const {
    std::string text;
    double latest = 0;
    for (const json::value& event : events()) {
      if ((event.at("ph") != "B" && event.at("ph") != "E") || event.at("tid") != track) continue;
      text += event.at("ph") == "B" ? std::string(event.at("name").as_string()) + '(' : ")";
      BOOST_TEST(event.at("ts").as_double() >= std::exchange(latest, event.at("ts").as_double()));
    }
    return places.in(text);
  }

  /// The callback that was running at `time`.
  std::string callback_at(double time) const {
    std::string name;
    for (const json::value& event : events()) {
      if ((event.at("ph") != "B" && event.at("ph") != "E") || event.at("ts").as_double() > time) continue;
      name = event.at("ph") == "B" ? event.at("name").as_string() : "";
    }
    return places.in(name);
  }
};

BOOST_FIXTURE_TEST_SUITE(timeline, TraceFixture)

BOOST_AUTO_TEST_CASE(callbacks_lie_under_their_phase_and_each_turn_has_phases_of_its_own) {
  const rondo::Timeline timeline(path);
  rondo::run(test::simulated, [] {
    rondo::queue_microtask(at("m", nothing));
    for (const auto time : {5ms, 5ms, 9ms}) rondo::set_timeout(at("t", nothing), time);
    rondo::set_immediate(at("i", [] { rondo::set_immediate(nothing); }));
    rondo::set_immediate(at("j", nothing));
  });
  BOOST_TEST(outline() ==
             "script phase(script()callback at <m>())"
             "immediates phase(immediate at <i>()immediate at <j>())immediates phase(immediate at <i>())"
             "timers phase(timeout at <t>()timeout at <t>())timers phase(timeout at <t>())");
}

BOOST_AUTO_TEST_CASE(an_arrow_leads_from_the_callback_that_queued_a_job_to_its_run) {
  const rondo::Timeline timeline(path);
  rondo::run(test::simulated, [] {
    rondo::clear_timeout(rondo::set_timeout(nothing));
    []() -> Task<> { co_await at("here", rondo::delay(1h)); }();
  });
  std::string arrows;
  double last_arrival = 0;
  for (const json::value& event : events()) {
    if (event.at("ph") == "s") arrows += callback_at(event.at("ts").as_double()) + " > ";
    if (event.at("ph") == "f") arrows += callback_at(last_arrival = event.at("ts").as_double()) + "; ";
  }
  BOOST_TEST(arrows == "script > delay at <here>; delay at <here> > co_await at <here>; ");
  BOOST_TEST(last_arrival >= 3600e6, "simulated time has a width");
}

BOOST_AUTO_TEST_CASE(the_end_of_a_slice_repeats_its_name_and_category_as_devtools_demand) {
  const rondo::Timeline timeline(path);
  rondo::run([] { rondo::next_tick(nothing); });
  std::vector<json::array> open;
  for (const json::value& event : events()) {
    const json::array title{event.at("name"), event.at("cat")};
    if (event.at("ph") == "B") open.push_back(title);
    if (event.at("ph") != "E") continue;
    BOOST_TEST_REQUIRE((!open.empty() && open.back() == title));
    open.pop_back();
  }
  BOOST_TEST(open.empty());
}

BOOST_AUTO_TEST_CASE(loops_on_many_threads_each_get_a_track) {
  const rondo::Timeline timeline(path);
  {
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads) {
      thread = std::jthread([] {
        rondo::run([] {
          for (int i = 0; i < 20; ++i) rondo::set_immediate(nothing);
        });
      });
    }
  }
  BOOST_TEST(std::ranges::count(outline(1), ')') == 23);
  for (int track = 2; track <= 8; ++track) BOOST_TEST(outline(track) == outline(1));
}

BOOST_AUTO_TEST_CASE(the_name_of_a_track_stays_text) {
  const std::string name = "a \"quote\", a \\, a\nnewline, \x01, \u00e9 and }]}";
  rondo::EventLoop older;
  rondo::Timeline timeline(path);
  timeline.add(older, name + "\xff");
  BOOST_TEST(std::string(events().back().at("args").at("name").as_string()) == name);

  timeline.add(older, "renamed");
  older.run(nothing);
  BOOST_TEST(outline(1) == "script phase(script()");
  BOOST_TEST(outline(2).empty());
}

BOOST_AUTO_TEST_CASE(the_file_is_valid_inside_a_callback_and_after_an_error) {
  const rondo::Timeline timeline(path);
  const auto fails = [this] {
    BOOST_TEST(outline() == "script phase(script())immediates phase(immediate at <fails>(");
    throw std::runtime_error("boom");
  };
  BOOST_CHECK_THROW(rondo::run([&] { rondo::set_immediate(at("fails", fails)); }), std::runtime_error);
  BOOST_TEST(outline() == "script phase(script())immediates phase(immediate at <fails>())");
}

BOOST_AUTO_TEST_CASE(a_timeline_that_ends_before_its_loop_closes_its_slices_and_records_no_more) {
  auto timeline = std::make_unique<rondo::Timeline>(path);
  rondo::run([&] {
    rondo::set_immediate(nothing);
    timeline.reset();
  });
  rondo::run(nothing);
  BOOST_TEST(outline(1) == "script phase(script())");
  BOOST_TEST(outline(2).empty());
}

void run_many_microtasks() {
  int count = 0;
  rondo::run([&] {
    for (int i = 0; i < 1000; ++i) rondo::queue_microtask([&] { ++count; });
  });
  BOOST_TEST(count == 1000);
}

BOOST_AUTO_TEST_CASE(at_the_size_limit_recording_ends_with_a_message_and_the_program_goes_on) {
  const rondo::Timeline timeline(path, {.max_bytes = 4096});
  BOOST_TEST(contains(test::stderr_of(run_many_microtasks), "ends early: it has reached its size limit"));
  BOOST_TEST(std::filesystem::file_size(path) <= 4096U);
  BOOST_TEST(outline().starts_with("script phase(script()callback at "));
}

BOOST_AUTO_TEST_CASE(a_write_that_fails_halfway_leaves_a_valid_file) {
  const rondo::Timeline timeline(path);
  const std::string printed = test::stderr_of([] {
    rlimit original{};
    getrlimit(RLIMIT_FSIZE, &original);
    const rlimit small{4096, original.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const rondo::detail::ScopeExit restore([&] {
      setrlimit(RLIMIT_FSIZE, &original);
      std::signal(SIGXFSZ, handler);
    });
    run_many_microtasks();
  });
  BOOST_TEST(contains(printed, "ends early: File too large"));
  BOOST_TEST(outline().starts_with("script phase(script()callback at "));
}

BOOST_AUTO_TEST_CASE(a_path_that_cannot_be_written_and_a_useless_limit_are_refused) {
  BOOST_TEST(contains(test::error_from([&] { rondo::Timeline(path + "/below"); }),
                      "cannot write a trace to " + path + "/below: No such file"));
  BOOST_TEST(contains(test::error_from([&] { rondo::Timeline(path, {.max_bytes = 0}); }), "at least 1024"));
  BOOST_TEST(!std::filesystem::exists(path));
}

BOOST_AUTO_TEST_SUITE_END()
