// A fast maximum that ignores the order of -0 and NaN, and its correction.
//
// Overlapping maxima are bound by comparisons, and PyTorch's rules for -0 and NaN double them. So
// kernels fold without those rules, watch for the values that need them, and correct afterwards.
#pragma once

#include "cuda/kernels/pooling.cuh"

namespace transom::cuda {

/// Wrong only where -0 comes before +0.
TRANSOM_INLINE float hasty_max(float earlier, float later) { return max_or_nan(earlier, later); }

template <class T>
TRANSOM_INLINE Pair<T> hasty_max(Pair<T> earlier, Pair<T> later) {
  return {pair_max_or_nan<Pair<T>::kBrain>(earlier.bits, later.bits)};
}

/// Wrong only for NaN.
TRANSOM_INLINE Winner<float> hasty_max(Winner<float> earlier, Winner<float> later) {
  const bool wins = later.value > earlier.value;
  return {wins ? later.value : earlier.value, wins ? later.place : earlier.place};
}

template <class T>
TRANSOM_INLINE Winner<Pair<T>> hasty_max(Winner<Pair<T>> earlier, Winner<Pair<T>> later) {
  return blend(pair_greater<Pair<T>::kBrain>(later.value.bits, earlier.value.bits), later, earlier);
}

/// Looks through words of Ts for NaN if `kIndexed`, and otherwise for -0. Alarms may be false.
template <class T, bool kIndexed>
class Watch {
  static constexpr bool kPaired = kIsShortFloat<T>;
  static constexpr bool kBrain = kSame<T, BFloat16>;

 public:
  TRANSOM_INLINE void look_at(unsigned word) {
    if constexpr (kIndexed && kPaired) {
      // Scaled, since a sum that overflowed would meet the padding's -inf.
      seen_ = pair_fused<kBrain>(word, 0x04000400U, seen_);
    } else if constexpr (kIndexed) {
      seen_ = bit_cast<unsigned>(fused(bit_cast<float>(word), 0x1p-14F, bit_cast<float>(seen_)));
    } else {
      seen_ = least_integer<kPaired>(seen_, word);  // Which has the bits of -0.
    }
  }

  TRANSOM_INLINE bool saw_exception() const {
    if constexpr (kIndexed && kPaired) {
      return pair_unordered<kBrain>(seen_, seen_) != 0;
    } else if constexpr (kIndexed) {
      return bit_cast<float>(seen_) != bit_cast<float>(seen_);
    } else {
      return kPaired ? seen_ >> 16 == 0x8000U || seen_ << 16 == 0x80000000U : seen_ == 0x80000000U;
    }
  }

 private:
  unsigned seen_ = 0;
};

template <class T>
inline constexpr bool kCanHasten = kSame<T, float> || (kIsShortFloat<T> && kHasPairs);

/// Folds the window of output `at` again by the full rules, if its stored result could be wrong.
template <class Config>
TRANSOM_INLINE void correct_max(const Pointers& pointers, const Shape& shape, int plane,
                                int channel, const int (&at)[3], const Box<int>& box) {
  using T = typename Config::Element;
  constexpr bool kIndexed = Config::kIndexForm != IndexForm::None;
  T* const result = result_plane<Config>(pointers, shape, plane, channel).at(at[0], at[1], at[2]);
  if (!kIndexed && widen(*result) != 0) return;
  const auto source = source_plane<Config>(pointers, shape, plane, channel);
  const auto position = [&](int a, int tap) {
    return box.along[a].start + tap * specialised<Config>(shape.axes[a]).dilation;
  };
  float best = widen(lowest<T>());
  int winner[3] = {};
  const auto is_open = [&](int a, int tap) {
    return tap < box.along[a].count && (kIndexed || best != 0);
  };
  _Pragma("unroll 1") for (int z = 0; is_open(kDepth, z); ++z) {
    _Pragma("unroll 1") for (int y = 0; is_open(kHeight, y); ++y) {
      _Pragma("unroll 1") for (int x = 0; is_open(kWidth, x); ++x) {
        const float value =
            widen(*source.at(position(kDepth, z), position(kHeight, y), position(kWidth, x)));
        if (!displaces(value, best)) continue;
        best = value;
        winner[kDepth] = z, winner[kHeight] = y, winner[kWidth] = x;
      }
    }
  }
  *result = narrow<T>(best);
  if constexpr (kIndexed) {
    *indices_plane<Config>(pointers, shape, plane, channel).at(at[0], at[1], at[2]) =
        static_cast<typename Config::Index>(index_of<Config>(shape, box, winner));
  }
}

}  // namespace transom::cuda
