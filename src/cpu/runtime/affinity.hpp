// The CPUs that the pool may run on.
//
// They are those of the calling thread, unless OpenMP has bound it. Under OMP_PROC_BIND a runtime
// binds the main thread to one of its places, often as it loads, and new threads inherit that.
#pragma once

#include <thread>

namespace transom::cpu {

int usable_cpus();

/// Lets a thread that the calling one has started run on all of them.
void unbind(std::thread::native_handle_type thread);

}  // namespace transom::cpu
