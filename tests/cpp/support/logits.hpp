// Checks the fused operators against their two steps in float64, on the CPU or an emulated GPU.
#pragma once

#include <cstdint>

#include "transom/transom.hpp"

namespace transom::test {

struct LogitCase {
  TensorSpec input;
  Dims size;
  InterpolateCrossEntropy op{};
  std::uint64_t seed = 0;  // Of the values, the other layouts and the labels' dtype.
};

LogitCase random_logit_case(std::uint64_t seed);

/// The argmax, the loss and the gradient. With `repeats`, each must also have the same bits from
/// every variant and from another number of threads.
void check_logits(const LogitCase& problem, Device device, bool repeats = true);

}  // namespace transom::test
