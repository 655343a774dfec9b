// Rewrites of a window problem that hold on every device. Each gives a problem over the same
// buffers, and returns its argument where it does not apply. A planner picks those that suit its
// kernel. The rewrite for tensors in opposite layouts, which needs a copy, is in opposed.hpp.
#pragma once

#include "core/window_problem.hpp"

namespace transom::core {

/// Whether the axis is one that a problem of lower rank was padded with.
inline bool is_unit(const Axis& axis) { return axis.in == 1 && axis.copies(); }

/// Whether one window holds the whole axis, tap t being input t.
inline bool is_global(const Axis& axis) {
  return axis.pools() && axis.out == 1 && axis.taps == axis.in && axis.dilation == 1 &&
         axis.pad_before == 0;
}

/// Gives the axes of a global average the order that they have in the input's memory, so that those
/// of a transposed view can be joined too.
WindowProblem with_global_axes_sorted(WindowProblem problem);

/// Joins the height, and then the depth, to the width while both are global and the input has no
/// gap between them, so that global pooling reads one long row. Indices keep their values.
WindowProblem with_global_axes_joined(WindowProblem problem);

/// Joins such rows, if they are planar, into one row with a window per plane.
WindowProblem with_planes_as_windows(WindowProblem problem);

/// Calls the planes `inner` and the reverse, for a kernel whose lanes run along one of them.
WindowProblem with_planes_and_inner_swapped(WindowProblem problem);

/// Sets `divisor_override` in an average whose windows all divide by their full number of taps.
WindowProblem with_one_divisor(WindowProblem problem);

/// The forward problem whose gradient this is. Its source is the gradient's result.
WindowProblem forward_of(WindowProblem problem);

/// Whether this is the gradient of an average whose windows are a step apart, reach the input's end
/// and have one divisor, without dilation. Such a gradient is itself an average.
bool is_mirrored_average(const WindowProblem& problem);

/// That average, whose padding makes up the rest of each window.
WindowProblem mirrored(WindowProblem gradient);

}  // namespace transom::core
