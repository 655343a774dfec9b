// The rewrites of a window problem that hold on every device.
#include "core/rewrite.hpp"

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"

namespace transom::core {
namespace {

bool divides_by_taps(const Axis& axis) {
  return axis.sampling == Sampling::Sliding && divisor<std::int64_t>(axis, 0) == axis.taps &&
         divisor(axis, axis.out - 1) == axis.taps;
}

bool slides_by_one(const Axis& axis) {
  return axis.sampling == Sampling::Sliding && axis.dilation == 1 &&
         (axis.stride == 1 || axis.out == 1) && axis.in + axis.pad_before - axis.out < axis.taps;
}

}  // namespace

WindowProblem with_global_axes_sorted(WindowProblem problem) {
  if (problem.reduction != Reduction::Average || !std::ranges::all_of(problem.axes, is_global)) {
    return problem;
  }
  const auto& steps = problem.input().axis;
  for (const auto& [outer, inner] :
       {std::pair(kDepth, kHeight), {kDepth, kWidth}, {kHeight, kWidth}}) {
    const bool are_long = problem.axes[outer].in > 1 && problem.axes[inner].in > 1;
    if (!are_long || steps[outer] <= 0 || steps[outer] >= steps[inner]) continue;
    std::swap(problem.axes[outer], problem.axes[inner]);
    // The output has one position, so its strides mean nothing.
    auto& input = problem.is_backward() ? problem.result : problem.source;
    std::swap(input.axis[outer], input.axis[inner]);
  }
  return problem;
}

WindowProblem with_global_axes_joined(WindowProblem problem) {
  const Strides& input = problem.input();
  Axis& row = problem.axes[kWidth];
  for (const int outer : {kHeight, kDepth}) {
    Axis& axis = problem.axes[outer];
    const bool follows = axis.in == 1 || input.axis[outer] == row.in * input.axis[kWidth];
    if (!is_global(row) || !is_global(axis) || !follows) break;
    row.in = row.taps = row.stride = row.in * axis.in;
    axis = Axis{};
    for (Strides* strides : problem.operands()) strides->axis[outer] = 0;
  }
  return problem;
}

WindowProblem with_planes_as_windows(WindowProblem problem) {
  auto& [depth, height, row] = problem.axes;
  if (!is_unit(depth) || !is_unit(height) || !is_global(row) || problem.batch > 1 ||
      problem.inner > 1 || problem.index_form == Indices::Flat ||
      problem.input().plane != row.in * problem.input().axis[kWidth]) {
    return problem;
  }
  row.stride = row.in;
  row.in *= problem.planes;
  row.out = std::exchange(problem.planes, 1);
  for (Strides* strides : problem.operands()) {
    if (strides != &problem.input()) strides->axis[kWidth] = strides->plane;
    strides->plane = 0;
  }
  return problem;
}

WindowProblem with_planes_and_inner_swapped(WindowProblem problem) {
  std::swap(problem.planes, problem.inner);
  for (Strides* strides : problem.operands()) std::swap(strides->plane, strides->inner);
  return problem;
}

WindowProblem with_one_divisor(WindowProblem problem) {
  if (problem.reduction == Reduction::Average && problem.divisor_override == 0 &&
      problem.window_taps() < kSizeLimit && std::ranges::all_of(problem.axes, divides_by_taps)) {
    problem.divisor_override = problem.window_taps();
  }
  return problem;
}

WindowProblem forward_of(WindowProblem problem) {
  if (problem.is_backward()) std::swap(problem.source, problem.result);
  problem.pass = Pass::Forward;
  return problem;
}

bool is_mirrored_average(const WindowProblem& problem) {
  return problem.reduction == Reduction::Average && problem.is_backward() &&
         std::ranges::all_of(problem.axes, slides_by_one) &&
         with_one_divisor(problem).divisor_override != 0;
}

WindowProblem mirrored(WindowProblem gradient) {
  if (!is_mirrored_average(gradient)) return gradient;
  WindowProblem average = with_one_divisor(gradient);
  average.pass = Pass::Forward;
  for (Axis& axis : average.axes) {
    axis.stride = 1;
    axis.pad_after = axis.in + axis.pad_before - axis.out;
    axis.pad_before = axis.taps - 1 - axis.pad_before;
    std::swap(axis.in, axis.out);
  }
  return average;
}

}  // namespace transom::core
