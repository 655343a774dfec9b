// The fitted constants of the CUDA planners' estimates. benchmarks/refit.py rewrites them.
#pragma once

#include "core/cost_table.hpp"

namespace transom::cuda {

struct Costs : core::CostTable {};

inline Costs& costs() {
  static auto* const table = new Costs;
  return *table;
}

}  // namespace transom::cuda
