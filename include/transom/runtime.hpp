// Where a call runs, and the library's process-wide state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace transom {

/// Calls `body(first, last, state)` on disjoint ranges that cover [begin, end), each at least
/// `grain` long where possible, and returns when all are done.
using ParallelFor = void (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                             void (*body)(std::int64_t first, std::int64_t last, void* state),
                             void* state);

struct Context {
  /// A cudaStream_t of the tensors' device. Calls enqueue on it, in its CUDA context, and never
  /// wait.
  void* stream = nullptr;
  /// Scratch memory on the tensors' device, aligned to 16 bytes, of the size that the plan asks.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  /// The caller's CPU threads, and how many they are. Null means transom's own pool.
  ParallelFor parallel_for = nullptr;
  int threads = 0;
};

/// The size of transom's own pool. It starts as OMP_NUM_THREADS or, without that, as the number
/// of CPUs that the process's affinity and its cgroup's quota let it use.
void set_num_threads(int threads);
int num_threads();

struct CacheInfo {
  std::int64_t plans = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;
  std::int64_t compiled = 0;  ///< Kernels that this process compiled rather than loaded.
};

CacheInfo cache_info();

/// Forgets the plans in memory. Existing Plan objects and captured CUDA graphs stay valid.
void cache_clear();

}  // namespace transom
