#pragma once

#include <cstdint>
#include <rondo/jobs/error_report.hpp>
#include <rondo/jobs/job.hpp>
#include <rondo/promise/errors.hpp>
#include <rondo/support/block_pool.hpp>

namespace rondo::detail {

/// An error and the awaits that it has passed through. States along a chain share one.
/// Making one never fails: without memory, the awaits go unrecorded or the error becomes `bad_alloc`.
class Failure {
 public:
  Failure(std::exception_ptr error, Ref<Failure> cause, Where where) noexcept
      : error_(std::move(error)),
        cause_(std::move(cause)),
        where_(where),
        depth_(cause_ ? cause_->depth_ + 1 : 0) {}

  static Ref<Failure> of(BlockPool& pool, std::exception_ptr error) noexcept {
    if (error == abort_error()) return of_abort();
    try {
      return Ref(pool.create<Failure>(std::move(error), Ref<Failure>(), Where()));
    } catch (const std::bad_alloc&) {
      static Failure out_of_memory(std::current_exception());
      return Ref(&out_of_memory);
    }
  }

  static Ref<Failure> of_abort() noexcept {
    static Failure aborted(abort_error());
    return Ref(&aborted);
  }

  /// This failure after it has come out of the await at `where`.
  Ref<Failure> through(BlockPool& pool, Where where) noexcept {
    if (depth_ >= deepest) return Ref(this);
    try {
      return Ref(pool.create<Failure>(error_, Ref(this), where));
    } catch (const std::bad_alloc&) {
      return Ref(this);
    }
  }

  const std::exception_ptr& error() const noexcept { return error_; }
  bool is_abort() const noexcept { return detail::is_abort(error_); }

  ErrorReport report() const {
    ErrorReport result{error_, {}};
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
  static constexpr std::uint32_t deepest = ErrorReport::most_awaits;
  static constexpr std::uint32_t immortal = deepest + 1;  // shared by all threads, so never counted

  explicit Failure(std::exception_ptr error) noexcept : error_(std::move(error)), depth_(immortal) {}

  std::exception_ptr error_;
  Ref<Failure> cause_;
  Where where_;
  std::uint32_t depth_;
  std::uint32_t refs_ = 0;
};

}  // namespace rondo::detail
