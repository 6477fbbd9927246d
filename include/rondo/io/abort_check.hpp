#pragma once

#include <rondo/loop/microtasks.hpp>
#include <rondo/promise/task.hpp>

namespace rondo::detail {

/// `co_await unless_aborted()` throws unless the coroutine is still unaborted when it resumes. It goes before
/// a step that cannot be undone, since any other await goes on if its operand settled before the abort came.
inline Task<> unless_aborted() {
  auto& realm = current<Realm>("an I/O operation");
  auto state = realm.make<BareState<void>>(realm.pending_key, true);
  state->flags.seamless = true;
  queue_microtask([&realm, state] {
    if (state->is_pending()) realm.fulfil(*state);
  });
  return make_handle<true>(Ref<State<void>>(std::move(state)));
}

}  // namespace rondo::detail
