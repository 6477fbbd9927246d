#include <sys/resource.h>

#include <fstream>
#include <rondo/fs.hpp>
#include <rondo/signals.hpp>

#include "expect.hpp"

using test::fails_with, test::gives;
namespace fs = rondo::fs;
namespace stdfs = std::filesystem;

struct Folder {
  Folder() {
    std::string name = stdfs::temp_directory_path() / "rondo-XXXXXX";
    BOOST_REQUIRE(mkdtemp(name.data()));
    folder = name;
    file = folder / "file";
  }
  ~Folder() { stdfs::remove_all(folder); }

  std::string contents() const { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }
  std::ptrdiff_t entries() const { return std::distance(stdfs::directory_iterator(folder), {}); }

  stdfs::path folder;
  stdfs::path file;
};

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

bool has_default_action(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_DFL;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(files, Folder)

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

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(signals)

BOOST_AUTO_TEST_CASE(every_pending_wait_gets_the_signal_and_then_it_has_its_default_action) {
  for (const int number : {SIGINT, SIGTERM}) {
    rondo::run([&]() -> Task<> {
      auto either = rondo::wait_for_signal();
      auto named = rondo::wait_for_signal(SIGUSR1, number);
      std::raise(number);
      const int first = co_await either;
      const int second = co_await named;
      BOOST_TEST((first == number && second == number));
      BOOST_TEST(has_default_action(number));
    });
  }
}

BOOST_AUTO_TEST_CASE(an_abort_or_teardown_lets_go_of_the_signal) {
  rondo::run(test::simulated, []() -> Task<> {
    co_await fails_with(rondo::with_timeout(rondo::wait_for_signal(SIGUSR1), 1s), "TimeoutError");
    BOOST_TEST(has_default_action(SIGUSR1));
    rondo::wait_for_signal(SIGUSR1);
    BOOST_TEST(!has_default_action(SIGUSR1));
    rondo::EventLoop::current().stop();
  });
  BOOST_TEST(has_default_action(SIGUSR1));
}

BOOST_AUTO_TEST_CASE(a_signal_that_cannot_be_caught_is_refused) {
  rondo::run([]() -> Task<> {
    co_await fails_with(rondo::wait_for_signal(SIGKILL), "cannot wait for signal 9");
    co_await fails_with(rondo::wait_for_signal(-1), "cannot wait for signal -1");
  });
}

BOOST_AUTO_TEST_SUITE_END()
