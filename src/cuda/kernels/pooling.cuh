// What the pooling kernels share. Among maxima in row-major order, the first tie and last NaN win.
#pragma once

#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

/// Two 16-bit floats in one register.
template <class T>
struct Pair {
  static constexpr bool kBrain = kSame<T, BFloat16>;
  unsigned bits;
};

template <class V>
TRANSOM_INLINE bool displaces(V later, V earlier) {
  return core::displaces(Reduction::Max, later, earlier);
}

/// Unlike the max instruction, this keeps the first of -0 and +0.
template <class V>
TRANSOM_INLINE V max_in_order(V earlier, V later) {
  if constexpr (kSame<V, float>) {
    return earlier >= later ? earlier : max_or_nan(earlier, later);
  } else {
    return displaces(later, earlier) ? later : earlier;
  }
}

template <class T>
TRANSOM_INLINE Pair<T> max_in_order(Pair<T> earlier, Pair<T> later) {
  constexpr bool kBrain = Pair<T>::kBrain;
  return {blend(pair_at_least<kBrain>(earlier.bits, later.bits), earlier.bits,
                pair_max_or_nan<kBrain>(earlier.bits, later.bits))};
}

/// A value and where it was found. A Pair has two places, of 16 bits each.
template <class V>
struct Winner {
  V value;
  int place;
};

template <class V>
TRANSOM_INLINE Winner<V> max_in_order(Winner<V> earlier, Winner<V> later) {
  const bool wins = displaces(later.value, earlier.value);
  return {wins ? later.value : earlier.value, wins ? later.place : earlier.place};
}

template <class T>
TRANSOM_INLINE Winner<Pair<T>> blend(unsigned mask, Winner<Pair<T>> chosen, Winner<Pair<T>> other) {
  return {{blend(mask, chosen.value.bits, other.value.bits)},
          static_cast<int>(blend(mask, chosen.place, other.place))};
}

template <class T>
TRANSOM_INLINE Winner<Pair<T>> max_in_order(Winner<Pair<T>> earlier, Winner<Pair<T>> later) {
  constexpr bool kBrain = Pair<T>::kBrain;
  return blend(pair_greater<kBrain>(later.value.bits, earlier.value.bits) |
                   pair_unordered<kBrain>(later.value.bits, later.value.bits),
               later, earlier);
}

/// For winners met in any order, whose places rise in row-major order.
template <class V>
TRANSOM_INLINE Winner<V> max_by_place(Winner<V> a, Winner<V> b) {
  const bool wins = a.place < b.place ? displaces(b.value, a.value) : !displaces(a.value, b.value);
  return {wins ? b.value : a.value, wins ? b.place : a.place};
}

/// The input position of output o's tap 0, which may be in the padding.
template <class Config>
TRANSOM_INLINE int window_origin(const BasicAxis<int>& any_axis, int o) {
  const BasicAxis<int> axis = specialised<Config>(any_axis);
  if (axis.sampling == Sampling::Sliding) return o * axis.stride - axis.pad_before;
  return core::window(axis, o).start;
}

/// The three windows of one output.
template <class Index>
struct Box {
  Window<Index> along[3];

  TRANSOM_INLINE bool empty() const {
    return along[kDepth].count == 0 || along[kHeight].count == 0 || along[kWidth].count == 0;
  }
  TRANSOM_INLINE Index taps() const {
    return along[kDepth].count * along[kHeight].count * along[kWidth].count;
  }
};

template <class Config, class Index>
TRANSOM_INLINE Box<Index> box_of(const BasicShape<Index>& shape, const Index (&at)[3]) {
  Box<Index> box{{{0, 1, 0}, {}, {}}};
  TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
    box.along[a] = core::window(specialised<Config>(shape.axes[a]), at[a]);
  }
  return box;
}

/// The index to store for the tap that is `taps` along each window, counting from its start.
template <class Config, class Index>
TRANSOM_INLINE Index index_of(const BasicShape<Index>& shape, const Box<Index>& box,
                              const Index (&taps)[3]) {
  Index index = 0;
  TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
    const Window<Index>& window = box.along[a];
    if constexpr (Config::kIndexForm == IndexForm::Flat) {
      index += (window.start + taps[a] * specialised<Config>(shape.axes[a]).dilation) *
               shape.flat_step[a];
    } else {
      index = index * shape.axes[a].taps + window.skipped + taps[a];
    }
  }
  return box.empty() ? -1 : index;
}

/// The divisor of the average at output `at`, whose windows are `box`.
template <class Config, class Index>
TRANSOM_INLINE auto mean_of(const BasicShape<Index>& shape, const Index (&at)[3],
                            const Box<Index>& box) {
  Real<typename Config::Element> count = 1;
  TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
    count *= divisor_of(shape.axes[a], at[a], box.along[a].count);
  }
  return mean_over<Config>(shape, count);
}

}  // namespace transom::cuda
