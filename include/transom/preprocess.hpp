// A ragged batch of uint8 images to a model's input, in one pass. The steps, in order, are
// channels, box, resize, crop, flip, pad, scale and normalise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "transom/operators.hpp"
#include "transom/runtime.hpp"
#include "transom/tensor.hpp"

namespace transom {

struct Rectangle {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Rectangle&) const = default;
};

/// Where a centre crop starts if an odd number of pixels is cut off.
enum class CropRounding : std::int32_t {
  Nearest,  ///< At the even offset, as in torchvision.
  Down,     ///< As in Hugging Face's processors.
};

enum class PadAt : std::int32_t { End, Center };

/// `sizes`, `boxes` and `flips` are empty, or have an entry for each image.
struct Preprocess {
  Dims size{};  ///< (height, width), or one entry for the shorter side.
  Mode mode = Mode::Bilinear;
  std::optional<bool> antialias{};  ///< Empty means on, for the modes that have it.
  Dims crop{};                      ///< (height, width), one entry for a square, or empty.
  std::vector<double> mean{};       ///< One entry per channel, one for all, or empty.
  std::vector<double> std{};
  /// UInt8 and Int64 are neither scaled nor normalised. Int64, for masks, needs a nearest mode.
  DType dtype = DType::Float32;
  bool channels_last = false;
  std::optional<std::int64_t> channel_axis{};  ///< -1 if the images are (H, W, C).
  /// The source channel of each result channel. A grey image gives its one channel for any.
  Dims channels{};
  std::vector<Dims> sizes{};       ///< (height, width) each, in place of `size`.
  std::vector<Rectangle> boxes{};  ///< Cut out before the resize.
  std::vector<bool> flips{};       ///< Mirrors left to right.
  /// A cap on the longer side, or without `size` the longer side itself.
  std::optional<std::int64_t> max_size{};
  CropRounding crop_rounding = CropRounding::Nearest;
  Dims pad{};  ///< The result's (height, width), one entry for a square, or empty.
  PadAt pad_at = PadAt::End;
  /// The border's pixel: one entry, or one per channel. Empty writes 0 after normalising.
  Dims fill{0};
};

/// The (N, C, h, w) result for `images`, each a uint8 (C, H, W) or (H, W) view.
TensorSpec preprocess_output(const Preprocess& op, std::span<const ConstTensorView> images);

/// Where each image lies in that result.
std::vector<Rectangle> preprocess_regions(const Preprocess& op,
                                          std::span<const ConstTensorView> images);

std::size_t preprocess_workspace_bytes(std::span<const ConstTensorView> images);

void preprocess(const Preprocess& op, std::span<const ConstTensorView> images,
                const TensorView& output, const Context& context = {});

}  // namespace transom
