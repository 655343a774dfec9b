// The weights of one result position, for kernels that know the most taps at compile time.
#pragma once

#include "cuda/kernels/weights.cuh"

namespace transom::cuda {

/// A result depends on source positions [start, start + count). Later weights are zero.
template <class Config, int kTaps>
struct alignas(16) Stencil {
  WeightOf<Config> weights[kTaps];
  int start;
  unsigned short count;
  unsigned short counted;  // What an average divides by.

  /// `divisor` is what an average's gradient divides by, if all windows have the same. The weights
  /// are those from tap `first` on, which may be negative.
  TRANSOM_INLINE static Stencil at(const BasicAxis<int>& axis, int position, double divisor,
                                   int first = 0) {
    Stencil stencil{};
    if constexpr (Config::kBackward) {
      const Range<int> readers = core::readers(axis, position);
      stencil.start = readers.first;
      stencil.count = readers.last - readers.first;
      TRANSOM_UNROLL for (int at = 0; at < kTaps; ++at) {
        const int tap = first + at;
        const auto weight = transposed_weight<Config>(axis, readers.first + tap, position, divisor);
        stencil.weights[at] = within(tap, stencil.count) ? weight : 0;
      }
    } else {
      core::with_filter(axis, position, [&](const auto& filter) {
        stencil.start = filter.window().start;
        stencil.count = filter.window().count;
        TRANSOM_UNROLL for (int at = 0; at < kTaps; ++at) {
          const int tap = first + at;
          const auto weight = as_weight<Config>(filter.weight(tap), axis);
          stencil.weights[at] = within(tap, stencil.count) ? weight : 0;
        }
      });
      if constexpr (Config::kReduction == Reduction::Average) {
        stencil.counted = divisor_of<int>(axis, position, stencil.count);
      }
    }
    return stencil;
  }

  /// Moves back until `taps` positions lie within `size`, so that all of them may be loaded.
  TRANSOM_INLINE void keep_within(int size, int taps) {
    _Pragma("unroll 1") for (; start + taps > size; --start, ++count) {
      TRANSOM_UNROLL for (int tap = kTaps - 1; tap > 0; --tap) weights[tap] = weights[tap - 1];
      weights[0] = 0;
    }
  }

  /// A valid position even for a tap beyond the count, which in a gradient may be zero.
  TRANSOM_INLINE int position(int tap) const { return greater(start + lesser(tap, count - 1), 0); }
  TRANSOM_INLINE float divisor() const { return counted; }
};

}  // namespace transom::cuda
