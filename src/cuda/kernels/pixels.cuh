// uint8 filtering with any number of taps, for interpolate and for preprocess. A block copies its
// source rows to shared memory as they lie, filters them across into bytes, and filters those
// down. Both passes are products with a banded matrix, 16 x 8 pixels to a warp.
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
  // After the first pass a word holds four rows of one column. A group's 16 columns lie together,
  // with a gap that spreads a warp's words over the banks.
  static constexpr int kHalfGroup = 8 * kChannels;
  static constexpr int kWordPitch = 2 * kHalfGroup + 8;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const PixelArguments& arguments) {
    if constexpr (Config::kRagged) wait_for_earlier_kernels();
    const ImageTile<Config> images(pointers, arguments);
    if (Config::kRagged && images.is_empty()) return;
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
        across_(shared_memory() + arguments.column_band_at, arguments.band_words[1]),
        shift_across_(image_.axes[1].shift) {
    const auto reach = [&](int a, int first, int count, int& origin) {
      origin = core::window(axis(a), first).start;
      const Window<int> last = core::window(axis(a), first + count - 1);
      return last.start + last.count - origin;
    };
    height_ = reach(0, image_.top + tile_.top, tile_.rows, top_);
    width_ = reach(1, image_.left + tile_.left, tile_.columns, left_);
    // An odd number of 16-byte pieces, so that eight rows use all banks.
    pieces_ = (width_ * kPerPixel + 30) / 16 | 1;
    rows_at_once_ = arguments.copy_bytes / (pieces_ * 128 * kSheets) * 8;
    rows_at_once_ = lesser(rows_at_once_, ceil_div(height_, 8) * 8);
    TRANSOM_UNROLL for (int corner = 0; corner < 2 * kSheets; ++corner) {
      const Long start = offset_of(corner / 2, corner % 2 * (height_ - 1));
      is_inside_ &= may_copy(start - 15, width_ * kPerPixel + 30);
    }
  }

  TRANSOM_INLINE BasicAxis<int> axis(int a) const { return specialised<Config>(image_.axes[a]); }

  TRANSOM_INLINE Byte* copied(int sheet, int row) const {
    return shared_memory() + arguments_.copies_at + (sheet * rows_at_once_ + row) * pieces_ * 16;
  }

  /// The calling lane's first column in a group of 16, after the first pass.
  TRANSOM_INLINE unsigned* filtered(int column, int word) const {
    return reinterpret_cast<unsigned*>(shared_memory() + arguments_.copies_at +
                                       arguments_.copy_bytes + kCopyMargin) +
           (column / 16 * arguments_.filtered_words + word) * kWordPitch +
           threadIdx.x % 32 / 4 * kChannels;
  }

  /// Whether the image's rows lie as the copies do, and these bytes are within its extent.
  TRANSOM_INLINE bool may_copy(Long from, int bytes) const {
    bool is_dense = image_.column_stride == kPerPixel;
    TRANSOM_UNROLL for (int c = 0; c < kPerPixel && kPerPixel > 1; ++c) {
      is_dense &= image_.channel_offsets[c] == c;
    }
    return is_dense && from >= image_.low && from + bytes <= image_.high;
  }

  /// From the image's first pixel to the first that the tile reads in a row.
  TRANSOM_INLINE Long offset_of(int sheet, int row) const {
    return (kPerPixel == 1 ? image_.channel_offsets[sheet] : 0) +
           ((top_ + row) * image_.row_stride + left_ * image_.column_stride);
  }

  TRANSOM_INLINE static int misalignment(const Byte* address) {
    return static_cast<int>(reinterpret_cast<Long>(address)) & 15;
  }

  TRANSOM_INLINE void fill_bands() const {
    const int rows = ceil_div(tile_.rows, 16) * 16;
    const int entries = rows + ceil_div(tile_.columns, 16) * 16;
    const int bits = 2 * entries <= Config::kThreads ? 1 : 0;  // Threads to an entry.
    _Pragma("unroll 1") for (int job = threadIdx.x; job >> bits < entries;
                             job += Config::kThreads) {
      const bool is_row = job >> bits < rows;
      const int entry = (job >> bits) - (is_row ? 0 : rows);
      const int o = is_row ? image_.top + tile_.top + lesser(entry, tile_.rows - 1)
                           : image_.left + tile_.left + lesser(entry, tile_.columns - 1);
      Band(is_row ? down_ : across_)
          .fill(entry, axis(is_row ? 0 : 1), o, is_row ? top_ : left_, job & bits, 1 << bits);
    }
  }

  /// A row keeps its misalignment, since whole aligned pieces are copied.
  template <class Copy>
  TRANSOM_INLINE void for_each_piece(const Byte* source, int top, Copy copy) const {
    const int rows = lesser(rows_at_once_, height_ - top);
    const int bits = pieces_ > 16 ? 5 : pieces_ > 8 ? 4 : 3;  // Threads to a row.
    _Pragma("unroll 1") for (int at = (threadIdx.x & ((1 << bits) - 1)) * 16; at < pieces_ * 16;
                             at += 16 << bits) {
      _Pragma("unroll 1") for (int row = threadIdx.x >> bits; row < rows;
                               row += Config::kThreads >> bits) {
        TRANSOM_UNROLL for (int sheet = 0; sheet < kSheets; ++sheet) {
          const Long start = offset_of(sheet, top + row);
          const int first = at - misalignment(source + start);
          if (first < width_ * kPerPixel) copy(copied(sheet, row) + at, start, first);
        }
      }
    }
  }

  TRANSOM_INLINE void copy_rows(const Byte* source, int top) const {
    if (is_inside_) {
      for_each_piece(source, top,
                     [&](Byte* to, Long row, int first) { start_copy(to, source + row + first); });
      return;
    }
    for_each_piece(source, top, [&](Byte* to, Long row, int first) {
      if (may_copy(row + first, 16)) return start_copy(to, source + row + first);
      const int end = lesser(first + 16, width_ * kPerPixel);
      _Pragma("unroll 1") for (int at = greater(first, 0); at < end; ++at) {
        to[at - first] = source[row + at / kPerPixel * image_.column_stride +
                                (kPerPixel == 1 ? 0 : image_.channel_offsets[at % kPerPixel])];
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

  /// A warp takes the upper or lower eight of every 16 rows, which all have one misalignment.
  TRANSOM_INLINE void filter_across(const Byte* source, int top) const {
    const int g = threadIdx.x % 32 / 4;
    const int rows = lesser(rows_at_once_, height_ - top);
    _Pragma("unroll 1") for (int item = threadIdx.x / 32; item / 2 * 16 < tile_.columns;
                             item += kWarps) {
      const int column = item / 2 * 16;
      int row = item % 2 * 8;
      // In this order of columns, a lane ends the second pass with four neighbours.
      const int mine = g / 2 * 4 + g % 2;
      const Band::Group group(across_, column, {mine, mine + 2});
      const unsigned* lines[kSheets];
      unsigned selectors[kSheets];
      TRANSOM_UNROLL for (int sheet = 0; sheet < kSheets; ++sheet) {
        const int lead = misalignment(source + offset_of(sheet, top + row + g));
        lines[sheet] = reinterpret_cast<const unsigned*>(copied(sheet, row + g) + (lead & 12)) +
                       group.first_word() * kPerPixel;
        selectors[sheet] = (0x3210 + (lead & 3) * 0x1111) & 0x7777;
      }
      const int pair = (top + row) / 2 + threadIdx.x % 4;
      auto* pairs = reinterpret_cast<unsigned short*>(filtered(column, pair / 2)) + pair % 2;
      _Pragma("unroll 1") for (; row < rows; row += 16) {
        BandSums<kChannels> sums(shift_across_);
        group.walk([&](int word, const Band::Weights& weights) {
          TRANSOM_UNROLL for (int sheet = 0; sheet < kSheets; ++sheet) {
            const unsigned* const line = lines[sheet] + word * kPerPixel;
            unsigned words[kPerPixel];
            TRANSOM_UNROLL for (int i = 0; i < kPerPixel; ++i) {
              words[i] = pick_bytes(line[i], line[i + 1], selectors[sheet]);
            }
            TRANSOM_UNROLL for (int c = 0; c < kPerPixel; ++c)
                sums.add(sheet + c, weights, channel_of(words, c));
          }
        });
        TRANSOM_UNROLL for (int at = 0; at < 2 * kChannels; ++at) {
          const int c = at / 2;
          pairs[(at % 2 * kHalfGroup + c) * 2] =
              saturate_pair(sums.pixel(c, at % 2, 0), sums.pixel(c, at % 2, 1), 0);
        }
        TRANSOM_UNROLL for (const unsigned*& line : lines) line += pieces_ * 64;
        pairs += 4 * kWordPitch * 2;
      }
    }
  }

  TRANSOM_INLINE void filter_down(int plane) const {
    const int g = threadIdx.x % 32 / 4;
    _Pragma("unroll 1") for (int item = threadIdx.x / 32;; item += kWarps) {
      int row = item;
      const int column = arguments_.groups_across.take(row) * 16;
      row *= 16;
      if (row >= tile_.rows) return;
      if (column >= tile_.columns) continue;
      const Band::Group group(down_, row, {g, g + 8});
      const unsigned* const words = filtered(column, group.first_word());
      unsigned pixels[2][kChannels] = {};
      TRANSOM_UNROLL for (int half = 1; half >= 0; --half) {
        BandSums<kChannels> sums(image_.axes[0].shift);
        group.walk([&](int word, const Band::Weights& weights) {
          TRANSOM_UNROLL for (int c = 0; c < kChannels; ++c)
              sums.add(c, weights, words[word * kWordPitch + half * kHalfGroup + c]);
        });
        TRANSOM_UNROLL for (int at = 0; at < 2 * kChannels; ++at) {
          unsigned& four = pixels[at % 2][at / 2];
          four = saturate_pair(sums.pixel(at / 2, at % 2, 0), sums.pixel(at / 2, at % 2, 1), four);
        }
      }
      TRANSOM_UNROLL for (int output = 0; output < 2; ++output) {
        write(plane, row + g + output * 8, column + threadIdx.x % 4 * 4, pixels[output]);
      }
    }
  }

  /// Writes four neighbours, given a word of each channel.
  TRANSOM_INLINE void write(int plane, int row, int column,
                            const unsigned (&words)[kChannels]) const {
    constexpr bool kInterleaved = Config::kInterleavedResult;
    if (row >= tile_.rows || column >= tile_.columns) return;
    unsigned pixels[kChannels];
    TRANSOM_UNROLL for (int c = 0; c < kChannels; ++c) {
      pixels[c] = words[0];
      TRANSOM_UNROLL for (int other = 1; other < kChannels; ++other) {
        if (images_.filtered_channel(c) == other) pixels[c] = words[other];
      }
      if (images_.flips()) pixels[c] = pick_bytes(pixels[c], 0, 0x0123);
    }
    if (images_.flips()) column = tile_.columns - 4 - column;
    const auto which = [](int at) { return kInterleaved ? at / kChannels : at % 4; };
    Pack<Result, 4> packs[kChannels];
    Result* places[kChannels];
    TRANSOM_UNROLL for (int part = 0; part < kChannels; ++part) {
      const auto channel = [&](int i) { return kInterleaved ? (part * 4 + i) % kChannels : part; };
      const auto value = [&](int i) {
        return Pack<Byte, 4>{{pixels[channel(i)]}}[which(part * 4 + i)];
      };
      if constexpr (!kSame<Result, Byte>) {
        packs[part] =
            Pack<Result, 4>::of([&](int i) { return images_.normalised(value(i), channel(i)); });
      } else if constexpr (kInterleaved) {
        packs[part] = Pack<Byte, 4>::of(value);
      } else {
        packs[part] = {{pixels[part]}};
      }
      places[part] = part == 0
                         ? settled(images_.result(plane, row, column, 0))
                         : places[part - 1] + (kInterleaved ? 4 : arguments_.result_channel_stride);
    }
    if (images_.stores_align()) {
      TRANSOM_UNROLL for (int part = 0; part < kChannels; ++part) store(places[part], packs[part]);
      return;
    }
    TRANSOM_UNROLL for (int at = 0; at < 4 * kChannels; ++at) {
      if (within(column + which(at), tile_.columns)) places[at / 4][at % 4] = packs[at / 4][at % 4];
    }
  }

  const PixelArguments& arguments_;
  const ImageTile<Config>& images_;
  const PixelSource& image_;
  const Tile& tile_;
  const Band down_;
  const Band across_;
  const int shift_across_;
  // The source pixels that the tile reads.
  int top_;
  int left_;
  int height_;
  int width_;
  int pieces_;  // Per copied row.
  int rows_at_once_;
  bool is_inside_ = true;  // Every piece may be copied whole.
};

}  // namespace transom::cuda
