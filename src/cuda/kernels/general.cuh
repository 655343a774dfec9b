// Any window problem: a thread per result element, any strides, 64-bit offsets.
#pragma once

#include "cuda/kernels/pooling.cuh"
#include "cuda/kernels/sums.cuh"
#include "cuda/kernels/weights.cuh"

namespace transom::cuda {

/// Folds `value(position)` over output o's window, as a pass along that axis would.
template <class Config, class Coordinate, class Sum = WeightOf<Config>, class Index, class Value>
TRANSOM_INLINE WeightOf<Config> filter_along(const BasicAxis<Index>& axis, Index o, Value value) {
  const core::Filter<Coordinate, Index> filter(axis, o);
  auto sum = static_cast<Sum>(-0.0);
  _Pragma("unroll 1") for (Index tap = 0; tap < filter.window().count; ++tap) {
    sum += as_weight<Config>(filter.weight(tap), axis) * value(filter.window().start + tap);
  }
  if constexpr (Config::kFixedPoint) {
    return core::fixed_point_pixel(sum, static_cast<int>(axis.shift));
  }
  return sum;
}

template <class Config>
class General {
  using T = typename Config::Element;
  using Index = typename Config::Index;
  using Position = Long[3];

  static constexpr bool kSelects = core::selects(Config::kReduction);

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const GeneralArguments& arguments) {
    wait_for_earlier_kernels();
    const Long step = static_cast<Long>(gridDim.x) * Config::kThreads;
    for (Long number = thread_number<Config>(); number < arguments.results; number += step) {
      General(pointers, arguments, number).compute();
    }
  }

 private:
  TRANSOM_INLINE General(const Pointers& pointers, const GeneralArguments& arguments, Long number)
      : shape_(arguments.shape) {
    const auto take = [&](Long size) {
      if (size == 1) return Long{0};
      const Long digit = number % size;
      number /= size;
      return digit;
    };
    const Long channel = take(shape_.inner);
    TRANSOM_UNROLL for (int a = 2; a >= 0; --a) at_[a] = take(result_size<Config>(shape_.axes[a]));
    const Long plane = take(arguments.planes_per_item);
    const auto start = [&](const BasicView<Long>& view) {
      return number * view.batch + plane * view.plane + channel * view.inner;
    };
    source_ = static_cast<const T*>(pointers.source) + start(shape_.source);
    result_ = static_cast<T*>(pointers.result) + start(shape_.result) + offset(shape_.result, at_);
    indices_ = static_cast<Index*>(pointers.indices) + start(shape_.indices);
  }

  TRANSOM_INLINE static Long offset(const BasicView<Long>& view, const Position& at) {
    return at[0] * view.axis[0] + at[1] * view.axis[1] + at[2] * view.axis[2];
  }

  TRANSOM_INLINE BasicAxis<Long> axis(int a) const { return specialised<Config>(shape_.axes[a]); }
  TRANSOM_INLINE T source(const Position& at) const { return source_[offset(shape_.source, at)]; }

  TRANSOM_INLINE T source(const Box<Long>& box, const Position& taps) const {
    Position at;
    TRANSOM_UNROLL for (int a = 0; a < 3; ++a) {
      at[a] = box.along[a].start + taps[a] * shape_.axes[a].dilation;
    }
    return source(at);
  }

  template <class Visit>
  TRANSOM_INLINE static void for_each_tap(const Box<Long>& box, Visit visit) {
    for (Long z = 0; z < box.along[kDepth].count; ++z) {
      for (Long y = 0; y < box.along[kHeight].count; ++y) {
        _Pragma("unroll 1") for (Long x = 0; x < box.along[kWidth].count; ++x) {
          const Position taps = {z, y, x};
          visit(taps);
        }
      }
    }
  }

  TRANSOM_INLINE void compute() const {
    if constexpr (Config::kFollowsIndices) {
      Position winner;
      *result_ = find_winner(at_, winner) ? source(winner) : T{};
    } else if constexpr (Config::kBackward) {
      *result_ = narrow<T>(gradient());
    } else if constexpr (kSelects) {
      select();
    } else if constexpr (Config::kReduction == Reduction::Average) {
      const Box<Long> box = box_of<Config>(shape_, at_);
      Either<kIsFloat<T>, SumOf<Config>, Long> sum = 0;
      for_each_tap(box, [&](const Position& taps) { sum += widen(source(box, taps)); });
      if constexpr (kIsFloat<T>) {
        *result_ = narrow<T>(mean_of<Config>(shape_, at_, box).of(sum));
      } else {
        *result_ = mean_of_bytes(sum, box.taps());
      }
    } else if constexpr (Config::kPicks) {
      *result_ = source(box_of<Config>(shape_, at_), {0, 0, 0});
    } else {
      *result_ = narrow<T>(filtered<kDepth>([&](Long z) {
        return filtered<kHeight>([&](Long y) {
          return filtered<kWidth>([&](Long x) { return widen(source({z, y, x})); });
        });
      }));
    }
  }

  template <int kAxis, class Value>
  TRANSOM_INLINE WeightOf<Config> filtered(Value value) const {
    if constexpr (kAxis == kDepth && !Config::kHasDepth) {
      return value(0);
    } else {
      using Coordinate = Either<(Config::kPreciseAxes >> kAxis & 1) != 0, double, float>;
      using Sum = Either<kIsFloat<T>, SumOf<Config>, int>;
      return filter_along<Config, Coordinate, Sum>(axis(kAxis), at_[kAxis], value);
    }
  }

  TRANSOM_INLINE void select() const {
    const Box<Long> box = box_of<Config>(shape_, at_);
    // An integer keeps its own type here, since the initial value depends on its range.
    const Either<kIsFloat<T>, Wide<T>, T> least = widen(lowest<T>());
    Wide<T> best = core::initial_value(Config::kReduction, least);
    Position winner = {};
    for_each_tap(box, [&](const Position& taps) {
      const Wide<T> value = widen(source(box, taps));
      if (!core::displaces(Config::kReduction, value, best)) return;
      best = value;
      TRANSOM_UNROLL for (int a = 0; a < 3; ++a) winner[a] = taps[a];
    });
    *result_ = narrow<T>(best);
    if constexpr (Config::kIndexForm != IndexForm::None) {
      indices_[offset(shape_.indices, at_)] =
          static_cast<Index>(index_of<Config>(shape_, box, winner));
    }
  }

  /// The input position that `output`'s index names; false if that is not in the input.
  TRANSOM_INLINE bool find_winner(const Position& output, Position& winner) const {
    const Index index = indices_[offset(shape_.indices, output)];
    if (index == static_cast<Index>(-1)) return false;
    Long rest = index;
    bool inside = rest >= 0;
    TRANSOM_UNROLL for (int a = 2; a >= 0; --a) {
      const BasicAxis<Long> along = axis(a);
      const Long radix = Config::kIndexForm == IndexForm::Flat ? along.in : along.taps;
      winner[a] = rest % radix;
      rest /= radix;
      if constexpr (Config::kIndexForm == IndexForm::Offsets) {
        const Window<Long> taps = core::window(along, output[a]);
        inside &= winner[a] >= taps.skipped && winner[a] < taps.skipped + taps.count;
        winner[a] = taps.start + (winner[a] - taps.skipped) * along.dilation;
      }
    }
    return inside && rest == 0;
  }

  TRANSOM_INLINE Real<T> gradient() const {
    Box<Long> readers{{{0, 1, 0}, {}, {}}};
    TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
      const Range<Long> range = core::readers(axis(a), at_[a]);
      readers.along[a] = {range.first, range.last - range.first, 0};
    }
    SumOf<Config> sum = 0;
    for_each_tap(readers, [&](const Position& steps) {
      Position output;
      TRANSOM_UNROLL for (int a = 0; a < 3; ++a) output[a] = readers.along[a].start + steps[a];
      Real<T> share = widen(source(output));
      if constexpr (kSelects) {
        Position winner;
        const bool found = find_winner(output, winner);
        if (!found || winner[0] != at_[0] || winner[1] != at_[1] || winner[2] != at_[2]) return;
      } else if constexpr (Config::kReduction == Reduction::Average) {
        share = mean_of<Config>(shape_, output, box_of<Config>(shape_, output)).of(share);
      } else {
        TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
          share *= transposed_weight<Config>(axis(a), output[a], at_[a], 1);
        }
      }
      sum += share;
    });
    return sum;
  }

  const BasicShape<Long>& shape_;
  Position at_;
  const T* source_;
  T* result_;
  Index* indices_;
};

}  // namespace transom::cuda
