#include <sys/prctl.h>

#include <rondo/net.hpp>
#include <rondo/process.hpp>

#include "expect.hpp"
#include "folder.hpp"
#include "forked.hpp"

using test::expect, test::fails_with, test::gives;
namespace process = rondo::process;

namespace {

process::Command shell(const std::string& script) { return process::Command("sh", "-c", script); }

Task<std::string> output_of(process::Command command) {
  const process::Result result = co_await process::run(command);
  co_return result.out;
}

/// An orphan that has died may be left a zombie.
bool is_running(const std::string& pid) {
  std::string field;
  std::ifstream("/proc/" + pid + "/stat") >> field >> field >> field;
  return !field.empty() && field != "Z";
}

bool has_children() { return waitpid(-1, nullptr, WNOHANG) != -1; }

/// A shell that ignores SIGTERM, as does the grandchild whose number it writes to `file`.
process::Command stubborn(const std::filesystem::path& file) {
  return shell("trap '' TERM; sleep 60 & echo $! > \"$0\"; wait").arg(file).grace(50ms);
}

Task<std::string> first_line_of(const test::Folder& folder) {
  while (!folder.contents().ends_with('\n')) co_await rondo::delay(1ms);
  co_return folder.contents().substr(0, folder.contents().size() - 1);
}

void expect_gone(const std::string& pid) {
  for (int waited = 0; is_running(pid) && waited < 5000; ++waited) std::this_thread::sleep_for(1ms);
  BOOST_TEST(!is_running(pid));
  BOOST_TEST(!has_children());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(children, test::Folder)

BOOST_AUTO_TEST_CASE(run_gives_the_code_and_both_outputs_and_no_shell_sees_an_argument) {
  rondo::run([&]() -> Task<> {
    const auto result = co_await process::run(shell("cat; echo problem > /dev/stderr; exit 3").input("in"));
    expect(std::to_string(result.code) + result.out + result.err, "3inproblem\n");
    co_await gives(output_of(process::Command("printf", "[%s]", "$HOME; *", "")), "[$HOME; *][]");
    co_await gives(output_of(process::Command("cat")), "");
    const std::vector<std::string> words = {"echo", "a"};
    auto listed = process::Command(words).args({"b", "c"}).input(std::string_view("unread"));
    co_await gives(output_of(listed), "a b c\n");
    const auto killed = co_await process::run(shell("kill -PIPE $$"));
    expect(killed.code, 128 + SIGPIPE);
    expect(killed.signal, SIGPIPE);
  });
  BOOST_TEST(!has_children());
}

BOOST_AUTO_TEST_CASE(a_child_has_its_own_directory_environment_and_path) {
  std::ofstream(file) << "#!/bin/sh\necho \"$PWD $A ${HOME-none}\"\n";
  std::filesystem::permissions(file, std::filesystem::perms::owner_all);
  rondo::run([&]() -> Task<> {
    const std::string expected = std::filesystem::canonical(folder).string() + " a=b none\n";
    co_await gives(output_of(process::Command("./file").cwd(folder).env("A", "a=b").env("HOME", std::nullopt)),
                   expected);
    co_await gives(
        output_of(process::Command("file").clear_env().env("PATH", "/none:" + folder.string()).cwd("/")),
        "/  none\n");
  });
}

BOOST_AUTO_TEST_CASE(a_command_that_cannot_start_is_named) {
  std::ofstream(file) << "not a program";
  rondo::run([&]() -> Task<> {
    co_await fails_with(process::run(process::Command("no-such-program")), "\"no-such-program\": No such file");
    co_await fails_with(process::run(process::Command(file)), file.string() + "\": Permission denied");
    co_await fails_with(process::run(process::Command("true").cwd(folder / "missing")),
                        "missing: No such file");
    co_await fails_with(process::run(process::Command("echo", std::string("a\0b", 3))), "holds a NUL");
    co_await fails_with(process::run(process::Command("true").env("A=B", "")), "cannot name a variable");
    test::expect_in(test::error_from([] { return process::Child().kill(); }), "empty Child");
  });
  BOOST_TEST(!has_children());
}

BOOST_AUTO_TEST_CASE(a_child_that_fills_both_outputs_or_reads_no_input_hangs_nobody) {
  test::Log reports;
  rondo::run([&]() -> Task<> {
    test::collect_reports(reports);
    const auto noisy =
        shell("head -c 1000000 /dev/zero >&2; head -c 2000000 /dev/zero").input(std::string(3'000'000, 'x'));
    const auto result = co_await process::run(noisy);
    expect(result.out.size() - result.err.size(), 1'000'000U);
    const process::Child child = process::spawn(noisy);
    expect(co_await child.exited(), 0);
    const std::string out = co_await child.out().read_all();
    expect(out.size(), 2'000'000U);
    co_await fails_with(process::run(process::Command("yes").max_output(100'000)),
                        "the output of yes sent more than 100000 bytes");
  });
  expect(reports.text, "");
  BOOST_TEST(!has_children());
}

BOOST_AUTO_TEST_CASE(a_child_inherits_no_descriptor_but_its_three) {
  const int inheritable = open("/dev/null", O_RDONLY);
  rondo::run([]() -> Task<> {
    const auto listener = rondo::net::listen(0);
    co_await gives(output_of(process::Command("ls", "/proc/self/fd")), "0\n1\n2\n3\n");  // 3 is the directory
  });
  close(inheritable);
}

BOOST_AUTO_TEST_CASE(a_spawned_child_talks_through_its_streams_and_can_be_killed) {
  rondo::run([]() -> Task<> {
    const process::Child child = process::spawn(process::Command("cat"));
    child.in().write("ping\n");
    co_await gives(child.out().read_line(), "ping");
    co_await fails_with(rondo::with_timeout(child.exited(), 2ms), "TimeoutError");
    BOOST_TEST(child.kill());
    expect(co_await child.exited(), 128 + SIGTERM);
    expect(child.end_signal(), SIGTERM);
    BOOST_TEST(!child.kill());
    co_await fails_with(child.in().write("more"), "cannot write to the input of cat: Broken pipe");
  });
}

BOOST_AUTO_TEST_CASE(however_a_child_is_given_up_its_whole_group_is_stopped_and_it_is_reaped) {
  for (const std::string_view way : {"abort", "let go", "drop", "teardown"}) {
    BOOST_TEST_CONTEXT(way) {
      std::filesystem::remove(file);
      std::string grandchild;
      process::Child kept;
      rondo::run([&] {
        rondo::spawn([&]() -> Task<> {
          Task<process::Result> running;
          if (way == "abort" || way == "let go") running = process::run(stubborn(file));
          if (!running.valid()) kept = process::spawn(stubborn(file));
          grandchild = co_await first_line_of(*this);
          if (running.valid()) running.abort();
          if (way == "drop") kept = {};
          if (way != "abort") co_return;
          co_await fails_with(std::move(running), "AbortError");
          BOOST_TEST(!has_children());
        });
        if (way == "teardown")
          first_line_of(*this).then([] { rondo::delay(5ms).then([] { rondo::EventLoop::current().stop(); }); });
      });
      expect_gone(grandchild);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_child_gets_sigterm_first_and_what_outlives_it_is_stopped_too) {
  std::string grandchild;
  rondo::run([&]() -> Task<> {
    const process::Child child =
        process::spawn(shell("trap 'exit 7' TERM; echo ready; while :; do sleep 0.01; done"));
    co_await child.out().read_line();
    co_await child.stop();
    expect(co_await child.exited(), 7);
    auto running = process::run(shell("sleep 60 & echo $! > \"$0\"").arg(file).grace(200ms));
    grandchild = co_await first_line_of(*this);
    co_await fails_with(rondo::with_timeout(std::move(running), 20ms), "TimeoutError");
  });
  expect_gone(grandchild);
}

BOOST_AUTO_TEST_CASE(a_child_that_is_dropped_can_still_print_as_it_cleans_up) {
  rondo::run([&]() -> Task<> {
    const auto polite = shell(R"(trap 'head -c 200000 /dev/zero && echo done > "$0"; exit' TERM
                                 echo ready; while :; do sleep 0.01; done)");
    const process::Child child = process::spawn(process::Command(polite).arg(file).grace(20s));
    co_await child.out().read_line();
  });
  expect(contents(), "done\n");
}

BOOST_AUTO_TEST_CASE(an_aborted_coroutine_starts_no_child) {
  rondo::run([&]() -> Task<> {
    auto task = rondo::spawn([&]() -> Task<> {
      co_await rondo::next_microtask();
      co_await output_of(process::Command("no-such-program"));
    });
    task.abort();
    co_await fails_with(std::move(task), "AbortError");
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(forking, test::Folder)

BOOST_AUTO_TEST_CASE(what_a_child_left_in_the_background_goes_with_its_handle_and_zombies_are_not_waited_for) {
  const auto program = [&] {
    prctl(PR_SET_CHILD_SUBREAPER, 1);  // as the first process of a container is
    std::string grandchild;
    rondo::run([&]() -> Task<> {
      const process::Child child = process::spawn(shell("sleep 600 & echo $!").grace(10min));
      grandchild = (co_await child.out().read_line()).value();
      co_await child.exited();
    });
    return is_running(grandchild) ? 1 : 0;
  };
  expect(test::in_own_process(program), "exit 0");
}

BOOST_AUTO_TEST_CASE(the_standard_streams_share_a_buffer_block_nothing_and_keep_their_mode) {
  const auto program = [] {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0 || dup2(ends[0], STDIN_FILENO) < 0 || dup2(ends[1], STDOUT_FILENO) < 0) return 1;
    return rondo::run([]() -> Task<int> {
      const auto timed = co_await rondo::with_timeout(process::standard_input().read(), 2ms).settled();
      process::standard_output().write("one\ntwo\n");
      co_await process::standard_output().end();
      auto flooding = process::standard_output().write(std::string(1'000'000, 'x'));
      const auto first = co_await process::standard_input().read_line();
      const auto second = co_await process::standard_input().read_line();
      const bool blocks = ((fcntl(STDIN_FILENO, F_GETFL) | fcntl(STDOUT_FILENO, F_GETFL)) & O_NONBLOCK) == 0;
      co_await process::standard_input().read_exactly(1'000'000);
      co_await flooding;
      co_return timed.rejected() && first == "one" && second == "two" && blocks ? 0 : 2;
    });
  };
  expect(test::in_own_process(program), "exit 0");
}

BOOST_AUTO_TEST_CASE(output_that_nobody_awaits_is_all_written_though_the_loop_stops) {
  const auto program = [&] {
    dup2(open(file.c_str(), O_WRONLY | O_CREAT, S_IRWXU), STDOUT_FILENO);
    rondo::run([] {
      for (int i = 0; i < 3000; ++i) process::standard_output().write("x");
      rondo::EventLoop::current().stop();
    });
    return 0;
  };
  expect(test::in_own_process(program), "exit 0");
  expect(contents().size(), 3000U);
}

BOOST_AUTO_TEST_CASE(input_that_one_loop_has_read_ahead_goes_to_the_next) {
  std::ofstream(file) << "one\ntwo\n";
  const auto program = [&] {
    dup2(open(file.c_str(), O_RDONLY), STDIN_FILENO);
    const auto next_line = [] { return rondo::run([] { return process::standard_input().read_line(); }); };
    return next_line() == "one" && next_line() == "two" && !next_line() ? 0 : 1;
  };
  expect(test::in_own_process(program), "exit 0");
}

BOOST_AUTO_TEST_CASE(a_terminal_that_nobody_reads_does_not_block_the_loop_and_a_closed_output_is_refused) {
  const auto program = [] {
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (unlockpt(master) != 0 || dup2(open(ptsname(master), O_RDWR | O_NOCTTY), STDOUT_FILENO) < 0) return 1;
    const auto flood = [] {
      return rondo::with_timeout(process::standard_output().write(std::string(1'000'000, '\n')), 20ms)
          .settled();
    };
    if (!rondo::run(flood).error_as<rondo::TimeoutError>()) return 2;
    close(STDOUT_FILENO);
    return rondo::run([] {
      const auto listener = rondo::net::listen(0);  // which takes its number
      return test::error_from(process::standard_output).contains("Bad file descriptor") ? 0 : 3;
    });
  };
  expect(test::in_own_process(program), "exit 0");
}

BOOST_AUTO_TEST_SUITE_END()
