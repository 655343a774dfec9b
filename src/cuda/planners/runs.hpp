// Chooses how many neighbouring windows a thread folds at once, for kernels/runs.cuh.
#pragma once

#include <cstdlib>

#include "cuda/planners/sums.hpp"

namespace transom::cuda {

/// The windows that a thread folds at once, whose starts span at most `longest` inputs. A short
/// axis is cut evenly if `evens`.
inline Size run_along(const Axis& axis, Size longest, bool evens = true) {
  if (axis.sampling != Sampling::Sliding) return 1;
  const Size sharing_a_core = ceil_div(axis.taps, axis.stride);
  const Size most = std::max<Size>(
      axis.taps <= 3 ? 8 / axis.stride : std::min(sharing_a_core, longest / axis.stride), 1);
  return evens && axis.out <= 4 * most ? even_share(axis.out, most) : most;
}

/// Whether the kernels can step by this many elements.
inline bool fits_in_bytes(Size stride, DType dtype) {
  return std::abs(stride) <= INT32_MAX / size_of(dtype);
}

/// The most additions that a term passes through along one axis. Two axes leave room for a depth.
inline constexpr Size kMostRunAdditions = kMostAdditions / 2 - 8;

/// Gives the stub a type for runs of `length` windows along an axis.
inline void add_run(Stub& stub, const char* name, const WindowProblem& problem, int a,
                    Size length) {
  const Axis& axis = problem.axes[a];
  const bool long_sum = problem.reduction == Reduction::Average && axis.taps > kMostRunAdditions;
  const bool shares = length > 1;
  stub.alias(name, "Run",
             {length, shares ? axis.taps : 0, shares ? axis.stride : 0, long_sum ? 1 : 0});
}

}  // namespace transom::cuda
