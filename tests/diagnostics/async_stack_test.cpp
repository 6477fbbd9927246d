#include "helpers.hpp"
#include "places.hpp"

namespace {

using rondo::Profile;
using test::at, test::contains, test::places;

Task<> inner() { co_await at("inner", test::fail_after(1ms, "boom")); }
Task<> outer() { co_await at("outer", inner()); }

const std::string boom = "std::runtime_error: boom";
std::string through(const std::string& place) { return "\n    through co_await at <" + place + '>'; }

/// What the hook is told of the rejection that `script` leaves unhandled.
template <class Script>
std::string report_of(Script script, Profile profile = Profile::node) {
  std::string text;
  rondo::run({.profile = profile, .clock = rondo::ClockMode::simulated}, [&] {
    rondo::on_unhandled_rejection([&](const rondo::ErrorReport& report) { text += report.describe(); });
    rondo::spawn(script);
  });
  return places.in(text);
}

Task<> sleeper() { co_await at("sleeper", rondo::delay(1h)); }
Task<> other_sleeper() { co_await at("other", rondo::delay(1h)); }
Task<> parent() { co_await at("parent", sleeper()); }

/// The dump once `script` has come to rest.
template <class Script>
std::string dump_of(Script script, Profile profile = Profile::node) {
  rondo::EventLoop loop({.profile = profile, .clock = rondo::ClockMode::simulated});
  loop.run([&] {
    rondo::spawn(script);
    rondo::set_timeout([&] { loop.stop(); }, 1s);
  });
  return places.in(loop.dump_tasks());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(async_stacks)

BOOST_AUTO_TEST_CASE(an_unhandled_error_gives_its_type_its_message_and_each_await_in_every_profile) {
  for (const Profile profile : {Profile::node, Profile::node10, Profile::browser}) {
    BOOST_TEST(report_of(outer, profile) == boom + through("inner") + through("outer"));
  }
}

BOOST_AUTO_TEST_CASE(the_trail_survives_chains_combinators_timeouts_and_groups) {
  const std::string trail = boom + through("inner");
  BOOST_TEST(report_of([] { return inner().then([] {}).finally([] {}).share(); }) == trail);
  BOOST_TEST(report_of([] { return rondo::all(inner(), sleeper()); }) == trail);
  BOOST_TEST(report_of([] { return rondo::race(inner(), sleeper()); }) == trail);
  BOOST_TEST(report_of([] { return rondo::with_timeout(inner(), 1h); }) == trail);
  BOOST_TEST(report_of([] { return rondo::retry(inner); }).starts_with(trail));
  BOOST_TEST(report_of([] { return rondo::with_group([](rondo::TaskGroup& group) { group.spawn(inner); }); }) ==
             trail);
}

BOOST_AUTO_TEST_CASE(the_trail_survives_propagate_a_rethrow_and_a_generator) {
  const auto propagates = []() -> Task<> { co_await rondo::propagate(at("propagate", inner())); };
  BOOST_TEST(report_of(propagates) == boom + through("inner") + through("propagate"));

  const auto rethrows = []() -> Task<> {
    try {
      co_await at("try", inner());
    } catch (const std::runtime_error&) {
      throw;
    }
  };
  BOOST_TEST(report_of(rethrows) == boom + through("inner") + through("try"));

  const auto generates = []() -> Task<> {
    auto numbers = []() -> rondo::AsyncGenerator<int> { co_await at("generator", inner()); }();
    co_await at("next", numbers.next());
  };
  BOOST_TEST(report_of(generates) == boom + through("inner") + through("generator") + through("next"));
}

BOOST_AUTO_TEST_CASE(a_new_error_does_not_inherit_the_trail_of_one_that_was_caught) {
  const auto replaces = []() -> Task<> {
    try {
      co_await inner();
    } catch (const std::runtime_error&) {
      throw std::range_error("new");
    }
  };
  const std::string report = report_of(replaces);
  BOOST_TEST(report.starts_with("std::range_error: new\n    from " __FILE__));
  BOOST_TEST(!test::contains(report, "co_await"));
}

BOOST_AUTO_TEST_CASE(each_awaiter_of_a_shared_promise_has_a_trail_of_its_own) {
  const auto script = []() -> Task<> {
    const Promise<> shared = inner().share();
    [](Promise<> promise) -> Task<> { co_await at("first", promise); }(shared);
    co_await at("second", shared);
  };
  BOOST_TEST(report_of(script) ==
             boom + through("inner") + through("first") + boom + through("inner") + through("second"));
}

BOOST_AUTO_TEST_CASE(an_error_that_the_script_throws_out_of_run_prints_its_awaits) {
  for (const Profile profile : {Profile::node, Profile::browser}) {
    std::string thrown;
    const std::string printed =
        test::stderr_of([&] { thrown = test::error_from([&] { rondo::run({.profile = profile}, outer); }); });
    BOOST_TEST(thrown == boom);
    BOOST_TEST(places.in(printed) ==
               "rondo: the script failed: " + boom + through("inner") + through("outer") + '\n');
  }
}

BOOST_AUTO_TEST_CASE(a_dropped_task_that_ends_the_run_prints_its_awaits) {
  const std::string printed =
      test::stderr_of([] { BOOST_TEST(test::error_from([] { rondo::run([] { outer(); }); }) == boom); });
  BOOST_TEST(places.in(printed) ==
             "rondo: unhandled error: " + boom + through("inner") + through("outer") + '\n');
}

BOOST_AUTO_TEST_CASE(a_very_long_trail_keeps_its_innermost_awaits_and_says_that_it_is_cut) {
  static Task<> (*const descend)(int) = [](int depth) -> Task<> {
    Task<> next = depth == 0 ? inner() : descend(depth - 1);
    co_await at("descend", std::move(next));
  };
  const std::string report = report_of([] { return descend(200); });
  BOOST_TEST(report.starts_with(boom + through("inner") + through("descend")));
  BOOST_TEST(report.ends_with(through("descend") + "\n    and any further out, which are not recorded"));
  BOOST_TEST(std::ranges::count(report, '\n') == 65);
}

BOOST_AUTO_TEST_CASE(any_error_can_be_described) {
  const auto text_of = [](auto error) { return test::describe(std::make_exception_ptr(error)); };
  BOOST_TEST(text_of(7) == "int");
  BOOST_TEST(text_of("text") == "const char*: text");
  BOOST_TEST(text_of(static_cast<const char*>(nullptr)) == "const char*: ");
  BOOST_TEST(text_of(std::string("text")) == "std::string: text");
  BOOST_TEST(text_of(rondo::AbortError()) == "rondo::AbortError");
  BOOST_TEST(rondo::ErrorReport().describe() == "no error");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(task_dump)

BOOST_AUTO_TEST_CASE(a_loop_without_coroutines_has_an_empty_dump) {
  BOOST_TEST(rondo::EventLoop().dump_tasks().empty());
}

BOOST_AUTO_TEST_CASE(a_task_is_listed_under_the_one_that_awaits_it_in_every_profile) {
  for (const Profile profile : {Profile::node, Profile::node10, Profile::browser}) {
    BOOST_TEST(dump_of(parent, profile) == "task waits at <parent>\n  task waits at <sleeper>\n");
  }
}

BOOST_AUTO_TEST_CASE(siblings_are_listed_oldest_first_through_combinators_and_groups) {
  const std::string children =
      "  task waits at <parent>\n    task waits at <sleeper>\n  task waits at <other>\n";
  const auto joins = []() -> Task<> {
    Task<> first = parent();
    co_await at("all", rondo::all(rondo::with_timeout(std::move(first), 2h), other_sleeper().then([] {})));
  };
  BOOST_TEST(dump_of(joins) == "task waits at <all>\n" + children);

  const auto groups = []() -> Task<> {
    const auto body = [](rondo::TaskGroup& group) {
      group.spawn(parent);
      group.spawn(other_sleeper);
    };
    co_await at("group", rondo::with_group(body));
  };
  BOOST_TEST(dump_of(groups) == "task waits at <group>\n" + children);
}

BOOST_AUTO_TEST_CASE(tasks_that_nobody_awaits_are_listed_oldest_first) {
  const auto script = [] {
    other_sleeper().then([] {});
    return sleeper();
  };
  BOOST_TEST(dump_of(script) == "task waits at <other>\ntask waits at <sleeper>\n");
}

BOOST_AUTO_TEST_CASE(an_aborted_task_that_is_cleaning_up_is_marked) {
  const auto script = [] {
    auto task = []() -> Task<> { co_await at("shield", rondo::shield(sleeper())); }();
    task.abort();
    return task;
  };
  BOOST_TEST(dump_of(script) == "task (aborted) waits at <shield>\n  task waits at <sleeper>\n");
}

BOOST_AUTO_TEST_CASE(coroutines_that_wait_for_each_other_are_each_listed_once) {
  Promise<> first;
  Promise<> second;
  const auto waits_for = [](const char* name, const Promise<>* other) -> Promise<> {
    co_await rondo::next_microtask();
    co_await at(name, *other);
  };
  const std::string dump = dump_of([&] {
    first = waits_for("ring", &second);
    return second = waits_for("ring", &first);
  });
  BOOST_TEST(dump == "promise coroutine waits at <ring>\n  promise coroutine waits at <ring>\n");
}

BOOST_AUTO_TEST_CASE(a_script_that_can_never_finish_says_where_it_waits) {
  const std::string error = test::error_from([] {
    rondo::run([]() -> Task<> {
      const auto stuck = []() -> Task<> {
        const Promise<> never([](auto) {});
        co_await at("stuck", never);
      };
      co_await at("script", stuck());
    });
  });
  BOOST_TEST(contains(places.in(error), "can never finish"));
  BOOST_TEST(contains(places.in(error), "\ntask waits at <script>\n  task waits at <stuck>"));
}

BOOST_AUTO_TEST_CASE(a_script_that_returns_a_dead_promise_says_so) {
  BOOST_TEST(contains(test::error_from([] { rondo::run([] { return Promise<>([](auto) {}); }); }),
                      "no coroutine is suspended, but the promise that the script returned is pending"));
}

BOOST_AUTO_TEST_CASE(a_deep_chain_is_dumped_without_recursion_and_cut_short_in_an_error) {
  constexpr int depth = 20'000;
  rondo::EventLoop loop;
  const std::string error = test::error_from([&] {
    loop.run([] {
      Task<> task = []() -> Task<> { co_await Promise<>([](auto) {}); }();
      for (int i = 1; i < depth; ++i) task = [](Task<> child) -> Task<> { co_await child; }(std::move(task));
      return task;
    });
  });
  BOOST_TEST(error.ends_with("... and 19950 more\n"));
  BOOST_TEST(std::ranges::count(loop.dump_tasks(), '\n') == depth);
}

BOOST_AUTO_TEST_SUITE_END()
