// The weights of resizing and averaging, forward and transposed, and a block's tables of them.
// Blocks work them out for themselves, so a plan owns no device memory.
#pragma once

#include "core/filter.hpp"
#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

/// The type of a weight, and of a weighted sum.
template <class Config>
using WeightOf = Either<Config::kFixedPoint, int, Real<typename Config::Element>>;

template <class Config, class From, class Index>
TRANSOM_INLINE WeightOf<Config> as_weight(From weight, const BasicAxis<Index>& axis) {
  if constexpr (Config::kFixedPoint) {
    return core::fixed_point_weight(weight, static_cast<int>(axis.shift));
  } else {
    return static_cast<WeightOf<Config>>(weight);
  }
}

/// The weight of input i in output o, which is among its readers. `divisor` is what an average
/// divides by, if all its windows have the same.
template <class Config, class Index>
TRANSOM_INLINE WeightOf<Config> transposed_weight(const BasicAxis<Index>& axis, Index o, Index i,
                                                  double divisor) {
  using Weight = WeightOf<Config>;
  Weight weight = 1;
  if (axis.pools()) {
    weight /= Config::kOneDivisor ? Weight(divisor) : Weight(core::divisor(axis, o));
  } else if (!axis.picks()) {
    core::with_filter(axis, o, [&](const auto& filter) {
      weight = static_cast<Weight>(filter.weight(i - filter.window().start));
    });
  }
  return weight;
}

/// A result position depends on source positions [start, start + count).
struct alignas(8) Entry {
  int start;
  int count;
};

/// One axis's table, for the positions of a tile. Weights beyond an entry's count are zero.
template <class Weight>
struct Table {
  const Entry* entries;
  const Weight* weights;
  int size;

  TRANSOM_INLINE Weight weight(int at, int tap) const { return weights[tap * size + at]; }
  /// The source positions that the first `count` entries depend on.
  TRANSOM_INLINE Range<int> reach(int count) const {
    return {entries[0].start, entries[count - 1].start + entries[count - 1].count};
  }
};

template <class Config>
class Tables {
  using Weight = WeightOf<Config>;

 public:
  TRANSOM_INLINE Tables(const Tiling& tiling, const TableLayout& layout)
      : tiling_(tiling), layout_(layout) {}

  TRANSOM_INLINE Table<Weight> of(int axis) const {
    return {entries() + first_entry(axis), weights(axis), size(axis)};
  }

  /// The shared memory after the tables.
  template <class T>
  TRANSOM_INLINE T* scratch() const {
    return reinterpret_cast<T*>(shared_memory() + layout_.bytes);
  }

  /// Fills the tables for the tile at result position (z, top, left). The caller then
  /// synchronises. Entries past the result's edge repeat the last real one.
  TRANSOM_INLINE void fill(const BasicAxis<int> (&axes)[3], int z, int top, int left,
                           double divisor_override) const {
    const int jobs = layout_.entries.value * layout_.threads_each;
    for (int job = threadIdx.x; job < jobs; job += Config::kThreads) {
      int first_tap = job;
      const int entry = layout_.entries.take(first_tap);
      const int a = entry == 0 ? kDepth : entry < first_entry(kWidth) ? kHeight : kWidth;
      const BasicAxis<int> axis = specialised<Config>(axes[a]);
      const int at = entry - first_entry(a);
      const int corner = a == kDepth ? z : a == kHeight ? top : left;
      const int position = lesser(corner + at, result_size<Config>(axis) - 1);

      const auto put = [&](int start, int count, auto weight) {
        if (first_tap == 0) entries()[entry] = {start, count};
        const int taps = Config::kPicks ? 0 : layout_.taps[a];
        _Pragma("unroll 1") for (int tap = first_tap; tap < taps; tap += layout_.threads_each) {
          weights(a)[tap * size(a) + at] = tap < count ? weight(tap) : Weight(0);
        }
      };
      if constexpr (Config::kBackward) {
        const Range<int> readers = core::readers(axis, position);
        put(readers.first, readers.last - readers.first, [&](int tap) {
          return transposed_weight<Config>(axis, readers.first + tap, position,
                                           a == kWidth ? divisor_override : 1);
        });
      } else {
        core::with_filter(axis, position, [&](const auto& filter) {
          put(filter.window().start, filter.window().count,
              [&](int tap) { return as_weight<Config>(filter.weight(tap), axis); });
        });
      }
    }
  }

 private:
  TRANSOM_INLINE int size(int axis) const {
    return axis == kDepth ? 1 : axis == kHeight ? tiling_.rows.value : tiling_.columns.value;
  }
  TRANSOM_INLINE int first_entry(int axis) const {
    return axis == kWidth ? 1 + tiling_.rows.value : axis;
  }
  TRANSOM_INLINE Entry* entries() const { return reinterpret_cast<Entry*>(shared_memory()); }
  TRANSOM_INLINE Weight* weights(int axis) const {
    return reinterpret_cast<Weight*>(entries() + layout_.entries.value) + layout_.weights_at[axis];
  }

  const Tiling& tiling_;
  const TableLayout& layout_;
};

}  // namespace transom::cuda
