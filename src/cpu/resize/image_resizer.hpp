// Resizes, crops and flips the uint8 images of `preprocess`, and picks their channels.
#pragma once

#include <optional>

#include "core/image_batch.hpp"
#include "cpu/resize/resampler.hpp"

namespace transom::cpu {

/// For one thread. It keeps the last image's tables, which the frames of a clip share.
class ImageResizer {
 public:
  explicit ImageResizer(int64_t channels) : channels_(channels) {}

  /// Gives some rows of the image's region, in scratch memory and in the image's own layout.
  Box resize(const core::Image& image, Range rows, Scratch& scratch);

 private:
  void resample(const core::Image& image, Range rows, const Box& pixels, Scratch& scratch);

  int64_t channels_;
  std::optional<Resampler> resampler_;
  core::Image resampled_;
  Range resampled_rows_{};
};

}  // namespace transom::cpu
