// Problems that between them reach every CUDA kernel, in both layouts.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "core/call.hpp"
#include "transom/transom.hpp"

namespace transom::test {

struct Sample {
  std::string kernel;
  std::optional<Operator> op;  // Empty for linear.
  TensorSpec input;
  bool backward = false;
  std::int64_t out_features = 0;
  // The output, or its gradient, is not in the layout of the input; or linear's weight is
  // transposed.
  bool opposed = false;

  /// The call with every tensor on `device`.
  [[nodiscard]] core::Call call(Device device) const;
};

std::ostream& operator<<(std::ostream& out, const Sample& sample);

const std::vector<Sample>& samples();

/// Sums that are too long for plain additions, for every kernel that takes them. All weights are 1.
const std::vector<Sample>& long_sums();

/// A small problem of any kind, for no kernel in particular.
Sample random_sample(unsigned seed);

}  // namespace transom::test
