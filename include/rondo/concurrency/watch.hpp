#pragma once

#include <list>
#include <memory>
#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/promise/conservation.hpp>
#include <source_location>

namespace rondo {

/// A latest value, such as a configuration, whose changes can be awaited. Thread safety: one loop only.
template <std::copyable T>
class Watch {
  struct View;
  using Views = std::list<View*>;

  struct Shared {
    explicit Shared(T initial) : value(std::move(initial)) {}

    // Counted, since its wait may be all that still holds it.
    std::shared_ptr<View> first_waiting() const { return waiting.front()->shared_from_this(); }

    T value;
    std::uint64_t version = 0;
    Views waiting;
    bool is_gone = false;
  };

  struct View : std::enable_shared_from_this<View> {
    explicit View(std::shared_ptr<Shared> of) noexcept : shared(std::move(of)), seen(shared->version) {}
    ~View() { leave_line(); }

    bool has_change() const noexcept { return seen != shared->version || looks == 0; }

    const T& look() noexcept {
      if (std::exchange(seen, shared->version) != shared->version) looks = 0;
      ++looks;
      return shared->value;
    }

    Task<> wait(std::source_location where) {
      if (!place) place = shared->waiting.insert(shared->waiting.end(), this);
      return waits->wait({}, where);
    }

    void wake() {
      if (waits) waits->wake_all();
      leave_line();
    }

    void leave_line() noexcept {
      if (place) shared->waiting.erase(*place);
      place.reset();
    }

    std::shared_ptr<Shared> shared;
    std::uint64_t seen;       // the version that it last looked at
    std::uint64_t looks = 1;  // at that version, less those that nobody took
    std::optional<WaitList<>> waits{std::in_place};
    std::optional<typename Views::iterator> place;
  };

 public:
  /// One reader, which remembers what it has seen. It may outlive the `Watch`. Move-only.
  class Subscriber {
   public:
    Subscriber() = default;
    Subscriber(Subscriber&&) noexcept = default;
    Subscriber& operator=(Subscriber&&) noexcept = default;

    /// The value, which counts as a look.
    const T& get() { return checked()->look(); }

    /// Gives the latest value as soon as there has been a `set` since the last look, and counts as one unless
    /// nobody takes the value. Fails with `ClosedError` if the `Watch` is gone and nothing is new.
    [[nodiscard]] Task<T> changed(std::source_location where = std::source_location::current()) {
      const bool is_new = checked()->has_change();
      if (!is_new && view_->shared->is_gone)
        return Task<T>::reject(ClosedError("the watch was destroyed"), where);
      return (is_new ? Task<>::resolve() : view_->wait(where)).then([view = view_] { return offer(view); });
    }

   private:
    friend Watch;
    explicit Subscriber(std::shared_ptr<View> view) noexcept : view_(std::move(view)) {}

    const std::shared_ptr<View>& checked() const {
      if (!view_) throw UsageError("an empty Subscriber was used: it was moved from");
      return view_;
    }

    static Task<T> offer(const std::shared_ptr<View>& view) {
      auto offered = reserve(view->shared->value, [view, version = view->shared->version] {
        if (view->seen == version && --view->looks == 0) view->wake();
      });
      view->look();
      return offered;
    }

    std::shared_ptr<View> view_;
  };

  explicit Watch(T initial = T()) : shared_(std::make_shared<Shared>(std::move(initial))) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    shared_->is_gone = true;
    while (!shared_->waiting.empty()) {
      const auto view = shared_->first_waiting();
      view->leave_line();
      view->waits.reset();
    }
  }

  const T& get() const noexcept { return shared_->value; }

  /// Replaces the value. Every call is a change, equal or not.
  void set(T value) {
    shared_->value = std::move(value);
    ++shared_->version;
    while (!shared_->waiting.empty()) shared_->first_waiting()->wake();
  }

  /// A subscriber that has seen the present value.
  [[nodiscard]] Subscriber subscribe() const { return Subscriber(std::make_shared<View>(shared_)); }

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace rondo
