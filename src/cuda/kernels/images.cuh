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
        image(Config::kRagged ? static_cast<const PixelSource*>(pointers.workspace)[tile.plane]
                              : arguments.image),
        pointers_(pointers),
        arguments_(arguments) {}

  TRANSOM_INLINE const Byte* source(int plane) const {
    return Config::kRagged
               ? image.data
               : source_plane<Config>(pointers_, arguments_.shape, plane, 0).at(0, 0, 0);
  }

  TRANSOM_INLINE Result* result(int plane, int row, int column, int channel) const {
    const Shape& shape = arguments_.shape;
    return Plane<Config, Result>(pointers_.result, shape, shape.result, plane, 0)
               .at(0, tile.top + row, tile.left + column) +
           channel * arguments_.result_channel_stride;
  }

  TRANSOM_INLINE auto normalised(int pixel, int channel) const {
    using Value = Real<Result>;
    return fused(Value(pixel), Value(arguments_.gain[channel]), Value(arguments_.offset[channel]));
  }

  const Tile tile;
  const PixelSource& image;

 private:
  const Pointers& pointers_;
  const PixelArguments& arguments_;
};

/// A thread per result: for "area" and nearest, and for windows too long for shared memory.
template <class Config>
class EachPixel {
  using Result = typename Config::Result;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PixelArguments& arguments) {
    wait_for_earlier_kernels();
    const ImageTile<Config> block(pointers, arguments);
    const Tile& tile = block.tile;
    for (int item = threadIdx.x; item < tile.channels * tile.rows * tile.columns;
         item += Config::kThreads) {
      const int column = item % tile.columns;
      const int row = item / tile.columns % tile.rows;
      const int channel = item / tile.columns / tile.rows;
      const int pixel = pixel_at(block.image, channel, tile.top + row, tile.left + column);
      Result* const result = block.result(tile.plane, row, column, channel);
      if constexpr (kSame<Result, Byte>) {
        *result = pixel;
      } else {
        *result = narrow<Result>(block.normalised(pixel, channel));
      }
    }
  }

 private:
  TRANSOM_INLINE static int pixel_at(const PixelSource& image, int channel, int row, int column) {
    const BasicAxis<int> rows = specialised<Config>(image.axes[0]);
    const BasicAxis<int> columns = specialised<Config>(image.axes[1]);
    const auto byte = [&](int y, int x) -> int {
      return image
          .data[channel * image.channel_stride + y * image.row_stride + x * image.column_stride];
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
