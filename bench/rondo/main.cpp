#include "workloads.hpp"

int main(int argc, char** argv) {
  using namespace workloads;
  bench::main(argc, argv,
              {
                  {"await_ready", await_ready},
                  {"await_call", await_call},
                  {"await_interleaved", await_interleaved},
                  {"spawn_join", spawn_join},
                  {"then_chain", then_chain},
                  {"deferred", deferred},
                  {"microtask", microtask},
                  {"immediate", immediate},
                  {"timer_cancel", timer_cancel},
                  {"timer_fire", timer_fire},
                  {"reject", reject},
                  {"reject_thrown", reject_thrown},
                  {"reject_unthrown", reject_unthrown},
                  {"generator", generator},
                  {"channel", channel},
                  {"worker_roundtrip", worker_roundtrip},
                  {"worker_oneway", worker_oneway},
                  {"mem_coroutine", mem_coroutine},
                  {"mem_timer", mem_timer},
                  {"lines_awaited", lines_awaited},
                  {"lines_batched", lines_batched},
                  {"fan_out", fan_out},
                  {"file_read", file_read},
                  {"file_append", file_append},
                  {"pipeline_plain", pipeline_plain},
#ifdef RONDO_BENCH_TLS
                  {"pipeline_tls", pipeline_tls},
#endif
                  {"child_run", child_run},
#ifdef RONDO_BENCH_HTTP
                  {"http_hello", http_hello},
#endif
                  {"tcp_echo", tcp_echo},
                  {"http_canned", http_canned},
              });
}
