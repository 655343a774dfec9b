// A launch of kernels/transpose.cuh, for planners that move a tensor through the workspace.
#pragma once

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {

Launch transposition(DType dtype, Size items, TransposeArguments::Side from,
                     TransposeArguments::Side to);

}  // namespace transom::cuda
