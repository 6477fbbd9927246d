// Mistakes that must not compile. A test defines one of these names, and expects one error that names the fix.
#include <rondo/rondo.hpp>

using rondo::Promise, rondo::Task;

struct Job {
  std::string name;
};

rondo::AsyncGenerator<Job> jobs(Job job) {
#ifdef YIELDED_AGGREGATE
  co_yield Job{"name"};
#endif
  co_yield job;
}

Task<> mistakes(Promise<int> promise, std::string text, rondo::Channel<Job>& channel,
                rondo::Worker<Job>& worker, rondo::AsyncLocal<Job>& local) {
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
#elif defined(SENT_AGGREGATE)
  co_await channel.send({"name"});
#elif defined(POSTED_AGGREGATE)
  co_await worker.post_message(Job{"name"});
#elif defined(SENT_CLOSURE)
  rondo::Channel<std::function<void()> > work(1);
  co_await work.send([text] {});
#elif defined(LOCAL_AGGREGATE)
  co_await local.run(Job{"name"}, [] { return Task<>::resolve(); });
#elif defined(FAILED_AGGREGATE)
  co_await rondo::fail(Job{"name"});
#elif defined(CAPTURING_FILTER)
  rondo::retry([=] { return promise; }, {.should_retry = [&](auto) { return text.empty(); }});
#endif
  // What the messages advise.
  auto sent = channel.send(Job{"name"});
  const Job job{"name"};
  co_await channel.send(job);
  co_await worker.post_message(job);
  co_await sent;
  auto named = promise.then([text] { return 0; });
  named = named.then([](int value) { return value; });
  co_await named;
}
