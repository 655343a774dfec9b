// The checks of a tensor's shape, strides and address, and the public helpers that make layouts.
#include "core/layout.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/check.hpp"

namespace transom {
namespace {

TensorSpec dense(DType dtype, const Dims& shape, Device device, const Dims& fastest_first) {
  TensorSpec spec{dtype, device, shape, shape};
  std::int64_t stride = 1;
  for (const std::int64_t axis : fastest_first) {
    spec.strides[static_cast<int>(axis)] = stride;
    stride =
        core::saturating_product(stride, std::max<std::int64_t>(shape[static_cast<int>(axis)], 1));
  }
  return spec;
}

Dims channels_last_order(int rank) {
  Dims order{1};
  for (int axis = rank - 1; axis >= 2; --axis) order.push_back(axis);
  order.push_back(0);
  return order;
}

}  // namespace

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 13> kNames{
      "bool",  "uint8", "uint16",  "uint32",   "uint64",  "int8",   "int16",
      "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  const auto at = static_cast<std::size_t>(dtype);
  return at < kNames.size() ? kNames[at] : "an unknown dtype";
}

TensorSpec contiguous(DType dtype, const Dims& shape, Device device) {
  Dims order;
  for (int axis = shape.size() - 1; axis >= 0; --axis) order.push_back(axis);
  return dense(dtype, shape, device, order);
}

TensorSpec channels_last(DType dtype, const Dims& shape, Device device) {
  if (shape.size() < 2) core::refuse("channels_last", "shape must be (N, C, ...), got ", shape);
  return dense(dtype, shape, device, channels_last_order(shape.size()));
}

std::int64_t element_count(const Dims& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count = core::saturating_product(count, size);
  return count;
}

namespace core {

Extent extent_of(const TensorSpec& spec) {
  if (element_count(spec.shape) == 0) return {};
  const int element = size_of(spec.dtype);
  Extent extent{0, element};
  for (int axis = 0; axis < spec.shape.size(); ++axis) {
    const std::int64_t reach = (spec.shape[axis] - 1) * spec.strides[axis] * element;
    (reach < 0 ? extent.low : extent.high) += reach;
  }
  return extent;
}

bool overlap(const void* a, Extent a_extent, const void* b, Extent b_extent) {
  if (a_extent.empty() || b_extent.empty()) return false;
  const auto at = [](const void* base, std::int64_t offset) {
    return reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset);
  };
  return at(a, a_extent.low) < at(b, b_extent.high) && at(b, b_extent.low) < at(a, a_extent.high);
}

bool is_same_layout(const TensorSpec& a, const TensorSpec& b) {
  if (a.dtype != b.dtype || a.device != b.device || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return element_count(a.shape) == 0;
  }
  return true;
}

bool looks_channels_last(const Dims& shape, const Dims& strides) {
  if (strides[1] == 0) return false;
  std::int64_t bound = 0;
  for (const std::int64_t entry : channels_last_order(shape.size())) {
    const auto axis = static_cast<int>(entry);
    if (shape[axis] == 0 || strides[axis] < bound) return false;
    if (axis == 0 && bound == strides[1]) return false;
    bound = saturating_product(strides[axis], shape[axis]);
  }
  return true;
}

void check_shape(std::string_view op, std::string_view argument, const Dims& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) refuse(op, argument, " must not have a negative size, got ", shape);
    count = saturating_product(count, std::max<std::int64_t>(size, 1));
  }
  if (count >= kSizeLimit) {
    refuse(op, argument, " must have fewer than 2^59 elements, got shape ", shape);
  }
}

void check_tensor(std::string_view op, std::string_view argument, const TensorSpec& spec) {
  if (spec.dtype < DType::Bool || spec.dtype > DType::Float64) {
    refuse(op, argument, " has an unknown dtype");
  }
  if (spec.device.type < DeviceType::Cpu || spec.device.type > DeviceType::Metal ||
      spec.device.index < 0) {
    refuse(op, argument, " is on an unknown device");
  }
  check_shape(op, argument, spec.shape);
  if (spec.strides.size() != spec.shape.size()) {
    refuse(op, argument, " must have one stride per axis, got strides ", spec.strides,
           " for shape ", spec.shape);
  }
  std::int64_t reach = 0;
  for (int axis = 0; axis < spec.shape.size(); ++axis) {
    const std::int64_t stride = std::abs(std::max(spec.strides[axis], -kSizeLimit));
    reach += saturating_product(stride, std::max<std::int64_t>(spec.shape[axis] - 1, 0));
  }
  if (reach >= kSizeLimit) {
    refuse(op, argument, " must span fewer than 2^59 elements, got strides ", spec.strides);
  }
}

void check_matches(std::string_view op, std::string_view argument, const TensorSpec& spec,
                   const TensorSpec& expected) {
  check_tensor(op, argument, spec);
  if (spec.shape != expected.shape) {
    refuse(op, argument, " must have shape ", expected.shape, ", got ", spec.shape);
  }
  if (spec.dtype != expected.dtype) {
    refuse(op, argument, " must have dtype ", expected.dtype, ", got ", spec.dtype);
  }
  if (spec.device != expected.device) {
    refuse(op, argument, " must be on ", expected.device, ", got ", spec.device);
  }
}

void check_writable(std::string_view op, std::string_view argument, const TensorSpec& spec) {
  if (element_count(spec.shape) == 0) return;
  const auto order = [&](int axis) { return std::pair(std::abs(spec.strides[axis]), axis); };
  for (int axis = 0; axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    // One step along an axis must pass everything that the finer axes reach.
    std::int64_t reach = 0;
    for (int other = 0; other < spec.shape.size(); ++other) {
      if (spec.shape[other] > 1 && order(other) < order(axis)) {
        reach += order(other).first * (spec.shape[other] - 1);
      }
    }
    if (order(axis).first <= reach) {
      refuse(op, argument, " must not overlap itself, got strides ", spec.strides, " for shape ",
             spec.shape);
    }
  }
}

void check_address(std::string_view op, std::string_view argument, const void* address, DType dtype,
                   Extent extent) {
  if (extent.empty()) return;
  if (address == nullptr) refuse(op, argument, " must not be null");
  if ((reinterpret_cast<std::uintptr_t>(address) & (size_of(dtype) - 1U)) != 0) {
    refuse(op, argument, " must be aligned to ", size_of(dtype), " bytes, got address ", address);
  }
}

void check_workspace(std::string_view op, const Context& context, std::size_t needed) {
  const auto address = reinterpret_cast<std::uintptr_t>(context.workspace);
  if (address == 0 || address % 16 != 0 || context.workspace_bytes < needed) {
    refuse(op, "workspace must hold ", needed, " bytes and be aligned to 16, got ",
           context.workspace_bytes, " at address ", context.workspace);
  }
}

}  // namespace core
}  // namespace transom
