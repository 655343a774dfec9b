// Dot products of a few rows of input with a panel of weight rows.
#pragma once

#include <cstdint>

#include "transom/tensor.hpp"

namespace transom::cpu::simd {

inline constexpr int kMostDotRows = 16;
inline constexpr int kPanelRows = 12;
/// Packed rows are padded with zeros to a multiple of this many elements.
inline constexpr int kDotPadding = 32;

/// Puts padded 16-bit input in the form that `dot` takes. It takes wider dtypes as they are.
void widen_for_dot(DType dtype, const void* input, float* widened, std::int64_t elements);

/// A product has one vector of partial sums, whatever is computed beside it, so its bits depend on
/// nothing but its two rows.
struct Dots {
  DType dtype;
  const void* packed;
  std::int64_t packed_pitch;
  int rows;
  const void* weights;  // Each row is dense.
  std::int64_t weight_pitch;
  int weight_rows;
  std::int64_t next_panel;  // From `weights` to those of the next job.
  bool streams;             // Whether the weights are too large for the cache.
  bool is_serial;           // For one row of input: the weights are read a row at a time.
  std::int64_t length;
  void* sums;  // Lanes, [rows][kPanelRows].
};

void dot(const Dots& job);

}  // namespace transom::cpu::simd
