#pragma once

// JavaScript's event loop for C++20. This header has everything but the opt-in parts, which have headers
// of their own beside it.

#include <rondo/support/config.hpp>
// The rest comes after the check of the language and Boost versions.
#include <rondo/concurrency/abort_signal.hpp>
#include <rondo/concurrency/async_local.hpp>
#include <rondo/concurrency/broadcast.hpp>
#include <rondo/concurrency/channel.hpp>
#include <rondo/concurrency/event_emitter.hpp>
#include <rondo/concurrency/map_concurrent.hpp>
#include <rondo/concurrency/retry.hpp>
#include <rondo/concurrency/select.hpp>
#include <rondo/concurrency/semaphore.hpp>
#include <rondo/concurrency/single_flight.hpp>
#include <rondo/concurrency/task_group.hpp>
#include <rondo/concurrency/task_scope.hpp>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/concurrency/watch.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/interop/async_wait.hpp>
#include <rondo/interop/foreign_await.hpp>
#include <rondo/interop/use_task.hpp>
#include <rondo/loop/event_loop.hpp>
#include <rondo/loop/hooks.hpp>
#include <rondo/loop/loop_local.hpp>
#include <rondo/loop/microtasks.hpp>
#include <rondo/loop/timers.hpp>
#include <rondo/promise/abort_handle.hpp>
#include <rondo/promise/async_generator.hpp>
#include <rondo/promise/combinators.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/promise/task.hpp>
#include <rondo/threads/message_channel.hpp>
#include <rondo/threads/offload.hpp>
#include <rondo/threads/thread_safe_resolver.hpp>
#include <rondo/threads/worker.hpp>
#include <rondo/version.hpp>
