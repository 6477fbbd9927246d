#pragma once

#include <rondo/support/counted.hpp>

namespace rondo::detail {

/// The async context that a job inherits from the code that scheduled it. `AsyncLocal` gives it content.
class Context : public Counted {};

}  // namespace rondo::detail
