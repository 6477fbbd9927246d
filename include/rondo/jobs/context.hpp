#pragma once

#include <memory>
#include <rondo/support/counted.hpp>

namespace rondo::detail {

/// The values of every `AsyncLocal` at one point. They never change, so any thread may share them.
using LocalValues = std::shared_ptr<const void>;

/// The async context that a job inherits from the code that scheduled it: one loop's cheap hold on the values.
class Context : public Counted {
 public:
  explicit Context(LocalValues given) noexcept : values(std::move(given)) {}

  const LocalValues values;
};

/// What work that a loop has offloaded to this thread sees in place of a context.
RONDO_VISIBLE inline constinit thread_local const LocalValues* offloaded_values = nullptr;

}  // namespace rondo::detail
