// Keeps new sizes from compiling anything. A problem first runs its planner's flexible variant, and
// gets the default one, which is fitted to its sizes, only once it repeats.
#pragma once

#include <memory>

#include "cuda/planner.hpp"

namespace transom::cuda {

/// The run that starts compiling in the background. Among random sizes, fewer recur by chance.
inline constexpr int kRunsBeforeFitting = 4;

std::unique_ptr<core::Program> make_fitting_program(const Gpu& gpu, const Planner& planner,
                                                    const core::Problem& problem);

}  // namespace transom::cuda
