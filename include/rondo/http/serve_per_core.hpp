#pragma once

#include <sched.h>

#include <rondo/http/serve.hpp>
#include <rondo/threads/worker.hpp>

namespace rondo {
namespace detail {

/// The cores that this thread may use, which `taskset` or a container can make fewer than the machine's.
inline unsigned usable_cores() noexcept {
#ifdef CPU_COUNT
  if (cpu_set_t cores; ::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// One more loop for a server. It reports once that it listens, and is sent the grace of each `close`.
template <class MakeHandler>
class ServerLoop {
  using Thread = Worker<Delay, bool>;

 public:
  ServerLoop(MakeHandler make_handler, std::string address, http::ServeOptions options)
      : thread_([=](Thread::Port& port) mutable -> Task<> {
          options.address = address;
          http::Server server = http::serve(make_handler(), options);
          port.on_message([&](Delay grace) { server.close(grace); });
          const ScopeExit stop_listening([&] { port.close(); });
          co_await port.post_message(true);
          co_await server.closed();
        }) {}

  static Task<http::Server> start_all(MakeHandler make_handler, std::string address, http::ServeOptions options,
                                      unsigned loops) {
    options.address = address;
    options.reuse_port = true;
    http::Server server = http::serve(MakeHandler(make_handler)(), options);
    options.port = server.port();
    std::exception_ptr error;
    try {
      for (unsigned i = 1; i < loops; ++i) {
        const auto loop = std::make_shared<ServerLoop>(make_handler, address, options);
        const Promise<> exited = loop->thread_.exited();
        const Promise<Settled<>> outcome = exited.settled();  // so that a failure to start is no unhandled one
        const std::optional<bool> listens = co_await loop->thread_.receive();
        if (!listens) co_await exited;
        server.core("serve_per_core()").include(join(loop), [loop](Delay grace) { loop->close(grace); });
      }
      co_return std::move(server);
    } catch (...) {
      error = std::current_exception();
    }
    co_await shield(server.close({}));
    std::rethrow_exception(error);
  }

 private:
  void close(Delay grace) {
    thread_.post_message(grace).catch_([](const ClosedError&) {});  // it has closed already
  }

  static Task<> join(std::shared_ptr<ServerLoop> loop) {
    try {
      co_await loop->thread_.exited();
    } catch (const AbortError&) {
      loop->close({});
    }
    co_await shield(loop->thread_.exited());
  }

  Thread thread_;
};

}  // namespace detail

namespace http {

/// Serves one port from `loops` loops, by default one for each core: the current loop, and the others on
/// threads of their own. The Task ends once all are listening, and closing the Server closes them all.
///
/// Each loop calls its own copy of `make_handler()` for its handler, so what that creates belongs to one loop.
/// What the copies share must be thread-safe.
template <class MakeHandler>
  requires Callback<MakeHandler> && std::copy_constructible<std::decay_t<MakeHandler>> &&
           Handler<detail::ResultOf<MakeHandler>>
auto serve_per_core(MakeHandler&& make_handler, ServeOptions options = {},
                    unsigned loops = detail::usable_cores()) {
  if (loops == 0) detail::misuse("serve_per_core() needs at least one loop");
  return detail::ServerLoop<std::decay_t<MakeHandler>>::start_all(std::forward<MakeHandler>(make_handler),
                                                                  std::string(options.address), options, loops);
}

}  // namespace http
}  // namespace rondo
