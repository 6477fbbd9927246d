// Under random races, timeouts, aborts and sizes, the bytes that come out are those that went in, or the stream
// fails.

#include "transports.hpp"

using namespace test;

namespace {

using Read = Task<std::optional<std::string>>;

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::size_t size(std::size_t bits) { return 1 + below(std::size_t{1} << below(bits)); }

  /// Nothing, some ticks, a turn or a millisecond.
  Task<> pause() {
    const std::size_t kind = below(16);
    for (std::size_t ticks = below(4); ticks != 0; --ticks) co_await rondo::next_microtask();
    if (kind == 0) co_await rondo::delay(1ms);
    if (kind > 11) co_await Task<>([](auto resolve) { rondo::set_immediate(resolve); });
  }

  std::string lines(std::size_t size) {
    std::string text(size, '\n');
    for (char& byte : text) byte = below(12) == 0 ? '\n' : static_cast<char>('a' + below(26));
    return text;
  }

 private:
  std::mt19937 random_;
};

struct Written {
  std::string bytes;  // of the writes that were fulfilled, and of the first that was torn
  bool is_whole = true;
};

Task<> write_through_wrapper(const Stream& out, std::string bytes) {
  co_await rondo::next_microtask();
  co_await out.write(bytes);
}

Task<> abort_after(rondo::AbortHandle task, Task<> pause) {
  co_await pause;
  task.abort();
}

Task<Written> write_at_random(Stream out, unsigned seed) {
  Dice dice(seed);
  const bool may_tear = dice.below(2) == 0;
  std::vector<std::pair<std::string, Promise<rondo::Settled<void>>>> writes;
  std::vector<Task<>> aborts;
  for (int step = 0; step < 60; ++step) {
    std::string bytes = dice.lines(dice.size(dice.below(8) == 0 ? 18 : 9));
    const bool is_wrapped = dice.below(4) == 0;
    Task<> write = is_wrapped ? write_through_wrapper(out, bytes) : out.write(bytes);
    if (is_wrapped && dice.below(2) == 0) write.abort();
    if (may_tear && dice.below(8) == 0) aborts.push_back(abort_after(rondo::AbortHandle(write), dice.pause()));
    writes.emplace_back(std::move(bytes), write.settled().share());
    if (is_wrapped || dice.below(3) == 0) co_await writes.back().second;
    if (dice.below(3) == 0) co_await dice.pause();
  }
  Written written;
  const auto ending = co_await out.end().settled();
  written.is_whole = ending.fulfilled();
  co_await rondo::all(aborts);
  for (const auto& [bytes, settled] : writes) {
    const auto outcome = co_await settled;
    if (outcome.fulfilled()) written.bytes += bytes;
  }
  co_return written;
}

/// Reads a stream in random ways, and keeps all that it is given.
class RandomReader {
 public:
  std::string received;

  RandomReader(Stream in, unsigned seed) : in_(std::move(in)), dice_(seed) {}

  Task<> read_to_end() {
    while (!has_ended_) {
      try {
        co_await step();
      } catch (const rondo::AbortError&) {    // NOLINT(bugprone-empty-catch)
      } catch (const rondo::TimeoutError&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }

 private:
  static Read through_wrapper(const Stream& in, std::size_t size) { co_return co_await in.read(size); }

  Read any_read() {
    const std::size_t kind = dice_.below(3);
    if (kind == 0) return in_.read_line();
    return kind == 1 ? in_.read(dice_.size(17)) : in_.read_exactly(dice_.size(4));
  }

  void keep(const std::optional<std::string>& bytes) {
    has_ended_ = has_ended_ || !bytes;
    received += bytes.value_or("");
  }

  Task<> step() {
    const std::size_t size = dice_.size(17);
    switch (dice_.below(8)) {
      case 0: {  // several that are held, and dropped in any order
        std::vector<Read> held(1 + dice_.below(4));
        for (Read& read : held) read = any_read();
        Read kept = in_.read(size);
        if (dice_.below(2) == 0) kept = rondo::with_timeout(std::move(kept), 1h);
        co_await dice_.pause();
        while (!held.empty()) {
          const auto dropped = held.begin() + static_cast<std::ptrdiff_t>(dice_.below(held.size()));
          rondo::race(Task<>::resolve(), *dropped);
          held.erase(dropped);
          co_await rondo::next_microtask();
        }
        co_await rondo::next_microtask();
        Read later = in_.read(dice_.size(17));
        co_await dice_.pause();
        keep(co_await kept);
        co_return keep(co_await later);
      }
      case 1: {
        Read named = in_.read(size);
        const auto winner = co_await rondo::race(dice_.pause(), named);
        if (winner.index() == 1) keep(std::get<1>(winner));
        co_return;
      }
      case 2:
        co_return keep(co_await rondo::race(in_.read(size), in_.read(dice_.size(17))));
      case 3:
        co_return keep(co_await rondo::with_timeout(through_wrapper(in_, size), 1ms));
      case 4: {
        Read wrapped = through_wrapper(in_, size);
        co_await dice_.pause();
        wrapped.abort();
        co_return keep(co_await wrapped);
      }
      case 5: {
        Read first = in_.read(size);
        Read second = rondo::with_timeout(in_.read(size), 1h);
        keep(co_await first);
        co_return keep(co_await second);
      }
      default:
        keep(co_await in_.read(size));
    }
  }

  Stream in_;
  Dice dice_;
  bool has_ended_ = false;
};

Task<> read_at_random(Task<Stream> opening, unsigned seed, std::string& received) {
  RandomReader reader(co_await opening, seed);
  const auto outcome = co_await reader.read_to_end().settled();
  received = reader.received;
  outcome.value();
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_bytes_that_come_out_are_those_that_went_in_or_the_stream_fails) {
  const char* const asked = std::getenv("RONDO_TEST_SEEDS");
  const unsigned seeds = asked ? static_cast<unsigned>(std::stoul(asked)) : 12;
  int whole = 0;
  int torn = 0;
  for (unsigned seed = 1; seed <= seeds; ++seed) {
    const auto script = [&](Wire wire, Transport transport) -> Task<> {
      std::string received;
      const auto [written, reading] =
          co_await rondo::all(write_at_random(std::move(wire.out), seed),
                              read_at_random(std::move(wire.in), seed, received).settled());
      ++(written.is_whole ? whole : torn);
      if (written.is_whole) {
        expect(text_of(reading), "done");
        BOOST_TEST((received == written.bytes));
        co_return;
      }
      const std::size_t common = std::min(received.size(), written.bytes.size());
      BOOST_TEST((received.substr(0, common) == written.bytes.substr(0, common)));
      if ((transport.features & shows_failure) != 0) BOOST_TEST(reading.rejected());
    };
    on_each_transport(any, script, seed);
  }
  BOOST_TEST(whole > 0);
  BOOST_TEST(torn > 0);
}
