// The checked sizes and strides of a call of `linear`, as planners see them.
#pragma once

#include <cstdint>

#include "transom/tensor.hpp"

namespace transom::core {

/// result[m, n] = sum over k of source[m, k] * weight[n, k], plus bias[m, n].
struct Product {
  /// Element strides.
  struct Matrix {
    std::int64_t row = 0;
    std::int64_t column = 0;
  };

  Device device;
  DType dtype = DType::Float32;
  std::int32_t has_bias = 0;  // Not a bool, which would leave padding; see `bytes_of`.
  std::int64_t rows = 0;
  std::int64_t in_features = 0;
  std::int64_t out_features = 0;
  Matrix source;
  Matrix weight;
  Matrix bias;
  Matrix result;

  [[nodiscard]] std::int64_t result_elements() const { return rows * out_features; }
};

}  // namespace transom::core
