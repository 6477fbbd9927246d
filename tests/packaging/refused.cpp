// Mistakes that must not compile. A test defines one of these names, and expects one error that names the fix.
#include <rondo/rondo.hpp>

using rondo::Promise, rondo::Task;

Task<> mistakes(Promise<int> promise) {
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
#endif
  co_await promise;
}
