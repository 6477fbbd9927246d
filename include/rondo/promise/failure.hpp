#pragma once

#include <cstdint>
#include <rondo/jobs/scheduler.hpp>
#include <rondo/promise/errors.hpp>

namespace rondo::detail {

/// Returns a reserved error to where it came from.
class ErrorRefund : public Counted {
 public:
  virtual void give_back() noexcept = 0;
};

/// An error, its origin, and the awaits that it has passed through. States along a chain share one.
/// Making one never fails: without memory, the awaits go unrecorded or the error becomes `bad_alloc`.
class Failure {
 public:
  Failure(std::exception_ptr error, Ref<Failure> cause, Where where, LocalValues locals) noexcept
      : error_(std::move(error)),
        cause_(std::move(cause)),
        locals_(std::move(locals)),
        where_(where),
        depth_(cause_ ? cause_->depth_ + 1 : 0) {}

  /// A failure of the code that `loop` is running.
  static Ref<Failure> of(Scheduler& loop, std::exception_ptr error, Where origin) noexcept {
    if (error == abort_error()) return of_abort();
    try {
      return Ref(loop.pool.create<Failure>(std::move(error), Ref<Failure>(), origin, loop.local_values()));
    } catch (const std::bad_alloc&) {
      static NeverDestroyed<Failure> out_of_memory(std::current_exception());
      return Ref(&out_of_memory.object);
    }
  }

  static Ref<Failure> of_abort() noexcept {
    static NeverDestroyed<Failure> aborted(abort_error());
    return Ref(&aborted.object);
  }

  /// This failure after it has come out of the await at `where`.
  Ref<Failure> through(Scheduler& loop, Where where, bool passes_reservation) noexcept {
    if (depth_ >= deepest) return Ref(this);
    try {
      Ref<Failure> next(
          loop.pool.create<Failure>(error_, Ref(this), where, locals_ ? locals_ : loop.local_values()));
      if (passes_reservation) next->refund_ = std::move(refund_);
      return next;
    } catch (const std::bad_alloc&) {
      return Ref(this);
    }
  }

  /// A copy of this failure that calls `give_back()` if it is dropped unseen. Without memory, this one.
  template <class GiveBack>
  Ref<Failure> reserved(Scheduler& loop, GiveBack give_back) noexcept {
    struct Call final : ErrorRefund {
      explicit Call(GiveBack&& given) : function(std::move(given)) {}
      void give_back() noexcept override { function(); }
      GiveBack function;
    };
    try {
      Ref<Failure> copy(loop.pool.create<Failure>(error_, cause_, where_, locals_));
      copy->refund_ = Ref<ErrorRefund>(new Call(std::move(give_back)));
      return copy;
    } catch (const std::bad_alloc&) {
      return Ref(this);
    }
  }

  bool is_reserved() const noexcept { return static_cast<bool>(refund_); }

  void give_back() noexcept {
    if (is_reserved()) Ref(std::move(refund_))->give_back();
  }

  const std::exception_ptr& error() const noexcept { return error_; }
  bool is_abort() const noexcept { return detail::is_abort(error_); }
  bool is_quiet() const noexcept { return detail::is_quiet(error_); }

  const LocalValues& locals() const noexcept { return locals_; }
  Where origin() const noexcept { return cause_ ? cause_->origin() : where_; }

  ErrorReport report() const {
    ErrorReport result{error_, {}, origin(), locals_};
    for (const Failure* link = this; link->cause_; link = link->cause_.get()) {
      result.awaits.insert(result.awaits.begin(), link->where_);
    }
    return result;
  }

  void retain() noexcept {
    if (depth_ != immortal) ++refs_;
  }
  BOOST_NOINLINE void release() noexcept {
    if (depth_ != immortal && --refs_ == 0) BlockPool::destroy(this);
  }

 private:
  friend NeverDestroyed<Failure>;

  static constexpr std::uint32_t deepest = ErrorReport::most_awaits;
  static constexpr std::uint32_t immortal = deepest + 1;  // shared by all threads, so never counted

  explicit Failure(std::exception_ptr error) noexcept : error_(std::move(error)), depth_(immortal) {}

  std::exception_ptr error_;
  Ref<Failure> cause_;
  Ref<ErrorRefund> refund_;
  LocalValues locals_;
  Where where_;  // an await or, without a cause, the origin
  std::uint32_t depth_;
  std::uint32_t refs_ = 0;
};

}  // namespace rondo::detail
