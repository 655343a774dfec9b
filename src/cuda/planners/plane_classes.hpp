// Whether kernels/planes.cuh is the kernel for a problem that it can run.
#pragma once

#include "cuda/planners/plane_passes.hpp"

namespace transom::cuda {

bool suits_planes(const PlanePasses& passes, const Hardware& hardware);

}  // namespace transom::cuda
