// Plans kernels/strip.metal: pooling with small windows.
#include <algorithm>
#include <numeric>

#include "metal/planners/windows.hpp"

namespace transom::metal {
namespace {

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = common_refusal(problem)) return *refusal;
  const auto slides = [](const Axis& axis) { return axis.sampling == core::Sampling::Sliding; };
  if (problem.pass != Pass::Forward || !std::ranges::all_of(problem.axes, slides) ||
      (problem.reduction == Reduction::Average && !is_floating(problem.dtype))) {
    return Estimate::declined("it runs forward pooling with equal windows");
  }
  const auto& [depth, height, width] = problem.axes;
  const auto is_long = [](const Axis& axis) { return axis.span() > 32 || axis.stride > 16; };
  if (depth.taps > 8 || height.taps * width.taps > 64 ||
      std::ranges::any_of(problem.axes, is_long)) {
    return Estimate::declined("the window does not fit in registers");
  }
  return Estimate::suited();
}

Schedule plan(const WindowProblem& problem, int /*variant*/) {
  const auto& [depth, height, width] = problem.axes;
  const Size common = std::gcd(height.stride, height.dilation);
  const Size hop = height.stride / common;
  // As many rows as keep the unrolled loads few, if their windows share or adjoin.
  Size rows = hop > height.taps || height.out < 4 ? 1 : 8;
  while (rows > 1 && ((rows - 1) * hop + height.taps) * width.taps > (hop == 1 ? 128 : 64))
    rows /= 2;
  const Size pitch = rows > 1 ? height.dilation / common : 1;

  Launch launch = launch_of(problem, "strip", rows);
  launch.numbers =
      numbers_of(problem, {depth.out, ceil_div(height.out, rows * pitch) * pitch, width.out});
  launch.shader.constant("kPitch", pitch)
      .constant("kHop", hop)
      .constant("kRowTaps", height.taps)
      .constant("kColumnTaps", width.taps)
      .constant("kColumnDilation", width.dilation)
      .flag("kHasDepth", !is_unit(depth))
      .flag("kDenseRows", problem.source.axis[kWidth] == 1)
      .flag("kSelects", problem.reduction == Reduction::Max)
      .flag("kHasIndices", problem.has_indices());
  return {{launch}};
}

}  // namespace

constinit const Planner kStrip =
    Planner::for_windows<estimate, plan>("strip", {Reduction::Max, Reduction::Average});

}  // namespace transom::metal
