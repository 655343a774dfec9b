// What the planners ask of a window problem: its reducer, and how each axis's windows lie.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/simd/reducer.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// Tables of longer axes are built tile by tile, so that cached plans stay small.
inline constexpr int64_t kLongestStoredAxis = 8192;

/// The arithmetic that the problem's reduction takes, in its pass and dtype.
inline simd::Reducer reducer_of(const WindowProblem& problem) {
  using simd::Reducer;
  if (problem.reduction == Reduction::Max) {
    if (problem.is_backward()) return Reducer::Match;
    return problem.has_indices() ? Reducer::ArgMax : Reducer::Max;
  }
  const bool is_bytes = problem.reduction == Reduction::Resize && problem.dtype == DType::UInt8;
  return is_bytes ? Reducer::FixedPoint : Reducer::Sum;
}

inline bool slides(const Axis& axis) { return axis.sampling == core::Sampling::Sliding; }

/// How an axis's results lie over its source, on average.
struct AxisShape {
  double step;  // Source positions per result.
  double taps;  // Per result.
  double span;  // From a result's first tap to its last.

  /// The source positions under `results` neighbours, and how many of them are read.
  [[nodiscard]] double reach(double results) const { return (results - 1) * step + span; }
  [[nodiscard]] double used(double results) const {
    return std::min(reach(results), results * taps);
  }
};

inline AxisShape shape_of(const WindowProblem& problem, int axis_number) {
  const Axis& axis = problem.axes[axis_number];
  if (axis.copies()) return {1, 1, 1};
  const double in = real(axis.in);
  const double out = real(axis.out);
  const double step = slides(axis) ? real(axis.stride) : in / out;
  const double taps = std::min(real(axis.taps), in);
  if (!problem.is_backward()) return {step, taps, std::min(real(axis.span()), in)};
  const double readers = std::min(std::ceil(taps / step), out);
  return {1 / step, readers, readers};
}

/// The taps of a typical window over these axes.
inline double taps_of(const WindowProblem& problem, int first_axis, int last_axis) {
  double taps = 1;
  for (int axis = first_axis; axis <= last_axis; ++axis) taps *= shape_of(problem, axis).taps;
  return taps;
}

}  // namespace transom::cpu
