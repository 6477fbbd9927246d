#pragma once

#include <map>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/concurrency/with_timeout.hpp>
#include <rondo/io/pollable.hpp>
#include <rondo/loop/microtasks.hpp>
#include <rondo/promise/conservation.hpp>

namespace rondo::detail {

/// A descriptor that gives items, such as connections or datagrams, to a line of Tasks. An item that nobody
/// takes from its Task goes to the next.
template <class T>
class ItemSource : public Counted, public Pollable {
 public:
  /// Owns a source, which closes once it has no handle and nothing waits for it.
  template <class Source>
  class Handle {
   public:
    explicit Handle(Source* source) noexcept : source_(source) { ++source->handles_; }
    Handle(Handle&&) noexcept = default;
    Handle& operator=(Handle other) noexcept {
      source_.swap(other.source_);
      return *this;
    }
    ~Handle() {
      if (source_) disown(std::move(source_));
    }

    bool is_open() const noexcept { return source_ && source_->has_descriptor(); }

    Source& checked(const char* caller) const {
      if (!source_)
        misuse(caller, (std::string(" was used on a ") + Source::noun + " that was moved from").c_str());
      return *source_;
    }

    Source& at_home(const char* caller) const {
      if (&checked(caller).loop() == &current<LoopCore>(caller)) return *source_;
      misuse(caller,
             (std::string(" was used on a ") + Source::noun + " of another loop; use loop.post()").c_str());
    }

   private:
    Ref<Source> source_;
  };

  LoopCore& loop() const noexcept { return executor.core(); }

  Task<T> take() {
    auto wait = loop().template make<Wait>(*this);
    if (waits_.empty()) serve_soon();  // so that an aborted caller withdraws first
    waits_.push_back(*Ref(wait).leak());
    return make_handle<true>(std::move(wait));
  }

  virtual void close() noexcept {
    const Ref<Counted> alive(this);
    release_descriptor();
    pause_ = {};
    returned_.clear();
    while (const auto wait = Ref<Wait>::adopt(waits_.pop_front())) fail_as_closed(*wait, closed_message_);
  }

 protected:
  ItemSource(Descriptor descriptor, const char* closed_message)
      : Pollable(std::move(descriptor)), closed_message_(closed_message) {}

  /// The next item, without blocking. With none, it has called `note_drained` or `pause`, or is asked again.
  /// What it throws fails the first Task.
  virtual std::optional<T> try_take() = 0;

  virtual bool has_other_work() const noexcept { return false; }

  void pause(Delay time) {
    pause_ = ScopedTimer(set_timeout(
        [this] {
          is_paused_ = false;
          on_readable();
        },
        time));
    is_paused_ = true;
  }

  void close_if_unused() noexcept {
    if (handles_ == 0 && waits_.empty() && !has_other_work()) close();
  }

 private:
  static constexpr unsigned takes_per_poll = 16;  // so that a flood starves nothing

  struct Wait final : PooledState<Wait, T>, detail::Link {
    explicit Wait(ItemSource& from) noexcept
        : PooledState<Wait, T>(from.loop().pending_key, true), source(&from) {}

    StateBase* on_abort(Realm& realm) noexcept override {
      const auto count = Ref<StateBase>::adopt(this);
      unlink();
      StateBase::on_abort(realm);
      if (source->waits_.empty()) source->rest();
      return nullptr;
    }

    void give_back() noexcept override {
      give_back_at_home(this->key, [this] { source->take_back(number, std::move(this->value)); });
    }

    void confirm_value() override {
      this->flags.is_provisional = false;
      std::map<std::uint64_t, T>& returned = source->returned_;
      if (returned.empty() || returned.begin()->first > number) return;
      auto older = returned.extract(returned.begin());
      std::swap(older.key(), number);
      std::swap(older.mapped(), this->value);
      returned.insert(std::move(older));
    }

    Ref<ItemSource> source;
    std::uint64_t number = 0;
  };

  static void disown(Ref<ItemSource> source) noexcept {
    LoopCore& home = source->loop();
    call_at_home(home, [source = std::move(source)] {
      --source->handles_;
      source->close_if_unused();
    });
  }

  void take_back(std::uint64_t number, T item) {
    if (!has_descriptor()) return;
    returned_.emplace(number, std::move(item));
    if (!waits_.empty()) serve_soon();
  }

  void serve_soon() {
    queue_microtask([self = Ref(this)] { self->serve(); });
  }

  void on_readable() noexcept final {
    const Ref<Counted> alive(this);
    takes_left_ = takes_per_poll;
    serve();
  }

  void on_teardown() noexcept final { close(); }

  void serve() noexcept {
    if (!has_descriptor()) return close();
    while (const auto wait = Ref<Wait>::adopt(waits_.pop_front())) {
      try {
        if (fill(*wait)) {
          wait->flags.reserves = wait->flags.is_provisional = true;
          loop().fulfil(*wait);
          continue;
        }
        if (!is_paused_) await_readable();
        return waits_.push_front(*Ref(wait).leak());
      } catch (...) {
        loop().reject_with_caught(*wait);
      }
    }
    rest();
  }

  bool fill(Wait& wait) {
    if (!returned_.empty()) {
      auto oldest = returned_.extract(returned_.begin());
      wait.number = oldest.key();
      wait.emplace(std::move(oldest.mapped()));
      return true;
    }
    if (takes_left_ == 0 || is_paused_ || !may_be_readable()) return false;
    --takes_left_;
    std::optional<T> item = try_take();
    if (!item) return false;
    wait.number = ++last_number_;
    wait.emplace(std::move(*item));
    return true;
  }

  // Nothing waits, so nothing may keep the loop running.
  void rest() noexcept {
    stop_awaiting_readable();
    if (std::exchange(is_paused_, false)) pause_ = {};
    close_if_unused();
  }

  const char* const closed_message_;
  List<Wait> waits_;
  std::map<std::uint64_t, T> returned_;
  ScopedTimer pause_;
  std::uint64_t last_number_ = 0;
  std::size_t handles_ = 0;
  unsigned takes_left_ = 0;
  bool is_paused_ = false;
};

}  // namespace rondo::detail
