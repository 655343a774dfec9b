// The passes of planes.cuh for weighted windows: resizing, and the gradients of resizing and of
// averages. The stub holds the weights of a short axis, and a block works out the others once.
#pragma once

#include "cuda/kernels/planes.cuh"
#include "cuda/kernels/stencil.cuh"

namespace transom::cuda {

template <class Config>
class WeightedPasses {
  using T = typename Config::Element;
  using Weight = WeightOf<Config>;
  static constexpr int kAtOnce = 4;  // The weights that one instruction loads.
  using Weights = Pack<Weight, kAtOnce>;

  /// Each result position's weights, and after all of them its first source position.
  struct Table {
    TRANSOM_INLINE explicit Table(const PlanePass& pass)
        : pitch(ceil_div(pass.taps, kAtOnce) * kAtOnce),
          size((pass.results.last - pass.results.first) * pitch),
          weights(cells_at<Weight>(pass.extra_at)),
          starts(reinterpret_cast<int*>(weights + size)) {}

    int pitch;
    int size;
    Weight* weights;
    int* starts;
  };

 public:
  template <int kPass = 0>
  TRANSOM_INLINE static void prepare(const PlaneLayout& layout, const Shape& shape) {
    if constexpr (AlongOf<Config, kPass>::kWhole == 0) {
      fill(layout.passes[kPass], kPass == 0 ? shape.divisor_override : 1);
    }
    if constexpr (kPass + 1 < Config::kPasses) prepare<kPass + 1>(layout, shape);
  }

  template <int kPass>
  TRANSOM_INLINE static void run_pass(const PlaneLayout& layout, const Shape& /*shape*/,
                                      const Operands<Config>& operands) {
    using Work = AlongOf<Config, kPass>;
    const PlanePass& pass = layout.passes[kPass];
    const auto read = [&](int at) -> Weight {
      if constexpr (kPass == 0) return widen(operands.source[at]);
      return cells_at<Weight>(pass.from.at)[at];
    };
    const auto make = [&](const Line* lines, int position, Weight* sums) {
      TRANSOM_UNROLL for (int line = 0; line < Work::kCount; ++line) sums[line] = empty_sum(pass);
      for_each_tap<Work>(pass, position, [&](int source, Weight weight) {
        TRANSOM_UNROLL for (int line = 0; line < Work::kCount; ++line) {
          sums[line] =
              added<Work>(sums[line], weight, read(lines[line].from + source * pass.from.step));
        }
      });
    };
    for_each_result<Config, Work, Weight>(pass, make, [&](const Line& line, int at, Weight sum) {
      const int to = line.to + at * pass.to.step;
      if constexpr (kPass + 1 == Config::kPasses) {
        operands.result[to] = narrow<T>(finished(sum, pass));
      } else {
        cells_at<Weight>(pass.to.at)[to] = finished(sum, pass);
      }
    });
  }

 private:
  /// Every entry has as many taps, so those near the end start early, with weights of zero.
  TRANSOM_INLINE static void fill(const PlanePass& pass, double divisor) {
    const BasicAxis<int> axis = specialised<Config>(pass.axis);
    const Table table(pass);
    const int last_start = pass.sources.first + pass.room - pass.taps;
    _Pragma("unroll 1") for (int at = threadIdx.x * kAtOnce; at < table.size;
                             at += block_threads<Config>() * kAtOnce) {
      const int position = pass.results.first + at / table.pitch;
      const int start = source_range<Config>(axis, position).first;
      const int first = at % table.pitch - greater(start - last_start, 0);
      const auto part = Stencil<Config, kAtOnce>::at(axis, position, divisor, first);
      store<true>(table.weights + at, Weights::of([&](int tap) { return part.weights[tap]; }));
      if (at % table.pitch == 0) table.starts[at / table.pitch] = lesser(start, last_start);
    }
  }

  /// Calls `use(source position, weight)`.
  template <class Work, class Use>
  TRANSOM_INLINE static void for_each_tap(const PlanePass& pass, int position, Use use) {
    if constexpr (Work::kWhole > 0) {
      const int entry = position * (1 + Work::kTaps);
      TRANSOM_UNROLL for (int tap = 0; tap < Work::kTaps; ++tap) {
        const int bits = Work::kTable[entry + 1 + tap];
        if (bit_cast<Weight>(bits) != 0) use(Work::kTable[entry] + tap, bit_cast<Weight>(bits));
      }
    } else {
      const Table table(pass);
      const int entry = position - pass.results.first;
      const int start = table.starts[entry];
      TRANSOM_UNROLL for (int first = 0; first < pass.taps; first += kAtOnce) {
        const Weights weights = load<kAtOnce, true>(table.weights + entry * table.pitch + first);
        TRANSOM_UNROLL for (int at = 0; at < kAtOnce; ++at) {
          if (first + at < pass.taps) use(start + first + at, weights[at]);
        }
      }
    }
  }

  TRANSOM_INLINE static Weight empty_sum(const PlanePass& pass) {
    if constexpr (Config::kFixedPoint) return (1 << pass.axis.shift) / 2;
    return Config::kBackward ? 0.0F : -0.0F;  // Adding to -0 changes nothing, not even -0.
  }

  /// Taps of zero weight are left out, so that an infinity beside a window stays out of it.
  template <class Work>
  TRANSOM_INLINE static Weight added(Weight sum, Weight weight, Weight value) {
    if constexpr (Config::kFixedPoint) {
      return sum + weight * value;
    } else {
      return Work::kWhole > 0 ? fused(weight, value, sum) : fused_unless_zero(weight, value, sum);
    }
  }

  TRANSOM_INLINE static Weight finished(Weight sum, const PlanePass& pass) {
    if constexpr (Config::kFixedPoint) return clamped(sum >> pass.axis.shift, 0, 255);
    return sum;
  }
};

template <class Config>
using PlanesWeighted = Planes<Config, WeightedPasses<Config>>;

}  // namespace transom::cuda
