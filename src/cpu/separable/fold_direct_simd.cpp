// The routine that folds an axis by reading every tap of every window.
#include "cpu/separable/fold_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/separable/fold_direct_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/separable/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Where the vectors of a piece are. Those of a run shorter than a piece overlap.
template <class R, bool kIsWhole>
struct Piece {
  std::array<int64_t, kUnroll> offsets{};

  explicit Piece(int64_t run) {
    const int64_t last = std::max<int64_t>(run - R::kWidth, 0);
    unrolled<kUnroll>([&](int v) { offsets[v] = std::min(v * R::kWidth, last); });
  }
  HWY_INLINE int64_t operator[](int v) const { return kIsWhole ? v * R::kWidth : offsets[v]; }
};

// Older targets gain too little from it for the time that it takes to compile.
constexpr bool kUnrollsTaps = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES >= 32;

/// Folds one window of each lane of a run. `kTaps` is the window's count, or zero for any.
template <int kTaps, bool kInBlocks = false, class R, bool kIsWhole>
HWY_INLINE void fold_run(const R& reducer, const Piece<R, kIsWhole>& piece, const AxisWindow window,
                         int64_t from, int64_t step, Place to, int64_t run, Lookahead& lookahead) {
  const int64_t count = kTaps > 0 ? kTaps : window.count;
  const auto first = reducer.tap(window, 0);
  const auto second = reducer.tap(window, kTaps > 1 ? 1 : 0);
  cover(kIsWhole ? run : 1, kUnroll * R::kWidth, [&](int64_t lane) HWY_ATTR {
    std::array<typename R::State, kUnroll> states;
    BlocksIf<kInBlocks, typename R::Source, kUnroll> blocks;
    int64_t at = from + lane;
    unrolled<kUnroll>([&](int v) HWY_ATTR { states[v] = reducer.read(first, at + piece[v]); });
    lookahead.step();
    for (int64_t t = 1; t < count; ++t) {
      at += step;
      const auto tap = kTaps > 1 && t == 1 ? second : reducer.tap(window, t);
      unrolled<kUnroll>(
          [&](int v) HWY_ATTR { states[v] = reducer.extend(states[v], tap, at + piece[v]); });
      if (kTaps == 0) lookahead.step();
      blocks.carry(t + 1, ElementOf{states});
    }
    blocks.complete(count, ElementOf{states});
    reducer.write(states, [&](int v) { return to.plus(lane + piece[v]); });
  });
}

template <int kTaps, bool /*kInBlocks*/ = false>
HWY_INLINE void fold_run(const FixedPoint& reducer, const Piece<FixedPoint, true>& /*piece*/,
                         const AxisWindow window, int64_t from, int64_t step, Place to, int64_t run,
                         Lookahead& lookahead) {
  const int64_t count = kTaps > 0 ? kTaps : window.count;
  const auto first = reducer.tap_pair(window, 0);
  cover(run, FixedPoint::kWidth, [&](int64_t lane) HWY_ATTR {
    FixedPoint::State sums = reducer.start();
    int64_t at = from + lane;
    lookahead.step();
    // An odd tap out is paired with itself, at zero weight.
    reducer.add_pair(sums, first, at, count > 1 ? at + step : at);
    for (int64_t t = 2; t < count; t += 2) {
      at += 2 * step;
      reducer.add_pair(sums, reducer.tap_pair(window, t), at, t + 1 < count ? at + step : at);
    }
    reducer.write(sums, to.plus(lane));
  });
}

template <class R, bool kIsWhole, bool kInBlocks = false>
HWY_NOINLINE HWY_FLATTEN void fold_in_pieces(const Fold& job) {
  const R reducer(job);
  const int64_t run = job.run;
  const Piece<R, kIsWhole> piece(run);
  const int64_t step = job.source.step * job.how->dilation;
  Lookahead lookahead = *job.lookahead;
  for_each_window(job, [&](const AxisWindow& window, int64_t from, Place to) HWY_ATTR {
    if constexpr (kUnrollsTaps && kIsWhole && !kInBlocks) {
      if (window.count == 2)
        return fold_run<2>(reducer, piece, window, from, step, to, run, lookahead);
      if (window.count == 3)
        return fold_run<3>(reducer, piece, window, from, step, to, run, lookahead);
    }
    if constexpr (requires { reducer.clear(to, run); }) {
      if (window.count == 0) return reducer.clear(to, run);
    }
    fold_run<0, kInBlocks>(reducer, piece, window, from, step, to, run, lookahead);
  });
  *job.lookahead = lookahead;
}

}  // namespace

void fold_direct(const Fold& job) {
  if (job.how->reducer == Reducer::FixedPoint) return fold_in_pieces<FixedPoint, true>(job);
  dispatch_fold(job, [&]<class R>(std::type_identity<R>) HWY_ATTR {
    const bool is_whole = job.run >= kUnroll * R::kWidth;
    if constexpr (kIsSum<R>) {
      if (job.how->in_blocks) {
        return is_whole ? fold_in_pieces<R, true, true>(job) : fold_in_pieces<R, false, true>(job);
      }
    }
    is_whole ? fold_in_pieces<R, true>(job) : fold_in_pieces<R, false>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::fold_direct(const Fold& job) { TRANSOM_DISPATCH(fold_direct)(job); }
#endif
