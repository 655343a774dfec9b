// Products of a few rows of input with weights whose columns are dense. A lane holds one result.
#pragma once

#include <cstdint>

#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// A row of `sums` is padded to a multiple of this many lanes.
inline constexpr std::int64_t kColumnPadding = 64;

/// A result adds its terms in blocks of a fixed length, whatever is computed beside it, so its bits
/// depend on nothing but its two rows. Pitches are in elements.
struct ColumnProducts {
  DType dtype;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t features;  // At least a vector.
  const void* input;      // Lanes, [rows][length].
  const void* weights;    // [length][features].
  std::int64_t weight_pitch;
  const void* bias;  // [rows][features], or null.
  std::int64_t bias_pitch;
  void* result;  // [rows][features].
  std::int64_t result_pitch;
  void* sums;  // Scratch lanes, [rows][padded features].
};

void multiply_columns(const ColumnProducts& job);

}  // namespace transom::cpu::simd
