// The threads that run CPU calls whose caller brings none.
#pragma once

namespace transom::cpu {

/// Calls `work(state)` on this thread and on up to `helpers` others, and returns when every call
/// that began has ended. Helpers may be late or busy, so one call must be able to do all the work.
void run_on_pool(int helpers, void (*work)(void* state) noexcept, void* state);

}  // namespace transom::cpu
