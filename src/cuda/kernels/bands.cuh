// A uint8 filter along one axis, as a banded matrix for the tensor cores. Those multiply bytes, so
// an int16 weight is split into a signed high byte and an unsigned low one.
#pragma once

#include "cuda/kernels/images.cuh"

namespace transom::cuda {

/// The weights of a tile's outputs along one axis, in shared memory. Source positions are counted
/// in words of four, from the tile's first.
class Band {
 public:
  struct Weights {
 unsigned low[2];
 unsigned high[2];
 };
  /// An output's entry is its first and last word, `words` words of low bytes, and as many of high.
  TRANSOM_INLINE Band(Byte* memory, int words)
      : entries_(reinterpret_cast<unsigned*>(memory)), words_(words) {}

  /// Fills every `parts`th word of one entry, from word `part`.
  TRANSOM_INLINE void fill(int output, const BasicAxis<int>& axis, int o, int origin, int part,
                           int parts) const {
    const core::Filter<double, int> filter(axis, o);
    const unsigned start = filter.window().start - origin;
    const int count = filter.window().count;
    unsigned* const mine = entry(output);
    if (part == 0) mine[0] = start / 4, mine[1] = (start + count - 1) / 4;
    _Pragma("unroll 1") for (int word = part; word < words_; word += parts) {
      const int first = word * 4 - start % 4;
      int weights[4] = {};
      if (first < count) {
        TRANSOM_UNROLL for (int i = 0; i < 4; ++i) {
          const int weight = core::fixed_point_weight(filter.weight(first + i), axis.shift);
          weights[i] = within(first + i, count) ? weight : 0;
        }
      }
      const unsigned left = pick_bytes(weights[0], weights[1], 0x5140);
      const unsigned right = pick_bytes(weights[2], weights[3], 0x5140);
      mine[2 + word] = pick_bytes(left, right, 0x5410);
      mine[2 + words_ + word] = pick_bytes(left, right, 0x7632);
    }
  }

  /// Takes the 16 outputs from `first` through their source, four words a step, and calls
  /// `step(word, weights)` with this lane's word and the weights of outputs `mine` on it.
  template <class Step>
  TRANSOM_INLINE void walk(int first, const int (&mine)[2], Step step) const {
    const unsigned* const entries[2] = {entry(first + mine[0]), entry(first + mine[1])};
    const int starts[2] = {int(entries[0][0]), int(entries[1][0])};
    const int last = entry(first + 15)[1];
    int base = entry(first)[0];
    _Pragma("unroll 1") do {
      const int word = base + threadIdx.x % 4;
      Weights weights{};
      TRANSOM_UNROLL for (int i = 0; i < 2; ++i) {
        const int at = word - starts[i];
        if (!within(at, words_)) continue;
 weights.low[i] = entries[i][2 + at];
 weights.high[i] = entries[i][2 + words_ + at];
      }
      step(word, weights);
      base += 4;
    } while (base <= last);
  }

 private:
  TRANSOM_INLINE unsigned* entry(int output) const { return entries_ + output * 2 * (words_ + 1); }

  unsigned* entries_;
  int words_;
};

/// The sums of 16 outputs by 8 lines, in each channel. A lane has outputs g and g + 8 of lines 2q
/// and 2q + 1, where g is lane / 4 and q is lane % 4.
template <int kChannels>
class BandSums {
 public:
  TRANSOM_INLINE explicit BandSums(int shift) : shift_(shift) {
    TRANSOM_UNROLL for (int at = 0; at < 4 * kChannels; ++at) low_[at / 4][at % 4] = (1 << shift) / 2;
  }

  /// `pixels` are positions 4q to 4q + 3 of line g.
  TRANSOM_INLINE void add(int channel, const Band::Weights& weights, unsigned pixels) {
    multiply_byte_tiles<false>(low_[channel], weights.low, pixels);
    multiply_byte_tiles<true>(high_[channel], weights.high, pixels);
  }

  /// Not yet clamped.
  TRANSOM_INLINE int pixel(int channel, int output, int line) const {
    return (high_[channel][output * 2 + line] * 256 + low_[channel][output * 2 + line]) >> shift_;
  }

 private:
  int shift_;
  int low_[kChannels][4];
  int high_[kChannels][4] = {};
};

}  // namespace transom::cuda
