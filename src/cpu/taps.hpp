// The terms of one result along one axis, for sums and their gradients.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"

namespace transom::cpu {

/// Source positions `start`, `start + 1`, ..., one for each weight.
struct Taps {
  std::int64_t start = 0;
  std::vector<double> weights;
};

/// The inputs of output o. An average's weights are 1; `fixed_point` makes weights integers.
void find_taps(const core::Axis& axis, std::int64_t o, bool fixed_point, Taps& taps);

/// The outputs that read input i.
void find_readers(const core::Axis& axis, std::int64_t i, Taps& taps);

/// The fractional bits of an axis's fixed-point weights.
inline int fraction_bits(const core::Axis& axis) {
  return axis.copies() ? 0 : static_cast<int>(axis.shift);
}

}  // namespace transom::cpu
