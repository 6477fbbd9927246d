#pragma once

#include <optional>
#include <rondo/concurrency/subscription.hpp>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/support/pack.hpp>

namespace rondo {

/// One event, with listeners that `emit` calls synchronously in the order in which they were added.
/// A listener may add or remove listeners, emit, or destroy the emitter. Thread safety: one loop only.
template <class... Args>
  requires(std::is_object_v<Args> && ...)
class EventEmitter {
 public:
  EventEmitter() = default;
  EventEmitter(const EventEmitter&) = delete;
  EventEmitter& operator=(const EventEmitter&) = delete;
  ~EventEmitter() { remove_all_listeners(); }

  /// Calls `listener` at each emit, for as long as the subscription lives.
  template <Callback<const Args&...> F>
  Subscription on(F&& listener) {
    return add<detail::Repeatable<F, const Args&...>>(false, std::forward<F>(listener));
  }

  /// Calls `listener` at the next emit only.
  template <Callback<const Args&...> F>
  Subscription once(F&& listener) {
    return add<detail::Repeatable<F, const Args&...>>(true, std::forward<F>(listener));
  }

  /// Gives the arguments of the next emit: nothing, the one, or a tuple. Fails with `ClosedError` if the
  /// emitter is destroyed first.
  Task<detail::Pack<Args...>> once() {
    auto& realm = detail::current<detail::Realm>("once()");
    auto state = realm.make<NextEmit>(realm);
    state->subscription = add<SettleNextEmit>(true, state);
    return detail::make_handle<true>(std::move(state));
  }

  /// Calls the listeners that were there when it began and still are. Returns whether there were any.
  /// What a listener throws is thrown from here, and the later ones are not called.
  bool emit(const Args&... args) {
    const std::uint64_t newest = serials_;
    bool has_called = false;
    // A pinned entry is out of the list only if the list was cleared, and then the emitter may be gone.
    for (Pin entry(first()); entry && entry->serial <= newest;
         entry = Pin(entry->is_linked() ? after(*entry) : nullptr)) {
      if (!entry->is_active()) continue;
      if (entry->is_once) entry->remove();
      has_called = true;
      entry->call(args...);
    }
    return has_called;
  }

  void remove_all_listeners() noexcept {
    while (Entry* entry = entries_.pop_front()) entry->remove();
  }

  std::size_t listener_count() const noexcept {
    std::size_t count = 0;
    entries_.for_each([&](const Entry& entry) { count += entry.is_active() ? 1 : 0; });
    return count;
  }

 private:
  struct Entry : detail::ListenerEntry {
    virtual void call(const Args&... args) = 0;

    std::uint64_t serial = 0;
    bool is_once = false;
  };

  template <class F>
  struct EntryFor final : Entry {
    template <class G>
    EntryFor(std::in_place_t in_place, G&& listener) : callback(in_place, std::forward<G>(listener)) {}

    void call(const Args&... args) override { static_cast<void>((*callback)(args...)); }
    void drop_callback() noexcept override { callback.reset(); }

    std::optional<F> callback;
  };

  struct Unpin {
    void operator()(Entry* entry) const noexcept { entry->unpin(); }
  };
  using Pin = std::unique_ptr<Entry, Unpin>;

  struct NextEmit final : detail::PooledState<NextEmit, detail::Pack<Args...>> {
    explicit NextEmit(detail::Realm& realm) noexcept
        : detail::PooledState<NextEmit, detail::Pack<Args...>>(realm.pending_key, true) {}

    detail::StateBase* on_abort(detail::Realm& realm) noexcept override {
      detail::StateBase::on_abort(realm);
      subscription.unsubscribe();
      return nullptr;
    }

    Subscription subscription;
  };

  class SettleNextEmit {
   public:
    explicit SettleNextEmit(detail::Ref<NextEmit> state) noexcept : state_(std::move(state)) {}
    SettleNextEmit(const SettleNextEmit&) = delete;
    ~SettleNextEmit() { detail::fail_as_closed(*state_, "the emitter was destroyed or cleared"); }

    void operator()(const Args&... args) const {
      detail::resolve_with_result(detail::Realm::home_of(state_.get(), "emit()"), *state_,
                                  [&] { return detail::Stored<detail::Pack<Args...>>(args...); });
    }

   private:
    detail::Ref<NextEmit> state_;
  };

  template <class F, class G>
  Subscription add(bool is_once, G&& listener) {
    auto* const entry = new EntryFor<F>(std::in_place, std::forward<G>(listener));
    entry->serial = ++serials_;
    entry->is_once = is_once;
    entries_.push_back(*entry);
    return Subscription(*entry);
  }

  static Entry* pinned(Entry* entry) noexcept {
    if (entry) entry->pin();
    return entry;
  }
  Entry* first() noexcept { return pinned(entries_.empty() ? nullptr : &entries_.front()); }
  Entry* after(Entry& entry) noexcept { return pinned(entries_.after(entry)); }

  detail::List<Entry> entries_;
  std::uint64_t serials_ = 0;
};

}  // namespace rondo
