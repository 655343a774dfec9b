// Where a kernel needs the long sums of kernels/sums.cuh. The answer depends on the problem and
// never on a tile, so that variants give the same bits.
#pragma once

#include <numeric>

#include "cuda/planners/tiling.hpp"

namespace transom::cuda {

/// The most plain additions that a term may pass through. A sum may be off by 256 roundings of its
/// terms' magnitude, and weights and divisors take the rest.
inline constexpr Size kMostAdditions = 240;

/// Whether these are averages of so many bytes that a float cannot round them exactly.
inline bool averages_many_bytes(const WindowProblem& problem) {
  return problem.reduction == Reduction::Average && problem.dtype == DType::UInt8 &&
         problem.window_taps() > (1 << 15);
}

inline constexpr std::string_view kTooManyBytes = "it cannot average this many bytes exactly";

/// For the gradient of pooling: along each axis, the most outputs that have a tap on one input.
inline std::array<Size, 3> most_readers(const WindowProblem& problem) {
  std::array<Size, 3> readers{};
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    readers[a] = source_span(problem, a, 1);
    if (axis.sampling != Sampling::Sliding) continue;
    const Size taps_apart = axis.stride / std::gcd(axis.stride, axis.dilation);
    readers[a] = std::min(readers[a], ceil_div(axis.taps, taps_apart));
  }
  return readers;
}

/// For a kernel that sums `taps` down the slices and rows, and then those sums across.
inline bool is_long_down_and_across(const std::array<Size, 3>& taps) {
  return core::saturating_product(taps[kDepth], taps[kHeight]) + taps[kWidth] > kMostAdditions;
}

}  // namespace transom::cuda
