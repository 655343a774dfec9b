// uint8 filtering with any number of taps, for interpolate and for preprocess. The width must go
// first, and is rounded to bytes in shared memory; those are then filtered down, four at a time.
// A block makes one tile of up to four channels, for each of its planes in turn.
#pragma once

#include "cuda/kernels/general.cuh"

namespace transom::cuda {

template <class Config>
class Pixels {
  using Byte = unsigned char;
  using Result = typename Config::Result;

  static constexpr int kChannels = Config::kChannels;

  static constexpr bool kAverages = Config::kReduction == Reduction::Average;
  // A line of bytes is in the result's order: one channel's, or all channels' interleaved.
  static constexpr int kPerPixel = Config::kInterleaved ? kChannels : 1;
  static constexpr int kSheets = kChannels / kPerPixel;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PixelArguments& arguments) {
    const Shape& shape = arguments.shape;
    const Tile tile = block_tile(shape, arguments.tiling, arguments.height, arguments.width);
    if constexpr (Config::kRagged) wait_for_earlier_kernels();
    const PixelSource& image = Config::kRagged
                                   ? static_cast<const PixelSource*>(pointers.workspace)[tile.plane]
                                   : arguments.image;
    const Pixels block(arguments, image, tile);
    if constexpr (!Config::kTabled) {
      block.filter_each(image.data, block.result_of(pointers, tile.plane));
    } else {
      block.tables_.fill(image.axes, 0, image.top + tile.top, image.left + tile.left, 0);
      if constexpr (!Config::kRagged) wait_for_earlier_kernels();
      for (int plane = tile.plane; plane < tile.plane + tile.planes; ++plane) {
        __syncthreads();
        block.filter_across(Config::kRagged
                                ? image.data
                                : source_plane<Config>(pointers, shape, plane, 0).at(0, 0, 0));
        __syncthreads();
        block.filter_down(block.result_of(pointers, plane));
      }
    }
  }

 private:
  TRANSOM_INLINE Pixels(const PixelArguments& arguments, const PixelSource& image, const Tile& tile)
      : arguments_(arguments),
        image_(image),
        tile_(tile),
        shift_across_(image.axes[kWidth].shift),
        tables_(arguments.tiling, arguments.tables) {}

  TRANSOM_INLINE Result* result_of(const Pointers& pointers, int plane) const {
    const Shape& shape = arguments_.shape;
    return Plane<Config, Result>(pointers.result, shape, shape.result, plane, 0)
        .at(0, tile_.top, tile_.left);
  }

  TRANSOM_INLINE Byte* line_at(int sheet, int row) const {
    return tables_.template scratch<Byte>() + (sheet * arguments_.span + row) * arguments_.pitch;
  }

  TRANSOM_INLINE auto normalised(int pixel, int channel) const {
    if constexpr (kSame<Result, Byte>) {
      return pixel;
    } else {
      using Value = Real<Result>;
      return fused(Value(pixel), Value(arguments_.gain[channel]),
                   Value(arguments_.offset[channel]));
    }
  }

  TRANSOM_INLINE static unsigned weight_pair(int first, int second) {
    return pick_bytes(first, second, 0x5410);
  }

  /// Channel c of four interleaved pixels.
  TRANSOM_INLINE static unsigned channel_of(const unsigned (&words)[kChannels], int c) {
    const auto two_pixels = [&](int pixel) {
      const int byte = pixel * kChannels + c;
      const int word = byte / 4;
      return pick_bytes(words[word], words[lesser(word + 1, kChannels - 1)],
                        byte % 4 + (byte % 4 + kChannels) * 16);
    };
    return kChannels == 1 ? words[0] : pick_bytes(two_pixels(0), two_pixels(2), 0x5410);
  }

  TRANSOM_INLINE void keep(int sum, int row, int column, int channel) const {
    line_at(channel / kPerPixel, row)[column * kPerPixel + channel % kPerPixel] =
        static_cast<Byte>(core::fixed_point_pixel(sum, shift_across_));
  }

  /// For rows of whole, aligned words. A window is read in kSteps steps of four pixels, from the
  /// word where it starts. A thread stays with one column, so it packs its weights only once.
  TRANSOM_INLINE void filter_words_across(const Byte* source, int height) const {
    constexpr int kSteps = Config::kWordSteps;
    constexpr int kRows = kChannels == 1 ? 4 : 2;
    const Table<int> columns = tables_.of(kWidth);
    const int groups = arguments_.tiling.columns.divide(Config::kThreads);
    int group = threadIdx.x;
    const int column = arguments_.tiling.columns.take(group);
    if (column >= tile_.columns || group >= groups) return;
    const Entry entry = columns.entries[column];
    const int lead = entry.start % 4;
    unsigned weights[2 * kSteps];
    TRANSOM_UNROLL for (int pair = 0; pair < 2 * kSteps; ++pair) {
      const auto weight = [&](int tap) {
        return within(tap, entry.count) ? columns.weight(column, tap) : 0;
      };
      weights[pair] = weight_pair(weight(2 * pair - lead), weight(2 * pair + 1 - lead));
    }
    const Byte* const first = source + (entry.start - lead) * kChannels;
    unsigned words[kRows][kSteps][kChannels] = {};  // Those past the window keep any value.
    _Pragma("unroll 1") for (int top = group * kRows; top < height; top += groups * kRows) {
      TRANSOM_UNROLL for (int i = 0; i < kRows; ++i) {
        const Byte* const row = advanced(first, lesser(top + i, height - 1) * image_.row_stride);
        TRANSOM_UNROLL for (int at = 0; at < kSteps * kChannels; ++at) {
          if (at / kChannels * 4 < lead + entry.count) {
            words[i][at / kChannels][at % kChannels] = load<4>(row + 4 * at).words[0];
          }
        }
      }
      TRANSOM_UNROLL for (int at = 0; at < kRows * kChannels; ++at) {
        int sum = 0;
        TRANSOM_UNROLL for (int step = 0; step < kSteps; ++step) {
          const unsigned bytes = channel_of(words[at / kChannels][step], at % kChannels);
          sum = add_byte_products<false>(sum, weights[2 * step], bytes);
          sum = add_byte_products<true>(sum, weights[2 * step + 1], bytes);
        }
        keep(sum, lesser(top + at / kChannels, height - 1), column, at % kChannels);
      }
    }
  }

  TRANSOM_INLINE void filter_bytes_across(const Byte* source, int height) const {
    constexpr int kRows = kChannels == 1 ? 8 : 4;
    const Table<int> columns = tables_.of(kWidth);
    const int row_stride = image_.row_stride;
    const int column_stride =
        Config::kImageColumnStride != 0 ? Config::kImageColumnStride : image_.column_stride;
    const Long channel_stride = Config::kImageColumnStride > 1 ? 1 : image_.channel_stride;
    const int items = ceil_div(height, kRows) * columns.size;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int top = item;
      const int column = arguments_.tiling.columns.take(top);
      if (column >= tile_.columns) continue;
      const Entry entry = columns.entries[column];
      const auto row = [&](int i) { return lesser(top * kRows + i, height - 1); };
      const Byte* starts[kRows];
      TRANSOM_UNROLL for (int i = 0; i < kRows; ++i) {
        starts[i] = advanced(source, row(i) * row_stride + entry.start * column_stride);
      }
      int sums[kRows * kChannels] = {};
      _Pragma("unroll 2") for (int tap = 0; tap < entry.count; ++tap) {
        const int weight = columns.weight(column, tap);
        TRANSOM_UNROLL for (int at = 0; at < kRows * kChannels; ++at) {
          sums[at] += weight *
                      starts[at / kChannels][tap * column_stride + at % kChannels * channel_stride];
        }
      }
      TRANSOM_UNROLL for (int at = 0; at < kRows * kChannels; ++at) {
        keep(sums[at], row(at / kChannels), column, at % kChannels);
      }
    }
  }

  TRANSOM_INLINE void filter_across(const Byte* source) const {
    const Range<int> rows = tables_.of(kHeight).reach(tile_.rows);
    const Byte* const top = advanced(source, rows.first * image_.row_stride);
    if constexpr (Config::kWordSteps > 0) {
      filter_words_across(top, rows.last - rows.first);
    } else {
      filter_bytes_across(top, rows.last - rows.first);
    }
  }

  TRANSOM_INLINE void filter_down(Result* result) const {
    const Table<int> rows = tables_.of(kHeight);
    const int shift = image_.axes[kHeight].shift;
    const int length = tile_.columns * kPerPixel;
    const int items = kSheets * rows.size * arguments_.words_per_line.value;
    for (int item = threadIdx.x; item < items; item += Config::kThreads) {
      int sheet = item;
      const int element = arguments_.words_per_line.take(sheet) * 4;
      const int row = arguments_.tiling.rows.take(sheet);
      if (element >= length || row >= tile_.rows) continue;
      const Entry entry = rows.entries[row];
      const Byte* const top = line_at(sheet, entry.start - rows.entries[0].start) + element;
      int sums[4] = {};
      // Two rows a step. The table and the lines have room for a last one of weight zero.
      _Pragma("unroll 2") for (int tap = 0; tap < entry.count; tap += 2) {
        const unsigned weights = weight_pair(rows.weight(row, tap), rows.weight(row, tap + 1));
        const unsigned upper = load<4, true>(top + tap * arguments_.pitch).words[0];
        const unsigned lower = load<4, true>(top + (tap + 1) * arguments_.pitch).words[0];
        TRANSOM_UNROLL for (int i = 0; i < 4; i += 2) {
          const unsigned bytes = pick_bytes(upper, lower, 0x5140 + i * 0x1111);
          sums[i] = add_byte_products<false>(sums[i], weights, bytes);
          sums[i + 1] = add_byte_products<true>(sums[i + 1], weights, bytes);
        }
      }
      const auto pack = Pack<Result, 4>::of([&](int i) {
        return normalised(core::fixed_point_pixel(sums[i], shift),
                          (kSheets > 1 ? sheet : 0) + (element + i) % kPerPixel);
      });
      Result* const first = result + sheet * arguments_.result_channel_stride +
                            (row * arguments_.shape.result.axis[kHeight] + element);
      if (arguments_.stores_align) {
        store(first, pack);
      } else {
        TRANSOM_UNROLL for (int i = 0; i < 4; ++i) {
          if (element + i < length) first[i] = pack[i];
        }
      }
    }
  }

  /// Without tables: for "area" and nearest, and for windows too long for shared memory.
  TRANSOM_INLINE void filter_each(const Byte* source, Result* result) const {
    const View& view = arguments_.shape.result;
    const BasicAxis<int> rows = specialised<Config>(image_.axes[kHeight]);
    const BasicAxis<int> columns = specialised<Config>(image_.axes[kWidth]);
    for (int item = threadIdx.x; item < kChannels * tile_.rows * tile_.columns;
         item += Config::kThreads) {
      const int column = item % tile_.columns;
      const int row = item / tile_.columns % tile_.rows;
      const int channel = item / tile_.columns / tile_.rows;
      const auto byte = [&](int y, int x) -> int {
        return source[channel * image_.channel_stride + y * image_.row_stride +
                      x * image_.column_stride];
      };
      const int oy = image_.top + tile_.top + row;
      const int ox = image_.left + tile_.left + column;
      int pixel = 0;
      if constexpr (kAverages) {
        const Window<int> down = core::window(rows, oy);
        const Window<int> across = core::window(columns, ox);
        Long sum = 0;
        for (int y = 0; y < down.count; ++y) {
          for (int x = 0; x < across.count; ++x) sum += byte(down.start + y, across.start + x);
        }
        pixel = narrow<Byte>(Mean<Byte>(float(down.count) * float(across.count)).of(sum));
      } else {
        pixel = filter_along<Config, double>(rows, oy, [&](int y) {
          return filter_along<Config, double>(columns, ox, [&](int x) { return byte(y, x); });
        });
      }
      result[channel * arguments_.result_channel_stride + row * view.axis[kHeight] +
             column * kPerPixel] = narrow<Result>(normalised(pixel, channel));
    }
  }

  const PixelArguments& arguments_;
  const PixelSource& image_;
  const Tile tile_;
  const int shift_across_;
  const Tables<Config> tables_;
};

}  // namespace transom::cuda
