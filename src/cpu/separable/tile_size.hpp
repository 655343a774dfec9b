// The size of the tiles that a pipeline takes through its stages.
#pragma once

#include <cstdint>

#include "cpu/box.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// The largest tile of `sizes` whose scratch memory fits the budget, unless overlapping windows or
/// the vectors need a larger one.
Sizes choose_tile(const AxisOrder& order, const Sizes& sizes, int64_t budget_bytes);

inline constexpr int64_t kUsualTileBudget = 48 << 10;

/// What a tile takes when it is chosen for that budget.
double usual_scratch_bytes(const AxisOrder& order);

}  // namespace transom::cpu
