#include "helpers.hpp"

using namespace test;

// Expressions that compilers have got wrong.
BOOST_AUTO_TEST_SUITE(await_expressions)

struct Counted {
  static inline int alive = 0;
  Counted() { ++alive; }
  Counted(const Counted& /*other*/) { ++alive; }
  ~Counted() { --alive; }
};

Task<Counted> counted(bool fails) {
  co_await rondo::delay(1ms);
  if (fails) throw std::runtime_error("none");
  co_return Counted();
}

Task<std::pair<Counted, Counted>> counted_pair(bool fails) {
  const Counted one = co_await counted(fails);
  co_return std::pair(one, one);
}

Task<> unpack_in_rounds(bool is_pair) {
  for (int round = 0; round < 3; ++round) {
    if (is_pair) {
      auto [first, second] = co_await counted_pair(round == 2);
      co_await rondo::delay(1ms);
    } else {
      auto [first, second, third] = co_await rondo::all(counted(false), counted(round == 2), counted(false));
      co_await rondo::delay(1ms);
    }
  }
}

RONDO_TEST_CASE(a_structured_binding_destroys_exactly_what_was_made) {
  for (const bool is_pair : {false, true}) {
    expect(co_await outcome(unpack_in_rounds(is_pair)), "std::runtime_error: none");
    expect(Counted::alive, 0);
  }
}

// GCC begins each await of an expression before it ends the first.
RONDO_TEST_CASE(each_of_two_awaits_in_one_expression_gives_its_own_value_or_error) {
  const auto join = [](Task<std::string> first, Task<std::string> second) -> Task<std::string> {
    co_return co_await first + co_await second;
  };
  const std::string text(40, 'a');
  expect(co_await outcome(join(after(1ms, text), after(2ms, text))), text + text);
  expect(co_await outcome(join(fail_after<std::string>(1ms, "first"), after(2ms, text))),
         "std::runtime_error: first");
  expect(co_await outcome(join(after(1ms, text), fail_after<std::string>(2ms, "second"))),
         "std::runtime_error: second");
}

struct Parcel {
  Counted content;
};

rondo::AsyncGenerator<Parcel> parcels() { co_yield Parcel{Counted()}; }

RONDO_TEST_CASE(a_temporary_lambda_or_struct_in_an_await_is_destroyed_once) {
  rondo::Channel<Parcel> channel(1);
  co_await rondo::delay(1ms).then([kept = Counted()] {});
  co_await channel.send(Parcel{Counted()});
  co_await channel.receive();
  co_await rondo::for_await(parcels(), [kept = Counted()](const Parcel& /*parcel*/) {});
  expect(Counted::alive, 0);
}

BOOST_AUTO_TEST_SUITE_END()
