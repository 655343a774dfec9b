// Plans the kernels that read every tap of a result from the table, in one launch:
// kernels/nearest.metal, stencil.metal and route.metal.
#include <algorithm>
#include <utility>

#include "core/axis_table.hpp"
#include "metal/planners/tables.hpp"

namespace transom::metal {
namespace {

Schedule with_table(const WindowProblem& problem, Launch launch) {
  Schedule schedule{{std::move(launch)}};
  add_table(problem, schedule);
  return schedule;
}

Size strip_rows(const WindowProblem& problem) { return is_unit(problem.axes[kHeight]) ? 1 : 4; }

Estimate estimate_nearest(const WindowProblem& problem) {
  const bool copies = problem.axes[kWidth].picks() ||
                      (problem.resizes != 0 && std::ranges::all_of(problem.axes, &Axis::copies));
  if (problem.pass != Pass::Forward || !copies) {
    return Estimate::declined("it runs resizing that copies one input to each output");
  }
  return table_refusal(problem).value_or(Estimate::suited());
}

Schedule plan_nearest(const WindowProblem& problem, int /*variant*/) {
  return with_table(problem, launch_of(problem, "nearest", strip_rows(problem)));
}

Estimate estimate_stencil(const WindowProblem& problem) {
  if (const auto refusal = table_refusal(problem)) return *refusal;
  if (!problem.is_backward() && problem.axes[kWidth].picks()) {
    return Estimate::declined("nearest copies elements");
  }
  if (!is_floating(problem.dtype) && !problem.is_fixed_point()) {
    return Estimate::declined("it rounds after each axis");
  }
  for (int a = 0; a < 3; ++a) {
    if (core::AxisTable(problem, a).most_taps() > kMostStencilTaps) {
      return Estimate::declined("the weights do not fit in registers");
    }
  }
  return Estimate::suited();
}

Schedule plan_stencil(const WindowProblem& problem, int /*variant*/) {
  const bool has_two_taps = !problem.is_backward() && problem.sampling() == core::Sampling::Linear;
  const Axis& height = problem.axes[kHeight];
  // An enlargement moves so few bytes for each output that finding a strip would cost as much.
  const Size rows = has_two_taps && height.out > height.in ? 8 : strip_rows(problem);
  Launch launch = launch_of(problem, "stencil", rows);
  launch.shader.alias("Sum", is_floating(problem.dtype) ? "float" : "int")
      .constant("kTaps", has_two_taps ? 2 : kMostStencilTaps)
      .flag("kHasDepth", !is_unit(problem.axes[kDepth]))
      .flag("kDivides", problem.reduction == Reduction::Average);
  return with_table(problem, std::move(launch));
}

Estimate estimate_route(const WindowProblem& problem) {
  if (problem.pass == Pass::Forward || !is_floating(problem.dtype)) {
    return Estimate::declined("it runs the derivatives of max pooling");
  }
  return table_refusal(problem).value_or(Estimate::suited());
}

Schedule plan_route(const WindowProblem& problem, int /*variant*/) {
  Launch launch = launch_of(problem, "route", 1);
  launch.shader.flag("kGathers", problem.pass == Pass::Select);
  return with_table(problem, std::move(launch));
}

}  // namespace

constinit const Planner kNearest = Planner::for_windows<estimate_nearest, plan_nearest>(
    "nearest", {Reduction::Average, Reduction::Resize});
constinit const Planner kStencil = Planner::for_windows<estimate_stencil, plan_stencil>(
    "stencil", {Reduction::Average, Reduction::Resize});
constinit const Planner kRoute =
    Planner::for_windows<estimate_route, plan_route>("route", {Reduction::Max});

}  // namespace transom::metal
