// From an operator's arguments and tensors to a canonical problem.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layout.hpp"
#include "core/problem.hpp"
#include "transom/plan.hpp"

namespace transom::core {

/// In the order of Buffers' members.
enum Operand {
  kSource,
  kResult,
  kIndices,
  kWeight,
  kBias,
  kTarget,
  kStatistics,
  kGradOutput,
  kOperandCount
};

/// Element offsets of one run of the problem.
struct Repeat {
  std::int64_t source = 0;
  std::int64_t result = 0;
  std::int64_t bias = 0;
};

struct Call {
  /// A leading axis of `linear` whose strides do not merge with the problem's rows.
  struct Loop {
    std::int64_t count = 1;
    Repeat step;
  };

  std::string name;
  Problem problem;
  std::array<std::optional<TensorSpec>, kOperandCount> tensors;
  std::vector<Loop> loops;
  std::int64_t flops = 0;
};

/// `grad_output` is given for Pass::Backward only.
Call window_call(const Operator& op, Pass pass, const TensorSpec& input,
                 const TensorSpec* grad_output, const PlanOptions& options);

Call linear_call(const TensorSpec& input, const TensorSpec& weight, const TensorSpec* bias,
                 const PlanOptions& options);

/// `grad_output` is given for the gradient only.
Call cross_entropy_call(const InterpolateCrossEntropy& op, const TensorSpec& input,
                        const TensorSpec& target, const TensorSpec* weight,
                        const TensorSpec* grad_output, const PlanOptions& options);

Call argmax_call(const InterpolateArgmax& op, const TensorSpec& input, const PlanOptions& options);

}  // namespace transom::core
