// The addressing that the kernels on uint8 images share, and the one that takes a thread a pixel.
#pragma once

#include "cuda/kernels/general.cuh"

namespace transom::cuda {

using Byte = unsigned char;

/// A block's tile of one image after another.
template <class Config>
class ImageTile {
  using Result = typename Config::Result;

 public:
  TRANSOM_INLINE ImageTile(const Pointers& pointers, const PixelArguments& arguments)
      : tile(block_tile(arguments.shape, arguments.tiling, arguments.height, arguments.width)),
        image(Config::kRagged
                  ? static_cast<const PlacedImage*>(pointers.workspace)[tile.plane].source
                  : arguments.image),
        pointers_(pointers),
        arguments_(arguments),
        top_(tile.top),
        left_(tile.left) {
    if constexpr (Config::kRagged) fill_border();
  }

  TRANSOM_INLINE bool is_empty() const { return tile.rows <= 0 || tile.columns <= 0; }
  /// Whether the tile's columns go to the result from right to left.
  TRANSOM_INLINE bool flips() const { return Config::kRagged && placed().flips != 0; }
  TRANSOM_INLINE int filtered_channel(int channel) const {
    return Config::kRagged ? placed().order[channel] : channel;
  }
  /// Whether every four columns of the tile can be stored at once.
  TRANSOM_INLINE bool stores_align() const {
    return arguments_.stores_align && (!Config::kRagged || (left_ | tile.columns) % 4 == 0);
  }

  TRANSOM_INLINE const Byte* source(int plane) const {
    return Config::kRagged
               ? image.data
               : source_plane<Config>(pointers_, arguments_.shape, plane, 0).at(0, 0, 0);
  }

  TRANSOM_INLINE Result* result(int plane, int row, int column, int channel) const {
    const Shape& shape = arguments_.shape;
    return Plane<Config, Result>(pointers_.result, shape, shape.result, plane, 0)
               .at(0, top_ + row, left_ + column) +
           channel * arguments_.result_channel_stride;
  }

  TRANSOM_INLINE auto normalised(int pixel, int channel) const {
    using Value = Real<Result>;
    return fused(Value(pixel), Value(arguments_.gain[channel]), Value(arguments_.offset[channel]));
  }

  TRANSOM_INLINE void write(int pixel, int row, int column, int channel) const {
    if constexpr (kIsFloat<Result>) {
      *result(tile.plane, row, column, channel) =
          narrow<Result>(pixel < 0 ? 0 : normalised(pixel, channel));
    } else {
      *result(tile.plane, row, column, channel) = static_cast<Result>(greater(pixel, 0));
    }
  }

  /// Shares the tile among the block's threads, as `visit(row, column, channel)`.
  template <class Visit>
  TRANSOM_INLINE void for_each_result(Visit visit) const {
    _Pragma("unroll 1") for (int item = threadIdx.x;
                             item < tile.channels * tile.rows * tile.columns;
                             item += Config::kThreads) {
      const int line = item / tile.columns;
      visit(line % tile.rows, item % tile.columns, line / tile.rows);
    }
  }

  /// What is left to filter, counted from the corner of the image's crop.
  Tile tile;
  const PixelSource& image;

 private:
  TRANSOM_INLINE const PlacedImage& placed() const {
    return static_cast<const PlacedImage*>(pointers_.workspace)[tile.plane];
  }

  /// Writes the part of the tile that lies outside the image, and cuts it off.
  TRANSOM_INLINE void fill_border() {
    const PlacedImage& place = placed();
    const int top = greater(top_, place.top);
    const int left = greater(left_, place.left);
    const int rows = lesser(top_ + tile.rows, place.top + place.height) - top;
    const int columns = lesser(left_ + tile.columns, place.left + place.width) - left;
    if (rows < tile.rows || columns < tile.columns) {
      for_each_result([&](int row, int column, int channel) {
        if (!within(top_ + row - place.top, place.height) ||
            !within(left_ + column - place.left, place.width)) {
          write(arguments_.fill[channel], row, column, channel);
        }
      });
    }
    top_ = top;
    left_ = left;
    tile.rows = rows;
    tile.columns = columns;
    tile.top = top - place.top;
    tile.left = flips() ? place.left + place.width - left - columns : left - place.left;
  }

  const Pointers& pointers_;
  const PixelArguments& arguments_;
  int top_;  // The tile's corner in the result.
  int left_;
};

/// A thread per result: for "area" and nearest, and for windows too long for shared memory.
template <class Config>
class EachPixel {
 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PixelArguments& arguments) {
    wait_for_earlier_kernels();
    const ImageTile<Config> block(pointers, arguments);
    const Tile& tile = block.tile;
    if (block.is_empty()) return;
    block.for_each_result([&](int row, int column, int channel) {
      const int from = block.flips() ? tile.columns - 1 - column : column;
      block.write(
          pixel_at(block.image, block.filtered_channel(channel), tile.top + row, tile.left + from),
          row, column, channel);
    });
  }

 private:
  TRANSOM_INLINE static int pixel_at(const PixelSource& image, int channel, int row, int column) {
    const BasicAxis<int> rows = specialised<Config>(image.axes[0]);
    const BasicAxis<int> columns = specialised<Config>(image.axes[1]);
    const auto byte = [&](int y, int x) -> int {
      return image
          .data[image.channel_offsets[channel] + y * image.row_stride + x * image.column_stride];
    };
    if constexpr (Config::kReduction == Reduction::Average) {
      const Window<int> down = core::window(rows, image.top + row);
      const Window<int> across = core::window(columns, image.left + column);
      Long sum = 0;
      for (int y = 0; y < down.count; ++y) {
        for (int x = 0; x < across.count; ++x) sum += byte(down.start + y, across.start + x);
      }
      return mean_of_bytes(sum, Long{down.count} * across.count);
    } else {
      return filter_along<Config, double>(rows, image.top + row, [&](int y) {
        return filter_along<Config, double>(columns, image.left + column,
                                            [&](int x) { return byte(y, x); });
      });
    }
  }
};

}  // namespace transom::cuda
