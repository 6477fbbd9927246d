#include "helpers.hpp"

using namespace test;

// GCC 15 gets these wrong for a std::tuple or std::pair, and so gets a struct from an await instead.
BOOST_AUTO_TEST_SUITE(unpacking)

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

Task<std::tuple<std::string, int>> both() {
  co_return co_await rondo::all(after(1ms, std::string("a")), after(1ms, 1));
}

RONDO_TEST_CASE(the_result_works_as_a_tuple_does) {
  auto result = co_await both();
  std::get<0>(result) += 'b';
  expect(std::get<std::string>(std::as_const(result)), "ab");
  expect(std::apply([](const std::string& text, int number) { return text + std::to_string(number); }, result),
         "ab1");
  BOOST_TEST((result == std::tuple<std::string, int>("ab", 1)));
  const std::tuple<std::string, int> named = result;
  expect(std::get<0>(named), std::get<0>(std::move(result)));

  std::string text;
  int number = 0;
  std::tie(text, number) = co_await both();
  expect(text + std::to_string(number), "a1");
  auto [box] = co_await rondo::all(after(1ms, std::make_unique<int>(2)));
  expect(*box, 2);
  auto boxes = co_await rondo::all(after(1ms, std::make_unique<int>(3)), rondo::delay(1ms));
  const std::tuple<std::unique_ptr<int>, std::monostate> moved = std::move(boxes);
  expect(*std::get<0>(moved), 3);
}

BOOST_AUTO_TEST_SUITE_END()
