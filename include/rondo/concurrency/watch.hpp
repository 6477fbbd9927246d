#pragma once

#include <memory>
#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/promise/conservation.hpp>

namespace rondo {

/// A latest value, such as a configuration, whose changes can be awaited. Thread safety: one loop only.
template <std::copyable T>
class Watch {
  struct Shared {
    explicit Shared(T initial) : value(std::move(initial)) {}

    T value;
    std::uint64_t version = 0;
    std::optional<WaitList<>> waits{std::in_place};  // while the `Watch` exists
  };

  struct View {
    std::shared_ptr<Shared> shared;
    std::uint64_t seen;       // the version that it last looked at
    std::uint64_t looks = 0;  // so that only the latest look can be undone
  };

 public:
  /// One reader, which remembers what it has seen. It may outlive the `Watch`. Move-only.
  class Subscriber {
   public:
    Subscriber() = default;
    Subscriber(Subscriber&&) noexcept = default;
    Subscriber& operator=(Subscriber&&) noexcept = default;

    /// The value, which counts as a look.
    const T& get() { return look(*checked()); }

    /// Gives the latest value as soon as there has been a `set` since the last look, and counts as one unless
    /// nobody takes the value. Fails with `ClosedError` if the `Watch` is gone and nothing is new.
    [[nodiscard]] Task<T> changed() {
      Shared& shared = *checked()->shared;
      const bool is_new = view_->seen != shared.version;
      if (!is_new && !shared.waits) return Task<T>::reject(ClosedError("the watch was destroyed"));
      return (is_new ? Task<>::resolve() : shared.waits->wait()).then([view = view_] { return offer(view); });
    }

   private:
    friend Watch;
    explicit Subscriber(std::shared_ptr<View> view) noexcept : view_(std::move(view)) {}

    const std::shared_ptr<View>& checked() const {
      if (!view_) throw UsageError("an empty Subscriber was used: it was moved from");
      return view_;
    }

    static const T& look(View& view) noexcept {
      view.seen = view.shared->version;
      ++view.looks;
      return view.shared->value;
    }

    static Task<T> offer(const std::shared_ptr<View>& view) {
      auto offered = reserve(view->shared->value, [view, before = view->seen, this_look = view->looks + 1] {
        if (view->looks != this_look) return;
        view->seen = before;
        --view->looks;
      });
      look(*view);
      return offered;
    }

    std::shared_ptr<View> view_;
  };

  explicit Watch(T initial = T()) : shared_(std::make_shared<Shared>(std::move(initial))) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { shared_->waits.reset(); }

  const T& get() const noexcept { return shared_->value; }

  /// Replaces the value. Every call is a change, equal or not.
  void set(T value) {
    shared_->value = std::move(value);
    ++shared_->version;
    shared_->waits->wake_all();
  }

  /// A subscriber that has seen the present value.
  [[nodiscard]] Subscriber subscribe() const {
    return Subscriber(std::make_shared<View>(View{shared_, shared_->version}));
  }

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace rondo
