// Resizing fused with what a segmentation model does next. The resized logits are never stored.
// The input is (N, C, spatial axes...), in any floating dtype, and is resized in float32 or
// float64. The modes are those of Interpolate, but for Area and Lanczos.
#pragma once

#include <cstdint>
#include <optional>

#include "transom/operators.hpp"
#include "transom/tensor.hpp"

namespace transom {

enum class LossReduction : std::int32_t { None, Mean, Sum };

/// PyTorch's cross_entropy of the input, resized to the target's size. The target is (N, spatial
/// axes...) and holds classes, as int64, int32 or uint8. The loss and the classes' weights are
/// float32, or float64 if the input is.
///
/// A label that is neither a class nor `ignore_index` is an ArgumentError on the CPU. On a GPU it
/// makes the loss NaN.
struct InterpolateCrossEntropy {
  Mode mode = Mode::Bilinear;
  std::optional<bool> align_corners{};
  std::int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::Mean;
  double label_smoothing = 0;
  /// Whether the forward also writes what its gradient reads: two numbers for each label.
  bool keeps_statistics = false;
};

/// The class with the largest resized logit: the first of equal ones, or the first NaN. It takes
/// exactly one of `size` and `scale_factor`. The result is (N, spatial axes...).
struct InterpolateArgmax {
  Dims size{};
  SmallList<double> scale_factor{};
  Mode mode = Mode::Bilinear;
  std::optional<bool> align_corners{};
  DType dtype = DType::Int64;  ///< Any integer type that holds the last class.
};

}  // namespace transom
