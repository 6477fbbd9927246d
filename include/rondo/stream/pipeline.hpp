#pragma once

#include <rondo/stream/stream.hpp>

namespace rondo {
namespace detail {

inline Task<std::uint64_t> copy_stream(Stream from, Stream to) {
  constexpr std::size_t largest_step = std::size_t{1} << 20;
  bool is_whole = false;
  const ScopeExit break_off([&] {
    if (!is_whole && !StreamAccess::core(to, "pipeline()").is_endless) to.abort();
  });
  Task<std::optional<std::string>> reading;
  // A source that is silent must not keep this waiting for a destination that has gone.
  const Subscription on_close =
      StreamAccess::core(to, "pipeline()").close_event().once([&](const std::exception_ptr& /*error*/) {
        if (reading.valid()) reading.abort();
      });
  std::uint64_t count = 0;
  while (to.is_open()) {
    reading = from.read(largest_step);
    std::optional<std::string> chunk;
    try {
      chunk = co_await reading;
    } catch (const AbortError&) {
      if (is_aborted() || to.is_open()) throw;
    }
    if (!chunk) break;
    count += chunk->size();
    co_await to.write(std::move(*chunk));
  }
  if (!to.is_open()) co_await to.write({});  // which fails with the reason
  co_await to.end();
  is_whole = true;
  co_return count;
}

}  // namespace detail

/// Copies `from` to `to` at the pace of the slower, ends `to`, and gives the number of bytes. Both stay open
/// meanwhile, even if their handles go. If it fails or is aborted, it calls `to.abort()`.
inline Task<std::uint64_t> pipeline(const Stream& from, const Stream& to) {
  using detail::StreamAccess;
  if (!StreamAccess::core(from, "pipeline()").traits.reads ||
      !StreamAccess::core(to, "pipeline()").traits.writes) {
    detail::misuse("pipeline(from, to) needs a stream that can be read, and then one that can be written");
  }
  return detail::copy_stream(StreamAccess::share(from, "pipeline()"), StreamAccess::share(to, "pipeline()"));
}

}  // namespace rondo
