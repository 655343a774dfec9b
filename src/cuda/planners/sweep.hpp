// The limits and the launch of kernels/sweep.cuh, which is also the first pass of some two_pass
// plans.
#pragma once

#include <optional>
#include <string_view>

#include "cuda/planner.hpp"

namespace transom::cuda {

/// For a maximum or an average. Empty if the device code can run it.
std::optional<std::string_view> why_not_sweep(const core::WindowProblem& problem);

std::optional<Schedule> plan_sweep(const core::WindowProblem& problem, const Hardware& hardware,
                                   int variant);

}  // namespace transom::cuda
