// Sums the gradients of streaks: outputs, one below another, whose indices name the same input.
#pragma once

#include <cstdint>

namespace transom::cpu::simd {

/// `ends` needs this many entries more than a row has.
inline constexpr std::int64_t kStreakPadding = 16;

/// One row of outputs. Only the low 32 bits of indices are compared.
struct StreakRow {
  std::int64_t length;
  const float* gradients;
  const std::int64_t* indices;
  const std::int64_t* next_indices;  // Null in the last row, where every streak ends.
  float* sums;                       // The gradients are added to these.
  std::int32_t* ends;                // Gets the elements whose streaks end in this row.
};

/// Returns the number of ends.
std::int64_t extend_streaks(const StreakRow& job);

}  // namespace transom::cpu::simd
