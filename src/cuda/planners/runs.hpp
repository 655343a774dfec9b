// Chooses the runs of kernels/runs.cuh.
#pragma once

#include <cstdlib>
#include <string>

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

/// The windows that a thread folds at once, whose starts span at most `longest` inputs.
inline Size run_along(const Axis& axis, Size longest) {
  if (axis.sampling != Sampling::Sliding) return 1;
  const Size sharing_a_core = ceil_div(axis.taps, axis.stride);
  const Size most = std::max<Size>(
      axis.taps <= 3 ? 8 / axis.stride : std::min(sharing_a_core, longest / axis.stride), 1);
  return axis.out <= 4 * most ? even_share(axis.out, most) : most;
}

/// Whether the kernels can step by this many elements.
inline bool fits_in_bytes(Size stride, DType dtype) {
  return std::abs(stride) <= INT32_MAX / size_of(dtype);
}

inline std::string run_type(const Axis& axis, Size length) {
  return length == 1 ? "Run<1, 0, 0>"
                     : concat("Run<", length, ", ", axis.taps, ", ", axis.stride, ">");
}

}  // namespace transom::cuda
