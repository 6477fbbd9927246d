#pragma once

namespace test {

/// When this counts down to zero, that one call of operator new fails. Below zero, none does.
inline thread_local long allocations_until_failure = -1;

}  // namespace test
