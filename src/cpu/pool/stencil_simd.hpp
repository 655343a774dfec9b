// Pools small windows at a stride of 1 in one pass, with a few rows' folds in registers.
#pragma once

#include <cstdint>

#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// The source rows that are folded together. They give the results whose windows they hold.
inline constexpr int kStencilRows = 10;
inline constexpr int kTallestStencil = 5;

/// Positions along the width count elements, and rows are at least a vector long.
struct Stencil {
  struct Axis {
    std::int64_t sources = 0;
    std::int64_t taps = 0;
    std::int64_t tap_step = 1;  // Only the width's may be longer.
    std::int64_t before = 0;    // From a result's first tap to its own position.
    /// The results to write. Along the width, they are at least a vector.
    std::int64_t first = 0;
    std::int64_t last = 0;
    /// The axis's factor of each result's divisor or, in a gradient, of each source's weight.
    /// It can be read kStencilRows past either end.
    const float* factors = nullptr;
  };

  Reducer reducer = Reducer::Sum;  // Or Max.
  bool is_gradient = false;
  DType dtype = DType::Float32;
  bool looks_ahead = false;  // Whether to fetch the next rows meanwhile.
  Axis height;
  Axis width;
  const void* source = nullptr;
  std::int64_t source_pitch = 0;
  void* result = nullptr;
  std::int64_t result_pitch = 0;
};

void stencil(const Stencil& job);

}  // namespace transom::cpu::simd
