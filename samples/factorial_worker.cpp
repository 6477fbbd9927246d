// A worker computes large factorials while the main loop keeps ticking. The cache holds Promises, so a number
// that is asked for twice is computed once, even if the first answer has yet to arrive.
#include <boost/multiprecision/cpp_int.hpp>
#include <map>
#include <print>
#include <rondo/rondo.hpp>

using namespace std::chrono_literals;
using rondo::Promise, rondo::Task;

namespace {

using Calculator = rondo::Worker<unsigned, std::string>;

std::string factorial(unsigned n) {
  boost::multiprecision::cpp_int product = 1;
  for (unsigned factor = 2; factor <= n; ++factor) product *= factor;
  return product.str();
}

class Factorials {
 public:
  Promise<std::string> of(unsigned n) {
    Promise<std::string>& digits = cache_[n];
    if (!digits.valid()) digits = ask(n);
    return digits;
  }

  int requests() const { return requests_; }

 private:
  // Messages and receives both keep their order, so each answer finds its question.
  Promise<std::string> ask(unsigned n) {
    ++requests_;
    worker_.post_message(n);
    const auto digits = co_await worker_.receive();
    co_return digits.value();
  }

  Calculator worker_{[](Calculator::Port& port) -> Task<> {
    while (const auto n = co_await port.receive()) co_await port.post_message(factorial(*n));
  }};
  std::map<unsigned, Promise<std::string>> cache_;
  int requests_ = 0;
};

Task<> show(Factorials& factorials, unsigned n) {
  const std::string digits = co_await factorials.of(n);
  std::println("{}! has {} digits and starts with {:.10}", n, digits.size(), digits);
}

}  // namespace

int main() {
  rondo::run([]() -> Task<> {
    Factorials factorials;
    int ticks = 0;
    const auto ticker = rondo::set_interval([&] { ++ticks; }, 1ms);
    co_await rondo::all(show(factorials, 20), show(factorials, 20'000), show(factorials, 20'000));
    co_await show(factorials, 20);
    rondo::clear_interval(ticker);
    std::println("the worker was asked {} times, while the main loop ticked {} times", factorials.requests(),
                 ticks);
  });
}
