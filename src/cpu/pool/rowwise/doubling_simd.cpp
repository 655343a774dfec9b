// The routine that folds long windows across at a stride of 1, from windows of half the length.
#include <algorithm>
#include <bit>

#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/rowwise/doubling_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// The vectors of a step, which share its branches.
constexpr int kStep = 4;
// Vectors of the latest runs, and as many of the latest rests.
constexpr int kHistory = kDoubledVectors + 8 * kStep;

/// The last `kBy` lanes of `earlier`, and then the first of `later`.
template <int kBy>
HWY_INLINE Floats delayed(Floats earlier, Floats later) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_castsi512_ps(_mm512_alignr_epi32(_mm512_castps_si512(later.raw),
                                                  _mm512_castps_si512(earlier.raw), kWidth - kBy))};
#else
  // Highway shifts within blocks of 16 bytes.
  const Floats before = kWidth == 8 ? hn::ConcatLowerUpper(kFloats, later, earlier) : earlier;
  if constexpr (kBy == 4) {
    return before;
  } else {
    return hn::CombineShiftRightBytes<16 - 4 * kBy>(kFloats, later, before);
  }
#endif
}

/// Takes a row a few vectors at a time, and folds the windows that end in each lane. Runs of 2, 4,
/// ... taps are each folded from two of the last. A window is some runs as long as a vector, after
/// a rest that has a run for each lower binary digit of its length.
template <Reducer kReducer, class T>
class Doubler {
 public:
  HWY_INLINE explicit Doubler(const Across& job)
      : taps_(std::ssize(job.taps)),
        results_(job.run),
        first_inside_(job.first_inside),
        last_inside_(std::min<int64_t>(job.last_inside, job.run + taps_ - 1)),
        ahead_(job.ahead) {}

  HWY_INLINE void fold(const T* row, float* line, Floats* history) const {
    const int64_t whole = taps_ / kWidth;
    Carries last_runs;
    Carries last_rests;
    expanded<kLevels>([&](auto level) TRANSOM_INLINED {
      last_runs[level] = last_rests[level] = identity<kReducer>();
    });
    Floats* now = history + kDoubledVectors;
    for (int64_t result = -core::ceil_div(taps_ - 1, kWidth) * kWidth; result < results_;
         result += kStep * kWidth, now += kStep) {
      Vectors runs;
      read(row, result + taps_ - 1, runs);
      Vectors rests;
      each([&](auto v) TRANSOM_INLINED { rests[v] = runs[v]; });
      with_constants<kLevels>([&](auto level) TRANSOM_INLINED {
        constexpr int kLength = 1 << level;
        if ((taps_ & (kLength - 1)) == 0) {
          each([&](auto v) TRANSOM_INLINED { rests[v] = runs[v]; });
        } else if ((taps_ & kLength) != 0) {
          join_delayed<kLength>(last_rests[level], rests, runs);
        }
        if (taps_ >= 2 * kLength) join_delayed<kLength>(last_runs[level], runs, runs);
      });
      if (whole == 0) {
        write(rests, line, result);
        continue;
      }
      if (now == history + kHistory) {
        now = history + kDoubledVectors;
        for (int64_t at = -whole; at < 0; ++at) {
          now[at] = history[kHistory + at];
          now[kHistory + at] = history[2 * kHistory + at];
        }
      }
      each([&](auto v) TRANSOM_INLINED {
        now[v] = runs[v];
        now[kHistory + v] = rests[v];
      });
      const auto prepend = [&](const Floats* earlier) TRANSOM_INLINED {
        each([&](auto v) TRANSOM_INLINED { runs[v] = join_values<kReducer>(earlier[v], runs[v]); });
      };
      for (int64_t back = 1; back < whole; ++back) prepend(now - back);
      if (taps_ % kWidth != 0) prepend(now + kHistory - whole);
      write(runs, line, result);
    }
  }

 private:
  static constexpr int kLevels = std::countr_zero(static_cast<unsigned>(kWidth));
  using Vectors = std::array<Floats, kStep>;
  using Carries = std::array<Floats, kLevels>;

  template <class Step>
  static HWY_INLINE void each(const Step& step) {
    expanded<kStep>(step);
  }

  HWY_INLINE void read(const T* row, int64_t at, Vectors& taps) const {
    if (ahead_ != 0) fetch_lines(row + at, ahead_, kStep * kWidth * sizeof(T));
    if (at >= first_inside_ && at + kStep * kWidth <= last_inside_) {
      return each([&](auto v) TRANSOM_INLINED { taps[v] = load(row + at + v * kWidth); });
    }
    const Tag<std::uint32_t> d;
    each([&](auto v) TRANSOM_INLINED {
      const int64_t first = std::min(at + v * kWidth, last_inside_);
      const auto is_inside = hn::Lt(hn::Add(hn::Iota(d, 0), hn::Set(d, first - first_inside_)),
                                    hn::Set(d, last_inside_ - first_inside_));
      taps[v] = hn::IfThenElse(hn::RebindMask(kFloats, is_inside), load(row + first),
                               identity<kReducer>());
    });
  }

  /// Makes each lane of `folds` the fold of that `kBy` before it and the lane of `later`.
  template <int kBy>
  static HWY_INLINE void join_delayed(Floats& carry, Vectors& folds, const Vectors& later) {
    each([&](auto v) TRANSOM_INLINED {
      const Floats earlier = delayed<kBy>(carry, folds[v]);
      carry = folds[v];
      folds[v] = join_values<kReducer>(earlier, later[v]);
    });
  }

  HWY_INLINE void write(const Vectors& folds, float* line, int64_t result) const {
    each([&](auto v) TRANSOM_INLINED {
      const int64_t at = result + v * kWidth;
      if (static_cast<std::uint64_t>(at) < static_cast<std::uint64_t>(results_))
        store(folds[v], line + at);
    });
  }

  int64_t taps_;
  int64_t results_;
  int64_t first_inside_;
  int64_t last_inside_;
  int64_t ahead_;
};

template <Reducer kReducer, class T>
HWY_NOINLINE HWY_FLATTEN void double_as(const Across& job) {
  const Doubler<kReducer, T> doubler(job);
  std::array<Floats, 2 * kHistory> history;
  for (int64_t at = 0; at <= std::ssize(job.taps) / kWidth; ++at) {
    history[kDoubledVectors - at] = history[kHistory + kDoubledVectors - at] = identity<kReducer>();
  }
  RowCursor cursor = job.cursor;
  for (int64_t row = 0; row < job.rows; ++row) {
    doubler.fold(static_cast<const T*>(job.source) + cursor.next().source,
                 job.result.data + row * job.result.pitch, history.data());
  }
}

}  // namespace

void across_by_doubling(const Across& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    job.reducer == Reducer::Sum ? double_as<Reducer::Sum, T>(job) : double_as<Reducer::Max, T>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::across_by_doubling(const Across& job) {
  TRANSOM_DISPATCH(across_by_doubling)(job);
}
#endif
