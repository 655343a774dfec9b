// The jobs of `signal_pool`: a piece of one row, in float32 or float64, a window at a time.
#pragma once

#include <cstdint>
#include <span>

#include "core/axis_window.hpp"
#include "core/window.hpp"
#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

struct SignalWindows {
  Reducer reducer;
  DType lanes;
  std::span<const core::AxisWindow> windows;  // Those of the forward pass, one for each output.
  core::Tap step;
  core::Range<std::int64_t> inputs;  // The positions that the inputs, or their gradient, hold.
  const void* source;
  void* result;
  std::int32_t* labels;  // For ArgMax.
};

void pool_windows(const SignalWindows& job);

/// The gradient of an average. Windows may reach past the inputs.
void spread_windows(const SignalWindows& job);

/// Maxima of whole sliding windows, which need no table. The first starts at `source`.
struct SignalMaxima {
  DType lanes;
  std::int64_t count;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  const void* source;
  void* result;
};

void slide_maxima(const SignalMaxima& job);

}  // namespace transom::cpu::simd
