// Mistakes that must not compile. A test defines one of these names, and expects one error that names the fix.
#include <rondo/rondo.hpp>

using rondo::Promise, rondo::Task;

Task<> mistakes(Promise<int> promise, std::string text) {
#if defined(THEN_HANDLER)
  promise.then([](const std::string&) {});
#elif defined(CATCH_HANDLER)
  promise.catch_([](int, int) { return 0; });
#elif defined(CATCH_RESULT)
  promise.catch_([] { return std::string(); });
#elif defined(FINALLY_HANDLER)
  promise.finally([](int) {});
#elif defined(AWAIT_OPERAND)
  co_await 1;
#elif defined(TEMPORARY_CLOSURE)
  co_await promise.then([text] {});
#elif defined(TEMPORARY_CLOSURE_IN_CHAIN)
  co_await rondo::with_timeout(rondo::all(promise.then([text] {}).finally([] {}), promise), {}).settled();
#endif
  // What the messages advise.
  auto named = promise.then([text] { return 0; });
  named = named.then([](int value) { return value; });
  co_await named;
}
