// The Metal kernels' planners. They are pure functions, so they run and are tested without a Mac.
#pragma once

#include <array>

#include "core/kernel.hpp"
#include "metal/schedule.hpp"

namespace transom::metal {

/// Each has one variant, and ignores the number that it is given.
using Planner = core::BasicKernel<Schedule>;

extern const Planner kLinear;
extern const Planner kStrip;
extern const Planner kNearest;
extern const Planner kStencil;
extern const Planner kRoute;
extern const Planner kPasses;

/// In the order that breaks ties between estimates.
inline const auto& planners() {
  static const std::array kPlanners{kLinear, kStrip, kNearest, kStencil, kRoute, kPasses};
  return kPlanners;
}

}  // namespace transom::metal
