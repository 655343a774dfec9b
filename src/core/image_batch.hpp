// The checked form of a preprocess call.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/window_problem.hpp"
#include "transom/preprocess.hpp"

namespace transom::core {

inline constexpr int kMaxImageChannels = 4;

/// A kernel that cannot read the host's memory may use this much workspace to describe each image.
/// It is the same for all, since callers ask before they say what to do with the images.
inline constexpr std::size_t kWorkspaceBytesPerImage = 224;

struct Image {
  const std::uint8_t* data = nullptr;  // The first pixel of its box.
  /// Where each of the result's channels lies from a pixel. The least is zero.
  std::array<std::int64_t, kMaxImageChannels> channel_offsets{};
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  /// The whole resize, with `shift` set. Adaptive axes mean "area".
  Axis rows;
  Axis columns;
  /// The crop's corner in the resized image.
  std::int64_t top = 0;
  std::int64_t left = 0;
  Rectangle region{};  // The crop's place in the result.
  bool flips = false;

  [[nodiscard]] std::int64_t last_channel_offset() const {
    return std::ranges::max(channel_offsets);
  }
  /// Whether several channels lie between one pixel and the next.
  [[nodiscard]] bool is_interleaved() const {
    return last_channel_offset() > 0 &&
           last_channel_offset() < std::max(column_stride, -column_stride);
  }
};

/// It holds the images' addresses, so it is planned for one run. The result is `Buffers::result`.
struct ImageBatch {
  Device device;
  DType dtype = DType::UInt8;  // Or int64, or floating.
  /// Of the result: (N, C, h, w), dense in either memory format.
  Dims shape;
  Dims strides;
  std::vector<Image> images;
  /// A floating result is pixel * gain + offset, in one fused multiply-add, per channel.
  std::array<double, kMaxImageChannels> gain{};
  std::array<double, kMaxImageChannels> offset{};
  /// The pixel around the regions, unless the result is zero there.
  std::array<std::uint8_t, kMaxImageChannels> fill{};
  bool fills_with_zeros = false;

  [[nodiscard]] std::int64_t result_elements() const { return element_count(shape); }
};

}  // namespace transom::core
