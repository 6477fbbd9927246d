#pragma once

#include "bench.hpp"

// The workloads that bench/README.md describes, written as a user would write them. Each does `n` operations
// and returns the checksum.
namespace workloads {

using bench::u64;

u64 await_ready(u64 n);
u64 await_call(u64 n);
u64 await_interleaved(u64 n);
u64 spawn_join(u64 n);
u64 mem_coroutine(u64 n);
u64 then_chain(u64 n);
u64 deferred(u64 n);
u64 reject(u64 n);
u64 reject_thrown(u64 n);
u64 reject_unthrown(u64 n);
u64 generator(u64 n);
u64 channel(u64 n);

u64 microtask(u64 n);
u64 immediate(u64 n);
u64 timer_cancel(u64 n);
u64 mem_timer(u64 n);
u64 timer_fire(u64 n);
u64 worker_roundtrip(u64 n);
u64 worker_oneway(u64 n);

u64 lines_awaited(u64 n);
u64 lines_batched(u64 n);
u64 fan_out(u64 n);
u64 file_read(u64 n);
u64 file_append(u64 n);
u64 pipeline_plain(u64 n);
u64 pipeline_tls(u64 n);
u64 child_run(u64 n);

u64 http_hello(u64 port);
u64 tcp_echo(u64 port);
u64 http_canned(u64 port);

}  // namespace workloads
