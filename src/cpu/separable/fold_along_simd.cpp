// The routine that folds long windows along a row, with neighbouring taps in the lanes.
#include <algorithm>
#include <cmath>

#include "cpu/separable/fold_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/separable/fold_along_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/separable/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Reduces `count` adjacent taps, at least a vector of them, to one vector. `read(at, seen)` gives
/// the vector at a tap, whose first `seen` lanes have been read before.
template <class T, bool kInBlocks = false, class Read, class Join>
HWY_INLINE Vector<T> reduce_along(int64_t count, const Read& read, const Join& join) {
  constexpr int64_t kWidth = kLanes<T>;
  Vector<T> total = read(0, 0);
  BlocksIf<kInBlocks, T, 1> blocks;
  const auto in_hand = [&](int /*v*/) HWY_ATTR -> Vector<T>& { return total; };
  int64_t terms = 1;
  int64_t at = kWidth;
  for (; at + 4 * kWidth <= count; at += 4 * kWidth) {
    total = join(total, join(join(read(at, 0), read(at + kWidth, 0)),
                             join(read(at + 2 * kWidth, 0), read(at + 3 * kWidth, 0))));
    blocks.carry(++terms, in_hand);
  }
  blocks.complete(terms, in_hand);
  for (; at + kWidth <= count; at += kWidth) total = join(total, read(at, 0));
  return at == count ? total : join(total, read(count - kWidth, at + kWidth - count));
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void sum_along(const Fold& job) {
  const Sum<T, Builtin<T>> sum(job);
  const Tag<T> d;
  for_each_window(job, [&](const AxisWindow& window, int64_t from, Place to) HWY_ATTR {
    const Builtin<T>* weights = sum.weights + window.weights;
    job.lookahead->step();
    Builtin<T> total = 0;
    if (window.count < kLanes<T>) {
      for (int64_t t = 0; t < window.count; ++t) {
        total += weights[t * sum.weight_step] * value_of(sum.source[from + t]);
      }
    } else {
      const auto read = [&](int64_t t, int64_t seen) HWY_ATTR {
        const auto terms =
            sum.read(sum.weight_step ? load(weights + t) : hn::Set(d, *weights), from + t);
        return seen == 0 ? terms : hn::IfThenZeroElse(hn::FirstN(d, seen), terms);
      };
      const auto add = [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); };
      total = hn::GetLane(hn::SumOfLanes(d, reduce_along<T, true>(window.count, read, add)));
    }
    sum.result[to.value] = total / sum.divisor;
  });
}

/// Steps by the whole pixels that a vector holds, so that each of those lanes keeps to a channel.
template <class T>
HWY_NOINLINE HWY_FLATTEN void sum_pixels_along(const Fold& job) {
  const Sum<T, Builtin<T>> sum(job);
  const int64_t channels = job.run;
  const int64_t step = kLanes<T> / channels * channels;
  for_each_window(job, [&](const AxisWindow& window, int64_t from, Place to) HWY_ATTR {
    const T* taps = sum.source + from;
    const T* const end = taps + window.count * channels;
    const auto two = [&](const T* first)
                         HWY_ATTR { return hn::Add(load(first), load(first + step)); };
    std::array<Vector<T>, 1> total{hn::Zero(Tag<T>())};
    Blocks<T, 1> blocks;
    int64_t terms = 0;
    for (; end - taps >= 3 * step + kLanes<T>; taps += 4 * step) {
      total[0] = hn::Add(total[0], hn::Add(two(taps), two(taps + 2 * step)));
      blocks.carry(++terms, ElementOf{total});
    }
    blocks.complete(terms, ElementOf{total});
    for (; end - taps >= kLanes<T>; taps += step) total[0] = hn::Add(total[0], load(taps));

    std::array<Builtin<T>, kLanes<T>> lanes;
    store(total[0], lanes.data());
    for (int64_t lane = 0; lane < end - taps; ++lane) lanes[lane] += value_of(taps[lane]);
    for (int64_t lane = step - 1; lane >= channels; --lane) lanes[lane - channels] += lanes[lane];
    for (int64_t channel = 0; channel < channels; ++channel) {
      sum.result[to.value + channel] = lanes[channel] / sum.divisor;
    }
  });
}

/// The number of the winning tap, found by the rule itself.
template <class T>
int64_t scalar_winner(const T* taps, int64_t count) {
  int64_t best = 0;
  for (int64_t t = 1; t < count; ++t) {
    if (value_of(taps[t]) > value_of(taps[best]) || std::isnan(value_of(taps[t]))) best = t;
  }
  return best;
}

template <class T>
HWY_INLINE int64_t first_equal(const T* taps, int64_t count, Vector<T> value) {
  for (int64_t next = 0;; next += kLanes<T>) {
    const int64_t at = std::min(next, count - kLanes<T>);
    const int64_t lane = hn::FindFirstTrue(Tag<T>(), hn::Eq(load(taps + at), value));
    if (lane >= 0) return at + lane;
  }
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void max_along(const Fold& job) {
  const ArgMax<T, Builtin<T>, false> max(job);
  const Tag<T> d;
  for_each_window(job, [&](const AxisWindow& window, int64_t from, Place to) HWY_ATTR {
    const T* taps = max.source + from;
    int64_t tap = -1;
    if (window.count >= kLanes<T>) {
      const auto read = [&](int64_t t, int64_t /*seen*/) HWY_ATTR { return load(taps + t); };
      const auto join = [](auto a, auto b) HWY_ATTR { return winner(a, b); };
      const Vector<T> lanes = reduce_along<T>(window.count, read, join);
      if (hn::AllTrue(d, hn::Eq(lanes, lanes))) {
        // The portable MaxOfLanes starts from the lowest finite value, so it cannot give -inf.
        const bool all_lowest = HWY_TARGET == HWY_EMU128 &&
                                hn::AllTrue(d, hn::Eq(lanes, hn::Set(d, lowest<Builtin<T>>())));
        const Vector<T> best = all_lowest ? lanes : hn::MaxOfLanes(d, lanes);
        max.result[to.value] = hn::GetLane(best);
        // Without labels, which of the equal taps came first matters only for a zero's sign.
        if (max.result_labels == nullptr && hn::GetLane(best) != 0) return;
        tap = first_equal(taps, window.count, best);
      }
    }
    if (tap < 0) tap = scalar_winner(taps, window.count);
    max.result[to.value] = value_of(taps[tap]);
    if (max.result_labels) max.result_labels[to.label] = hn::GetLane(max.tap(window, tap));
  });
}

}  // namespace

void fold_along(const Fold& job) {
  if (job.source.dtype == DType::Int64) return max_along<int64_t>(job);
  dispatch_floating(job.source.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.how->reducer != Reducer::Sum) return max_along<T>(job);
    job.run == 1 ? sum_along<T>(job) : sum_pixels_along<T>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::fold_along(const Fold& job) { TRANSOM_DISPATCH(fold_along)(job); }
#endif
