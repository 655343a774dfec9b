// Checks the images and arguments of preprocess, and works out every size.
#pragma once

#include <span>
#include <vector>

#include "transom/preprocess.hpp"

namespace transom::core {

struct ImageLayout {
  TensorSpec source;  // As (C, H, W).
  Rectangle box;      // In the source.
  Dims resized;       // The box's new (height, width).
  Rectangle crop;     // In the resized box.
  Rectangle region;   // In the result.
};

struct BatchLayout {
  std::vector<ImageLayout> images;
  TensorSpec result;
};

BatchLayout batch_layout(const Preprocess& op, std::span<const ConstTensorView> images);

}  // namespace transom::core
