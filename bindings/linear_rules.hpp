// The products that are left to the array library, because its own matrix product is faster.
#pragma once

#include <string_view>

#include "transom/tensor.hpp"

namespace transom::python {

inline constexpr std::int64_t kMaxLinearRows = 16;
inline constexpr std::string_view kLargeBatch = "linear: more than 16 rows";
inline constexpr std::string_view kSlowWeight = "linear: PyTorch is faster for this weight";

/// Every way into `linear` but a plan hands these off.
bool is_large_batch(const TensorSpec& input);

/// `enable()` hands these off. Only the weight, a matrix, has a say, so that the bits of a row do
/// not depend on its batch.
bool is_slow_weight(const TensorSpec& weight);

}  // namespace transom::python
