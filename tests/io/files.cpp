#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include <csignal>
#include <rondo/fs.hpp>

#include "expect.hpp"
#include "folder.hpp"

using test::fails_with, test::gives;
namespace fs = rondo::fs;
namespace stdfs = std::filesystem;

namespace {

/// While it lives, a write past `size` is cut short and then fails, as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(rlim_t size) : old_action_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit wanted{size, old_.rlim_max};
    BOOST_REQUIRE(setrlimit(RLIMIT_FSIZE, &wanted) == 0);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &old_);
    std::signal(SIGXFSZ, old_action_);
  }

 private:
  void (*old_action_)(int);
  rlimit old_{};
};

/// Yields `bytes` and then waits for `rest`.
rondo::AsyncGenerator<std::string> chunk_then(std::string bytes, Task<> rest) {
  co_yield std::move(bytes);
  co_await rest;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(files, test::Folder)

BOOST_AUTO_TEST_CASE(what_is_written_and_appended_is_read_back) {
  rondo::run([&]() -> Task<> {
    const std::string large = std::string(3'000'000, 'x') + '\0' + "\r\n";
    co_await fs::append_file(file, "created");
    co_await gives(fs::read_file(file), "created");
    co_await fs::write_file(file, large);
    co_await fs::append_file(file, "end");
    const std::string read = co_await fs::read_file(file);
    BOOST_TEST((read == large + "end" && contents() == read));
    co_await fs::write_file(file, "");
    co_await gives(fs::read_file(file, 0), "");
  });
  BOOST_TEST(entries() == 1);
}

BOOST_AUTO_TEST_CASE(changes_that_nobody_awaits_happen_in_the_order_of_the_calls) {
  std::string expected = "new";
  rondo::run([&] {
    fs::write_file(file, std::string(3'000'000, 'x'));
    fs::write_file(folder / "." / "file", "new");
    for (int i = 0; i < 200; ++i) {
      fs::append_file(file, std::to_string(i));
      expected += std::to_string(i);
    }
  });
  BOOST_TEST((contents() == expected));
}

BOOST_AUTO_TEST_CASE(a_full_disk_leaves_the_old_file_whole) {
  constexpr std::size_t room = 4'000'000;
  std::ofstream(file) << "old";
  rondo::run([&]() -> Task<> {
    const FullDisk full(room);
    const std::string too_much(room + 1, 'x');
    co_await fails_with(fs::write_file(file, too_much), file.string());
    co_await fails_with(fs::append_file(file, too_much), file.string());
    co_await fails_with(fs::write_stream(file, chunk_then(too_much, Task<>::resolve())), file.string());
  });
  BOOST_TEST((contents() == "old"));
  BOOST_TEST(entries() == 1);
}

BOOST_AUTO_TEST_CASE(an_abort_a_failing_source_or_teardown_leaves_the_old_file_whole) {
  std::ofstream(file) << "old";
  rondo::run(test::simulated, [&]() -> Task<> {
    fs::write_file(file, "new").abort();
    fs::append_file(file, "new").abort();
    co_await fails_with(fs::write_stream(file, chunk_then("new", test::fail_after(1s, "no more"))), "no more");
    co_await fails_with(rondo::with_timeout(fs::write_stream(file, chunk_then("new", rondo::delay(1h))), 1s),
                        "TimeoutError");
    fs::write_stream(file, chunk_then("new", rondo::delay(1h)));
    co_await rondo::delay(1s);
    BOOST_TEST(entries() == 2);
    rondo::EventLoop::current().stop();
  });
  BOOST_TEST(contents() == "old");
  BOOST_TEST(entries() == 1);
}

BOOST_AUTO_TEST_CASE(a_replaced_file_keeps_its_permissions_and_a_link_stays_a_link) {
  constexpr auto mode = stdfs::perms::owner_all | stdfs::perms::group_read;
  stdfs::create_symlink("file", folder / "link");
  rondo::run([&]() -> Task<> {
    co_await fs::write_file(folder / "link", "first");
    stdfs::permissions(file, mode);
    co_await fs::write_file(folder / "link", "second");
  });
  BOOST_TEST(contents() == "second");
  BOOST_TEST(stdfs::is_symlink(folder / "link"));
  BOOST_TEST((stdfs::status(file).permissions() == mode));
}

BOOST_AUTO_TEST_CASE(a_stream_copies_a_file_in_bounded_chunks) {
  std::ofstream(folder / "source") << "abcdefg";
  rondo::run([&]() -> Task<> {
    auto chunks = fs::read_stream(folder / "source", 3);
    co_await gives(chunks.next(), "abc");
    co_await fs::write_stream(file, std::move(chunks));
    BOOST_CHECK_THROW(fs::read_stream(file, 0), rondo::UsageError);
  });
  BOOST_TEST(contents() == "defg");
}

BOOST_AUTO_TEST_CASE(an_error_names_the_path_and_the_cause) {
  std::ofstream(file) << "12345";
  stdfs::create_symlink("circle", folder / "circle");
  BOOST_REQUIRE(mkfifo((folder / "pipe").c_str(), S_IRWXU) == 0);
  rondo::run([&]() -> Task<> {
    const stdfs::path missing = folder / "missing" / "file";
    const auto outcome = co_await fs::write_file(missing, "x").settled();
    const auto* error = outcome.error_as<stdfs::filesystem_error>();
    BOOST_TEST((error && error->path1() == missing && error->code() == std::errc::no_such_file_or_directory));
    co_await fails_with(fs::read_file(missing), missing.string());
    co_await fails_with(fs::append_file(missing, "x"), missing.string());
    auto chunks = fs::read_stream(missing);
    co_await fails_with(chunks.next(), missing.string());
    co_await fails_with(fs::read_file(folder), "Is a directory");
    co_await fails_with(fs::write_file(folder, "x"), "Is a directory");
    co_await fails_with(fs::write_file(folder / "circle", "x"), "symbolic links");
    co_await fails_with(fs::read_file(folder / "pipe"), "cannot read a pipe");
    co_await fails_with(fs::write_file(folder / "pipe", "x"), "not a regular file");
    co_await fails_with(fs::read_file(file.string() + '\0' + ".png"), "holds a NUL");
    co_await fails_with(fs::write_file(file.string() + '\0' + ".png", "x"), "holds a NUL");
    co_await fails_with(fs::read_file(file, 4), "cannot read more than 4 bytes");
    co_await fails_with(fs::read_file("/dev/zero", 100'000), "cannot read more than 100000 bytes");
    co_await gives(fs::read_file(file, 5), "12345");
  });
  BOOST_TEST(entries() == 3);
}

BOOST_AUTO_TEST_CASE(a_stream_replaces_a_file_only_if_it_is_finished) {
  for (const std::string_view way : {"end", "close", "drop", "abort", "throw", "unused", "lose a race"}) {
    std::ofstream(file) << "old";
    const auto change = [&]() -> Task<> {
      auto opening = fs::open_write(file);
      if (way == "lose a race") {
        co_await rondo::delay(1s);
        co_await rondo::race(Task<>::resolve(), opening);
        co_return;
      }
      const rondo::Stream stream = co_await opening;
      if (way != "unused") co_await stream.write("new");
      BOOST_TEST(contents() == "old");
      if (way == "end") co_await stream.end();
      if (way == "close") stream.close();
      if (way == "abort") stream.abort();
      if (way == "throw") throw std::runtime_error("halfway");
    };
    rondo::run(test::simulated, [&]() -> Task<> {
      co_await change().settled();
      BOOST_TEST_INFO(way);
      co_await gives(fs::read_file(file), way == "end" || way == "close" || way == "drop" ? "new" : "old");
    });
    BOOST_TEST(entries() == 1);
  }
}

BOOST_AUTO_TEST_CASE(what_a_stream_has_queued_comes_before_later_changes) {
  rondo::run([&]() -> Task<> {
    for (const bool appends : {false, true}) {
      stdfs::remove(file);
      const rondo::Stream stream = co_await fs::open_write(file, {.append = appends});
      for (const char* digit : {"1", "2", "3"}) stream.write(digit);
      stream.end();
      fs::append_file(file, "4");
      co_await gives(fs::read_file(file), "1234");
    }
  });
}

BOOST_AUTO_TEST_CASE(a_save_that_is_aborted_leaves_the_old_file_and_an_empty_one_empties_it) {
  std::ofstream(file) << "old";
  rondo::run(test::simulated, [&]() -> Task<> {
    for (const bool aborts_writes : {false, true}) {
      const rondo::Stream stream = co_await fs::open_write(file);
      auto writes = rondo::all(stream.write("a"), stream.write("b"));
      auto ending = stream.end();
      if (aborts_writes) writes.abort();
      ending.abort();
      co_await writes.settled();
      co_await fails_with(std::move(ending), "AbortError");
    }
    co_await gives(fs::read_file(file), "old");
    co_await (co_await fs::open_write(file)).write("");
    co_await gives(fs::read_file(file), "");
  });
}

BOOST_AUTO_TEST_CASE(a_stream_that_is_always_busy_lets_others_have_the_file) {
  rondo::run([&]() -> Task<> {
    const rondo::Stream log = co_await fs::open_write(file, {.append = true});
    rondo::TaskScope writers;
    for (int i = 0; i < 2; ++i) {
      writers.spawn([&]() -> Task<> {
        for (;;) co_await log.write("line\n");
      });
    }
    co_await rondo::with_timeout(fs::append_file(file, "other\n"), 20s);
    co_await writers.stop();
  });
  BOOST_TEST(test::contains(contents(), "line\nother\n"));
}

BOOST_AUTO_TEST_CASE(a_stream_goes_by_the_file_as_it_is_and_not_as_it_was_opened) {
  std::ofstream(file) << "old";
  rondo::run([&]() -> Task<> {
    const rondo::Stream replacing = co_await fs::open_write(file);
    stdfs::permissions(file, stdfs::perms::owner_all);
    co_await replacing.end();
    BOOST_TEST((stdfs::status(file).permissions() == stdfs::perms::owner_all));
    const rondo::Stream appending = co_await fs::open_write(file, {.append = true});
    co_await fs::append_file(file, "more");
    const FullDisk full(4'000'000);
    co_await fails_with(appending.write(std::string(4'000'000, 'x')), file.string());
  });
  BOOST_TEST((contents() == "more"));
}

BOOST_AUTO_TEST_CASE(an_aborted_write_to_a_log_is_finished_and_closes_it_for_nobody) {
  std::ofstream(file) << "old ";
  rondo::run([&]() -> Task<> {
    const rondo::Stream log = co_await fs::open_write(file, {.append = true});
    auto begun = log.write("begun ");
    log.write("withdrawn ").abort();
    begun.abort();
    co_await begun;
    log.write("let go ").abort();
    co_await log.write("last");
    BOOST_TEST(contents() == "old begun let go last");
  });
}

BOOST_AUTO_TEST_CASE(a_read_sees_earlier_changes_and_even_from_the_cache_completes_in_the_poll_phase) {
  test::Log log;
  rondo::run([&]() -> Task<> {
    fs::write_file(file, "a");
    fs::append_file(file, "b");
    co_await gives(fs::read_file(file), "ab");
    bool has_fired = false;
    rondo::set_timeout([&] { has_fired = true; }, 2ms);
    while (!has_fired) co_await fs::read_file(file);
    rondo::set_timeout(log.later("timeout"));
    rondo::advance_clock(2ms);
    rondo::set_immediate(log.later("immediate"));
  });
  BOOST_TEST(log.text == "immediate timeout");
}

BOOST_AUTO_TEST_CASE(files_do_not_wait_behind_offloaded_work) {
  rondo::run([&]() -> Task<> {
    rondo::TaskScope busy;
    for (unsigned i = 0; i < 4 + std::thread::hardware_concurrency(); ++i) {
      busy.add(rondo::offload([](const std::stop_token& stop) {
        while (!stop.stop_requested()) std::this_thread::sleep_for(1ms);
      }));
    }
    co_await rondo::with_timeout(fs::write_file(file, "text"), 20s);
    co_await busy.stop();
  });
  BOOST_TEST(contents() == "text");
}

BOOST_AUTO_TEST_CASE(a_replaced_file_keeps_its_access_list_and_gains_none) {
  // user::rw, user:4321:rw, group::---, mask::rw, other::---
  const std::array<std::uint32_t, 11> list = {2, 0x60001, ~0U, 0x60002, 4321, 4, ~0U, 0x60010, ~0U, 0x20, ~0U};
  const char* const name = "system.posix_acl_access";
  const stdfs::path plain = folder / "plain";
  std::ofstream(file) << "old";
  std::ofstream(plain) << "old";
  BOOST_REQUIRE(setxattr(file.c_str(), name, list.data(), sizeof list, 0) == 0);
  rondo::run([&] { return fs::write_file(file, "new"); });
  BOOST_TEST(getxattr(file.c_str(), name, nullptr, 0) == static_cast<ssize_t>(sizeof list));
  BOOST_REQUIRE(setxattr(folder.c_str(), "system.posix_acl_default", list.data(), sizeof list, 0) == 0);
  rondo::run([&] { return fs::write_file(plain, "new"); });
  BOOST_TEST(getxattr(plain.c_str(), name, nullptr, 0) == -1);
}

BOOST_AUTO_TEST_CASE(a_leased_file_is_waited_for) {
  std::ofstream(file) << "leased";
  const auto old_action = std::signal(SIGIO, SIG_IGN);
  const int holder = open(file.c_str(), O_RDWR);
  BOOST_REQUIRE(fcntl(holder, F_SETLEASE, F_WRLCK) == 0);
  rondo::run([&]() -> Task<> {
    co_await fails_with(rondo::with_timeout(fs::read_file(file), 5ms), "TimeoutError");
    std::vector<Task<std::string>> reads(8);
    for (auto& read : reads) read = fs::read_file(file);
    co_await rondo::delay(5ms);
    co_await rondo::with_timeout(fs::append_file(folder / "other", "held up by none"), 20s);
    close(holder);
    for (auto& read : reads) co_await gives(std::move(read), "leased");
  });
  std::signal(SIGIO, old_action);
}

BOOST_AUTO_TEST_CASE(the_name_of_a_descriptor_is_read_and_written_in_place) {
  const auto name_of = [](int descriptor) { return "/dev/fd/" + std::to_string(descriptor); };
  std::ofstream(file) << "earlier ";
  const int appending = open(file.c_str(), O_WRONLY | O_APPEND);
  stdfs::create_symlink(name_of(appending), folder / "link");
  std::array<int, 2> ends{};
  BOOST_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  rondo::run([&]() -> Task<> {
    co_await fs::write_file(name_of(appending), "direct ");
    co_await fs::write_file(folder / "link", "linked");
    auto reading = fs::read_file(name_of(ends[0]));
    co_await fs::append_file(name_of(ends[1]), std::string(1'000'000, 'x'));
    close(ends[1]);
    const std::string bytes = co_await reading;
    BOOST_TEST(bytes.size() == 1'000'000U);
  });
  BOOST_TEST(contents() == "earlier direct linked");
  close(appending);
  close(ends[0]);
}

BOOST_AUTO_TEST_SUITE_END()
