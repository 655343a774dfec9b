// The checked, canonical form of a resize that is fused with a loss or an argmax.
#pragma once

#include <array>
#include <cstdint>

#include "core/window_problem.hpp"
#include "transom/segmentation.hpp"

namespace transom::core {

/// The statistics of a loss are three lists, one after another: each pixel's largest logit; the
/// factor that turns exp(logit - largest) into its share of the gradient; and, for a mean, the one
/// total of the labels' weights. Pixels are in the order of a dense target.
///
/// Has no padding bytes, as a WindowProblem has none.
struct ResizedLogits {
  enum class Task : std::int32_t { Argmax, Loss, Gradient };

  Device device;
  DType dtype = DType::Float32;  // Of the logits and their gradient.
  Task task = Task::Argmax;
  DType label_dtype = DType::Int64;
  LossReduction reduction = LossReduction::None;
  std::int32_t has_weight = 0;
  std::int32_t keeps_statistics = 0;

  std::int64_t batch = 0;
  std::int64_t classes = 0;
  std::array<Axis, 3> axes{};  // Each is one that Cells takes.
  std::int64_t ignore_index = 0;
  double label_smoothing = 0;

  // The classes are `plane`, and `inner` is not used.
  Strides logits{};
  Strides gradient{};
  Strides labels{};  // The target, or the argmax.
  Strides losses{};  // The loss, or its gradient. All zero for a single number.

  /// What the logits are resized in, and the dtype of every other real tensor.
  [[nodiscard]] DType real_dtype() const {
    return dtype == DType::Float64 ? dtype : DType::Float32;
  }
  [[nodiscard]] std::int64_t pixels() const {
    return batch * axes[kDepth].out * axes[kHeight].out * axes[kWidth].out;
  }
  [[nodiscard]] std::int64_t logit_count() const {
    return batch * classes * axes[kDepth].in * axes[kHeight].in * axes[kWidth].in;
  }
  [[nodiscard]] std::int64_t result_elements() const {
    if (task == Task::Gradient) return logit_count();
    return reduction == LossReduction::None ? pixels() : 1;
  }
};

}  // namespace transom::core
