// The checked form of a preprocess call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "transom/tensor.hpp"

namespace transom::core {

inline constexpr int kMaxImageChannels = 4;

/// A kernel that cannot read the host's memory may use this much workspace to describe each image.
/// It is the same for all, since callers ask before they say what to do with the images.
inline constexpr std::size_t kWorkspaceBytesPerImage = 160;

struct Image {
  const std::uint8_t* data = nullptr;
  std::int64_t channel_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  /// The whole resize, with `shift` set. Adaptive axes mean "area".
  Axis rows;
  Axis columns;
  /// The crop's corner in the resized image.
  std::int64_t top = 0;
  std::int64_t left = 0;
};

/// It holds the images' addresses, so it is planned for one run. The result is `Buffers::result`.
struct ImageBatch {
  Device device;
  DType dtype = DType::UInt8;  // Or floating.
  /// Of the result: (N, C, h, w), dense in either memory format.
  Dims shape;
  Dims strides;
  std::vector<Image> images;
  /// A floating result is pixel * gain + offset, in one fused multiply-add, per channel.
  std::array<double, kMaxImageChannels> gain{};
  std::array<double, kMaxImageChannels> offset{};

  [[nodiscard]] std::int64_t result_elements() const { return element_count(shape); }
};

}  // namespace transom::core
