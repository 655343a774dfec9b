// Checks and facts about one tensor's shape and strides.
#pragma once

#include <cstdint>
#include <string_view>

#include "transom/runtime.hpp"
#include "transom/tensor.hpp"

namespace transom::core {

/// The bytes that a tensor touches, as offsets [low, high) from its address.
struct Extent {
  std::int64_t low = 0;
  std::int64_t high = 0;

  [[nodiscard]] bool empty() const { return low == high; }
};

/// For a checked tensor.
Extent extent_of(const TensorSpec& spec);
bool overlap(const void* a, Extent a_extent, const void* b, Extent b_extent);

/// Equal, but for the strides of axes that have no second element.
bool is_same_layout(const TensorSpec& a, const TensorSpec& b);

/// PyTorch's reading of an (N, C, ...) tensor's strides as channels-last.
bool looks_channels_last(const Dims& shape, const Dims& strides);

/// Sizes are not negative, and their product does not overflow.
void check_shape(std::string_view op, std::string_view argument, const Dims& shape);
void check_tensor(std::string_view op, std::string_view argument, const TensorSpec& spec);
/// The same dtype, device and shape as `expected`; any strides.
void check_matches(std::string_view op, std::string_view argument, const TensorSpec& spec,
                   const TensorSpec& expected);
/// No two elements share an address.
void check_writable(std::string_view op, std::string_view argument, const TensorSpec& spec);
/// Not null, and aligned to its elements, unless the tensor is empty.
void check_address(std::string_view op, std::string_view argument, const void* address, DType dtype,
                   Extent extent);
void check_workspace(std::string_view op, const Context& context, std::size_t needed);

}  // namespace transom::core
