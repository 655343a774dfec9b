// The kinds of arithmetic that fold a window's taps in the lanes of a vector. `reducer_of` in
// axes.hpp gives the one for a problem.
#pragma once

#include <cstdint>

#include "core/axis_window.hpp"

namespace transom::cpu::simd {

/// How the taps of a window are combined.
enum class Reducer : std::uint8_t {
  Sum,
  FixedPoint,  // A weighted sum of uint8, rounded back to uint8.
  Max,
  ArgMax,  // Also finds the winning tap's label, plus the label that its source came with.
  Match,   // The gradient of ArgMax: keeps a value only for the tap that its label names.
};

constexpr bool has_labels(Reducer reducer) { return reducer >= Reducer::ArgMax; }

/// In scratch memory, a label takes as much room as its value.
constexpr int floats_per_element(Reducer reducer) { return has_labels(reducer) ? 2 : 1; }

/// Rows or planes that are folded side by side. Jobs run fastest on a multiple of them.
inline constexpr int kBundle = 4;

using core::AxisWindow;
using core::Tap;

}  // namespace transom::cpu::simd
