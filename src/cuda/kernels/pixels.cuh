// uint8 filtering with any number of taps, for interpolate and for preprocess. A block copies its
// source rows to shared memory as they lie, filters them across into bytes, and filters those
// down. Both passes are products with a banded matrix, 16 x 16 pixels to a warp.
#pragma once

#include "cuda/kernels/bands.cuh"

namespace transom::cuda {

template <class Config>
class Pixels {
  using Result = typename Config::Result;

  static constexpr int kChannels = Config::kChannels;
  static constexpr int kWarps = Config::kThreads / 32;
  // Copied rows hold one channel, or all of them interleaved.
  static constexpr int kPerPixel = Config::kInterleavedSource ? kChannels : 1;
  static constexpr int kSheets = kChannels / kPerPixel;

  /// Four rows of two columns, after the first pass.
  using Quad = Pack<unsigned, 2>;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PixelArguments& arguments) {
    if constexpr (Config::kRagged) wait_for_earlier_kernels();
    const ImageTile<Config> images(pointers, arguments);
    const Pixels block(arguments, images);
    const Tile& tile = images.tile;
    if constexpr (!Config::kRagged) wait_for_earlier_kernels();
    _Pragma("unroll 1") for (int plane = tile.plane; plane < tile.plane + tile.planes; ++plane) {
      const Byte* const source = images.source(plane);
      _Pragma("unroll 1") for (int top = 0; top < block.height_; top += block.rows_at_once_) {
        block.copy_rows(source, top);
        if (plane == tile.plane && top == 0) block.fill_bands();
        wait_for_copies();
        __syncthreads();
        block.filter_across(source, top);
        __syncthreads();
      }
      block.filter_down(plane);
    }
  }

 private:
  TRANSOM_INLINE Pixels(const PixelArguments& arguments, const ImageTile<Config>& images)
      : arguments_(arguments),
        images_(images),
        image_(images.image),
        tile_(images.tile),
        down_(shared_memory(), arguments.band_words[0]),
        across_(shared_memory() + arguments.column_band_at, arguments.band_words[1]) {
    const auto reach = [&](int a, int first, int count, int& origin) {
      origin = core::window(axis(a), first).start;
      const Window<int> last = core::window(axis(a), first + count - 1);
      return last.start + last.count - origin;
    };
    height_ = reach(0, image_.top + tile_.top, tile_.rows, top_);
    width_ = reach(1, image_.left + tile_.left, tile_.columns, left_);
    // An odd number of 16-byte pieces, so that eight rows use all banks.
    pieces_ = (width_ * kPerPixel + 30) / 16 | 1;
    rows_at_once_ = arguments.copy_bytes / (pieces_ * 256 * kSheets) * 16;
    rows_at_once_ = lesser(rows_at_once_, ceil_div(height_, 16) * 16);
  }

  TRANSOM_INLINE BasicAxis<int> axis(int a) const { return specialised<Config>(image_.axes[a]); }

  /// The line or output that a lane's g stands for in the first or second half of a product. In
  /// this order a lane ends with four neighbours.
  TRANSOM_INLINE static int neighbour(int g, int half) { return g / 2 * 4 + half * 2 + g % 2; }

  TRANSOM_INLINE Byte* copied(int sheet, int slot) const {
    return shared_memory() + arguments_.copies_at + (sheet * rows_at_once_ + slot) * pieces_ * 16;
  }

  TRANSOM_INLINE unsigned* quad(int channel, int column, int word) const {
    const int line = (column / 16 * kChannels + channel) * arguments_.quad_words + word;
    return reinterpret_cast<unsigned*>(shared_memory() + arguments_.copies_at + arguments_.copy_bytes) + line * 16 +
           threadIdx.x % 32 / 4 * 2;
  }

  TRANSOM_INLINE bool copies_whole_rows() const {
    return image_.column_stride == kPerPixel && (kPerPixel == 1 || image_.channel_stride == 1);
  }

  /// From the image's first pixel to the first that the tile reads in a row.
  TRANSOM_INLINE Long offset_of(int sheet, int row) const {
    return sheet * image_.channel_stride +
           ((top_ + row) * image_.row_stride + left_ * image_.column_stride);
  }

  TRANSOM_INLINE static int misalignment(const Byte* address) {
    return static_cast<int>(reinterpret_cast<Long>(address)) & 15;
  }

  TRANSOM_INLINE void fill_bands() const {
    constexpr int kParts = 2;
    const int rows = ceil_div(tile_.rows, 16) * 16;
    const int jobs = (rows + ceil_div(tile_.columns, 16) * 16) * kParts;
    _Pragma("unroll 1") for (int job = threadIdx.x; job < jobs; job += Config::kThreads) {
      const bool is_row = job / kParts < rows;
      const int entry = job / kParts - (is_row ? 0 : rows);
      const int o = is_row ? image_.top + tile_.top + lesser(entry, tile_.rows - 1)
                           : image_.left + tile_.left + lesser(entry, tile_.columns - 1);
      Band(is_row ? down_ : across_)
          .fill(entry, axis(is_row ? 0 : 1), o, is_row ? top_ : left_, job % kParts, kParts);
    }
  }

  TRANSOM_INLINE static int slot_of(int row) {
    return (row & ~14) | (row & 12) / 2 | (row & 2) * 4;  // Undoes neighbour().
  }

  /// A row keeps its misalignment, since whole aligned pieces are copied.
  TRANSOM_INLINE void copy_rows(const Byte* source, int top) const {
    const int rows = lesser(rows_at_once_, height_ - top);
    const int abreast = lesser<int>(pieces_, Config::kThreads);
    const int step = Config::kThreads / abreast;
    const int first_row = threadIdx.x / abreast;
    if (first_row >= step) return;
    const auto for_each_piece = [&](auto copy) {
      _Pragma("unroll 1") for (int at = (threadIdx.x - first_row * abreast) * 16; at < pieces_ * 16;
                               at += abreast * 16) {
        _Pragma("unroll 1") for (int row = first_row; row < rows; row += step) {
          TRANSOM_UNROLL for (int sheet = 0; sheet < kSheets; ++sheet) {
            const Long start = offset_of(sheet, top + row);
            const int first = at - misalignment(source + start);
            if (first < width_ * kPerPixel) copy(copied(sheet, slot_of(row)) + at, start, first);
          }
        }
      }
    };
    const auto may_read = [&](Long from, int bytes) {
      return copies_whole_rows() && from >= image_.low && from + bytes <= image_.high;
    };
    bool is_inside = true;
    TRANSOM_UNROLL for (int corner = 0; corner < 4; ++corner) {
      const Long start = offset_of(corner / 2 * (kSheets - 1), top + corner % 2 * (rows - 1));
      is_inside &= may_read(start - 15, width_ * kPerPixel + 30);
    }
    if (is_inside) {
      for_each_piece([&](Byte* to, Long row, int first) { start_copy(to, source + row + first); });
      return;
    }
    for_each_piece([&](Byte* to, Long row, int first) {
      if (may_read(row + first, 16)) return start_copy(to, source + row + first);
      const int end = lesser(first + 16, width_ * kPerPixel);
      _Pragma("unroll 4") for (int at = greater(first, 0); at < end; ++at) {
        to[at - first] = source[row + at / kPerPixel * image_.column_stride +
                                at % kPerPixel * image_.channel_stride];
      }
    });
  }

  /// Channel c of four pixels.
  TRANSOM_INLINE static unsigned channel_of(const unsigned (&words)[kPerPixel], int c) {
    const auto two_pixels = [&](int pixel) {
      const int byte = pixel * kPerPixel + c;
      const int word = byte / 4;
      return pick_bytes(words[word], words[lesser(word + 1, kPerPixel - 1)],
                        byte % 4 + (byte % 4 + kPerPixel) * 16);
    };
    return kPerPixel == 1 ? words[0] : pick_bytes(two_pixels(0), two_pixels(2), 0x5410);
  }

  TRANSOM_INLINE void filter_across(const Byte* source, int top) const {
    const int g = threadIdx.x % 32 / 4;
    const int shift = image_.axes[1].shift;
    const int rows = lesser(rows_at_once_, height_ - top);
    _Pragma("unroll 1") for (int item = threadIdx.x / 32;; item += kWarps) {
      int row = item;
      const int column = arguments_.groups_across.take(row) * 16;
      row *= 16;
      if (row >= rows) return;
      if (column >= tile_.columns) continue;
      const unsigned* lines[2][kSheets];
      unsigned selectors[2][kSheets];
      BandSums sums[2][kChannels];
      TRANSOM_UNROLL for (int at = 0; at < 2 * kChannels; ++at) {
        const int half = at % 2;
        const int sheet = at / 2 / kPerPixel;
        const int lead = misalignment(source + offset_of(sheet, top + row + neighbour(g, half)));
        lines[half][sheet] =
            reinterpret_cast<const unsigned*>(copied(sheet, row + half * 8 + g) + (lead & 12));
        selectors[half][sheet] = (0x3210 + (lead & 3) * 0x1111) & 0x7777;
        sums[half][at / 2] = BandSums(shift);
      }
      across_.walk(column, {neighbour(g, 0), neighbour(g, 1)}, [&](int word, auto& low, auto& high) {
        TRANSOM_UNROLL for (int at = 0; at < 2 * kSheets; ++at) {
          const unsigned* const line = lines[at % 2][at / 2] + word * kPerPixel;
          unsigned words[kPerPixel];
          TRANSOM_UNROLL for (int i = 0; i < kPerPixel; ++i) {
            words[i] = pick_bytes(line[i], line[i + 1], selectors[at % 2][at / 2]);
          }
          TRANSOM_UNROLL for (int c = 0; c < kPerPixel; ++c) {
            sums[at % 2][at / 2 + c].add(low, high, channel_of(words, c));
          }
        }
      });
      TRANSOM_UNROLL for (int c = 0; c < kChannels; ++c) {
        store<true>(quad(c, column, (top + row) / 4 + threadIdx.x % 4), Quad::of([&](int output) {
          return saturated<4>([&](int i) { return sums[i / 2][c].pixel(output * 2 + i % 2, shift); })
              .words[0];
        }));
      }
    }
  }

  TRANSOM_INLINE void filter_down(int plane) const {
    const int g = threadIdx.x % 32 / 4;
    const int shift = image_.axes[0].shift;
    _Pragma("unroll 1") for (int item = threadIdx.x / 32;; item += kWarps) {
      int row = item;
      const int column = arguments_.groups_across.take(row) * 16;
      row *= 16;
      if (row >= tile_.rows) return;
      if (column >= tile_.columns) continue;
      BandSums sums[2][kChannels];
      TRANSOM_UNROLL for (int at = 0; at < 2 * kChannels; ++at) sums[at % 2][at / 2] = BandSums(shift);
      down_.walk(row, {g, g + 8}, [&](int word, auto& low, auto& high) {
        TRANSOM_UNROLL for (int c = 0; c < kChannels; ++c) {
          const Quad pixels = load<2, true>(quad(c, column, word));
          TRANSOM_UNROLL for (int half = 0; half < 2; ++half) sums[half][c].add(low, high, pixels[half]);
        }
      });
      TRANSOM_UNROLL for (int output = 0; output < 2; ++output) {
        write(plane, row + g + output * 8, column + threadIdx.x % 4 * 4,
              [&](int i, int c) { return sums[i / 2][c].pixel(output * 2 + i % 2, shift); });
      }
    }
  }

  /// Writes four neighbours, given `pixel(which, channel)`.
  template <class Pixel>
  TRANSOM_INLINE void write(int plane, int row, int column, Pixel pixel) const {
    constexpr bool kInterleaved = Config::kInterleavedResult;
    if (row >= tile_.rows || column >= tile_.columns) return;
    const auto which = [](int at) { return kInterleaved ? at / kChannels : at % 4; };
    Pack<Result, 4> packs[kChannels];
    Result* places[kChannels];
    TRANSOM_UNROLL for (int part = 0; part < kChannels; ++part) {
      const auto channel = [&](int i) { return kInterleaved ? (part * 4 + i) % kChannels : part; };
      const auto value = [&](int i) { return pixel(which(part * 4 + i), channel(i)); };
      if constexpr (kSame<Result, Byte>) {
        packs[part] = saturated<4>(value);
      } else {
        packs[part] = Pack<Result, 4>::of(
            [&](int i) { return images_.normalised(clamped(value(i), 0, 255), channel(i)); });
      }
      places[part] = part == 0 ? settled(images_.result(plane, row, column, 0))
                               : places[part - 1] + (kInterleaved ? 4 : arguments_.result_channel_stride);
    }
    if (arguments_.stores_align) {
      TRANSOM_UNROLL for (int part = 0; part < kChannels; ++part) store(places[part], packs[part]);
      return;
    }
    TRANSOM_UNROLL for (int at = 0; at < 4 * kChannels; ++at) {
      if (column + which(at) < tile_.columns) places[at / 4][at % 4] = packs[at / 4][at % 4];
    }
  }

  const PixelArguments& arguments_;
  const ImageTile<Config>& images_;
  const PixelSource& image_;
  const Tile& tile_;
  const Band down_;
  const Band across_;
  // The source pixels that the tile reads.
  int top_;
  int left_;
  int height_;
  int width_;
  int pieces_;  // Per copied row.
  int rows_at_once_;
};

}  // namespace transom::cuda
