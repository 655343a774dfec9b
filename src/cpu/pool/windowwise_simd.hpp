// Pools wide windows of planar data, with neighbouring taps in the lanes of a vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/pool/gather_simd.hpp"
#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// A window as runs of adjacent taps. Each run is some whole vectors, and some lanes of one more.
/// Its shape lists where the runs start.
struct Patch : Reach {
  std::int32_t whole = 0;      // The taps of a run that are in whole vectors.
  std::int32_t rest = 0;       // The others.
  std::int32_t rest_lane = 0;  // Where those start in their vector, which ends inside the row.
};

/// The results of a plane, one for each patch, are adjacent. So are their indices.
struct Patches {
  Reducer reducer = Reducer::Sum;
  bool in_blocks = false;  // For a Sum; see blocks.hpp.
  DType dtype = DType::Float32;
  std::span<const Patch> patches;
  std::span<const std::span<const Tap>> shapes;
  std::int64_t planes = 0;
  Steps plane_steps;
  const void* source = nullptr;
  std::int64_t ahead = 0;  // How many bytes ahead to fetch, if any.
  void* result = nullptr;
  std::byte* indices = nullptr;
  int index_bytes = 0;
};

/// The most results of a job, which keeps a vector for each on the stack.
inline constexpr std::int64_t kMostPatchResults = 128;

void pool_patches(const Patches& job);

/// The gradient of a Sum whose patches cover each plane once, with runs of at least a vector.
/// Here the source has an element for each patch, and the job may be of any size.
void fill_patches(const Patches& job);

}  // namespace transom::cpu::simd
