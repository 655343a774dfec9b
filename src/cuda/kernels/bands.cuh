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

  /// One lane's view of 16 outputs, which go through their source four words a step.
  class Group {
   public:
    TRANSOM_INLINE Group(const Band& band, int first, const int (&mine)[2])
        : entries_{band.entry(first + mine[0]), band.entry(first + mine[1])},
          words_(band.words_),
          first_word_(band.entry(first)[0] + threadIdx.x % 4),
          steps_((band.entry(first + 15)[1] - band.entry(first)[0]) / 4 + 1) {
      TRANSOM_UNROLL for (int step = 0; step < kKept; ++step) kept_[step] = weights_at(step);
    }

    TRANSOM_INLINE int first_word() const { return first_word_; }

    /// Calls `take(words after the first, weights)` for each step.
    template <class Take>
    TRANSOM_INLINE void walk(Take take) const {
      TRANSOM_UNROLL for (int step = 0; step < kKept; ++step) {
        if (step > 0 && step >= steps_) return;
        take(step * 4, kept_[step]);
      }
      _Pragma("unroll 1") for (int step = kKept; step < steps_; ++step)
          take(step * 4, weights_at(step));
    }

   private:
    static constexpr int kKept = 4;

    TRANSOM_INLINE Weights weights_at(int step) const {
      Weights weights{};
      TRANSOM_UNROLL for (int i = 0; i < 2; ++i) {
        const int at = first_word_ + step * 4 - entries_[i][0];
        if (!within(at, words_)) continue;
        weights.low[i] = entries_[i][2 + at];
        weights.high[i] = entries_[i][2 + words_ + at];
      }
      return weights;
    }

    const unsigned* entries_[2];
    int words_;
    int first_word_;
    int steps_;
    Weights kept_[kKept];
  };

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
    TRANSOM_UNROLL for (int at = 0; at < 4 * kChannels; ++at) low_[at / 4][at % 4] =
        (1 << shift) / 2;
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
