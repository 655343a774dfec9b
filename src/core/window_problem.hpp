// The checked, canonical form of a pooling or resize call, or of its gradient.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/reduction.hpp"
#include "core/window.hpp"
#include "transom/operators.hpp"
#include "transom/tensor.hpp"

namespace transom::core {

using Axis = BasicAxis<std::int64_t>;

enum class Pass : std::int32_t { Forward, Backward, Select };

inline constexpr int kDepth = 0;
inline constexpr int kHeight = 1;
inline constexpr int kWidth = 2;

/// Element strides of a tensor seen as [batch, planes, depth, height, width, inner]. An axis of
/// size 1 has the stride that it would have in a dense tensor, so it never hides density.
struct Strides {
  std::int64_t batch = 0;
  std::int64_t plane = 0;
  std::array<std::int64_t, 3> axis{};
  std::int64_t inner = 0;

  bool operator==(const Strides&) const = default;
};

/// Has no padding bytes, so that it can be compared and hashed as memory.
struct WindowProblem {
  Reduction reduction = Reduction::Max;
  Pass pass = Pass::Forward;
  DType dtype = DType::Float32;
  Indices index_form = Indices::None;
  DType index_dtype = DType::Int64;
  std::int32_t resizes = 0;  // The call is interpolate, whose sizes may be new each time.
  Device device;

  // Channels are `inner` if they vary fastest in the source, and otherwise `planes`. The batch is
  // merged into the planes whenever all strides allow it.
  std::int64_t batch = 1;
  std::int64_t planes = 1;
  std::int64_t inner = 1;
  std::array<Axis, 3> axes{};
  std::int64_t divisor_override = 0;  // Zero means none.
  Strides source;  // What the kernel reads: the input, or for a gradient the output's gradient.
  Strides result;  // What it writes: the output, or the input's gradient.
  Strides indices;

  /// The operand with the size of the forward's input, and the one with the size of its output.
  [[nodiscard]] const Strides& input() const { return is_backward() ? result : source; }
  [[nodiscard]] const Strides& output() const { return is_backward() ? source : result; }
  [[nodiscard]] std::array<Strides*, 3> operands() { return {&source, &result, &indices}; }

  [[nodiscard]] bool is_backward() const { return pass == Pass::Backward; }
  [[nodiscard]] bool has_indices() const { return index_form != Indices::None; }
  [[nodiscard]] Sampling sampling() const { return axes[kWidth].sampling; }
  /// Whether this is uint8 filtering, which rounds after each axis.
  [[nodiscard]] bool is_fixed_point() const {
    return reduction == Reduction::Resize && dtype == DType::UInt8 && !axes[kWidth].picks();
  }
  [[nodiscard]] std::int64_t source_size(int axis) const {
    return is_backward() ? axes[axis].out : axes[axis].in;
  }
  [[nodiscard]] std::int64_t result_size(int axis) const {
    return is_backward() ? axes[axis].in : axes[axis].out;
  }
  /// Whether width x inner is one unbroken run of memory.
  [[nodiscard]] bool has_dense_rows(const Strides& strides) const {
    return strides.inner == 1 && strides.axis[kWidth] == inner;
  }
  /// The same, for every tensor of the problem.
  [[nodiscard]] bool has_dense_rows() const {
    return has_dense_rows(source) && has_dense_rows(result) &&
           (!has_indices() || has_dense_rows(indices));
  }
  [[nodiscard]] std::int64_t source_elements() const;
  [[nodiscard]] std::int64_t result_elements() const;
  /// The product of the axes' taps, saturating. A window offset is
  /// (depth tap * height taps + height tap) * width taps + width tap, where skipped taps count.
  [[nodiscard]] std::int64_t window_taps() const;

  /// Does nothing unless all strides allow it.
  void merge_batch_into_planes();
};

/// Finding `fixed_point_shift` may take a look at every weight, so longer axes are refused.
inline constexpr std::int64_t kLongestFixedPointAxis = std::int64_t{1} << 28;

/// The fractional bits of an axis's uint8 weights: as many as let the largest fit in an int16.
int fixed_point_shift(std::string_view op, const Axis& axis);

}  // namespace transom::core
