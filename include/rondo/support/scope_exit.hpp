#pragma once

#include <rondo/support/config.hpp>
#include <utility>

namespace rondo::detail {

/// Calls a function when the scope ends, however it ends. (Boost.Scope arrived after 1.81.)
template <class F>
class [[nodiscard]] ScopeExit {
 public:
  explicit ScopeExit(F action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  RONDO_HOT ~ScopeExit() { action_(); }

 private:
  F action_;
};

}  // namespace rondo::detail
