// What the kernels ask of a problem's axes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/arithmetic.hpp"
#include "core/rewrite.hpp"
#include "core/window_problem.hpp"

namespace transom::cpu {

/// Tables of longer axes are built tile by tile, so that cached plans stay small.
inline constexpr std::int64_t kLongestStoredAxis = 8192;

inline bool slides(const core::Axis& axis) { return axis.sampling == core::Sampling::Sliding; }

using core::is_global;

/// Whether neighbouring windows can share an input.
inline bool overlaps(const core::Axis& axis) {
  if (axis.out == 1) return false;
  return slides(axis) ? axis.span() > axis.stride : axis.in % axis.out != 0;
}

/// Whether a gradient adds half-precision values, which takes float32 sums. Where windows do not
/// overlap, their bits can just be copied.
inline bool adds_halves(const core::WindowProblem& problem) {
  return size_of(problem.dtype) == 2 && std::ranges::any_of(problem.axes, overlaps);
}

/// Where output o's window starts, padding included.
inline std::int64_t origin_of(const core::Axis& axis, std::int64_t o) {
  return slides(axis) ? o * axis.stride - axis.pad_before : core::window(axis, o).start;
}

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

inline AxisShape shape_of(const core::WindowProblem& problem, int axis_number) {
  const core::Axis& axis = problem.axes[axis_number];
  if (axis.copies()) return {1, 1, 1};
  const double in = core::real(axis.in);
  const double out = core::real(axis.out);
  const double step = slides(axis) ? core::real(axis.stride) : in / out;
  const double taps = std::min(core::real(axis.taps), in);
  if (!problem.is_backward()) return {step, taps, std::min(core::real(axis.span()), in)};
  const double readers = std::min(std::ceil(taps / step), out);
  return {1 / step, readers, readers};
}

}  // namespace transom::cpu
