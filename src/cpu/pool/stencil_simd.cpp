// The routine of `stencil`. It folds ten rows across and then down, all in registers.
#include "cpu/pool/stencil_simd.hpp"

#include <algorithm>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/stencil_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Steps to the next row. Left to itself, the compiler keeps every row's address, and spills them.
template <class T>
HWY_INLINE void advance(T*& row, int64_t pitch) {
  row += pitch;
  asm("" : "+r"(row));
}

/// The results of kStencilRows source rows, a vector of each at a time.
template <Reducer kReducer, bool kIsGradient, class T>
class Band {
 public:
  HWY_INLINE explicit Band(const Stencil& job) : job_(job) {}

  /// Returns how many rows of the result it has.
  HWY_INLINE int64_t move_to(int64_t y) {
    const Stencil::Axis& height = job_.height;
    const int64_t top = y - height.before;
    results_ = std::min(kStencilRows + 1 - height.taps, height.last - y);
    result_ = static_cast<T*>(job_.result) + y * job_.result_pitch;
    source_ = static_cast<const T*>(job_.source) + std::max<int64_t>(top, 0) * job_.source_pitch;
    const auto rows_before = [&](int64_t end) {
      return (1U << std::clamp<int64_t>(end - top, 0, kStencilRows)) - 1;
    };
    padding_ = rows_before(0) | (rows_before(height.sources) ^ ((1U << kStencilRows) - 1));
    factors_ = height.factors + (kIsGradient ? top : y);
    return results_;
  }

  HWY_INLINE void pool() const {
    const Stencil::Axis& width = job_.width;
    for (int64_t x = width.first; x < width.last; x += kWidth) {
      pool_vector(std::min(x, width.last - kWidth));
    }
  }

 private:
  using Folds = std::array<Floats, kStencilRows>;

  /// Whether a vector of results has no padding to their left or right.
  [[nodiscard]] HWY_INLINE bool is_inside(int64_t x) const {
    const Stencil::Axis& width = job_.width;
    return x >= width.before &&
           x - width.before + (width.taps - 1) * width.tap_step + kWidth <= width.sources;
  }

  TRANSOM_INLINED void pool_vector(int64_t x) const {
    Folds folds;
    const int64_t first = x - job_.width.before;
    const int64_t taps = job_.width.taps;
    if constexpr (!kUnrollsFully) {
      fold_across<true, true>(folds, first, taps);
    } else if (is_inside(x)) {
      padding_ == 0 ? fold_across<false, false>(folds, first, taps)
                    : fold_across<false, true>(folds, first, taps);
    } else {
      padding_ == 0 ? fold_across<true, false>(folds, first, taps)
                    : fold_across<true, true>(folds, first, taps);
    }
    finish(folds, x);
  }

  template <bool kAtEnd, bool kIsPadded>
  TRANSOM_INLINED void fold_across(Folds& folds, int64_t position, int64_t taps) const {
    take<true, kAtEnd, kIsPadded>(folds, position);
    while (--taps > 0) {
      position += job_.width.tap_step;
      take<false, kAtEnd, kIsPadded>(folds, position);
    }
  }

  /// Folds in the tap at `position` of each row. At an end, the load stays inside the row, and its
  /// lanes move over to make room for the padding.
  template <bool kIsFirst, bool kAtEnd, bool kIsPadded>
  TRANSOM_INLINED void take(Folds& folds, int64_t position) const {
    const int64_t at =
        kAtEnd ? std::clamp<int64_t>(position, 0, job_.width.sources - kWidth) : position;
    const Labels moved = hn::Add(hn::Iota(kLabels, 0), hn::Set(kLabels, position - at));
    const Labels wrapped = hn::And(moved, hn::Set(kLabels, kWidth - 1));
    const auto is_inside = hn::RebindMask(kFloats, hn::Eq(moved, wrapped));
    const auto sources = hn::IndicesFromVec(kFloats, wrapped);
    const auto placed = [&](Floats lanes) TRANSOM_INLINED {
      if constexpr (!kAtEnd) return lanes;
      return hn::IfThenElse(is_inside, hn::TableLookupLanes(lanes, sources), identity<kReducer>());
    };
    const Floats weights = kIsGradient ? placed(load(job_.width.factors + at)) : hn::Zero(kFloats);
    const T* from = source_ + at;
    expanded<kStencilRows>([&](auto row) TRANSOM_INLINED {
      if (kIsPadded && (padding_ >> row & 1) != 0) {
        folds[row] = identity<kReducer>();
        return;
      }
      const Floats tap = placed(load(from));
      advance(from, job_.source_pitch);
      if constexpr (kIsGradient) {
        folds[row] = kIsFirst ? hn::Mul(tap, weights) : hn::MulAdd(tap, weights, folds[row]);
      } else {
        folds[row] = kIsFirst ? tap : join_values<kReducer>(folds[row], tap);
      }
    });
  }

  TRANSOM_INLINED void finish(Folds& folds, int64_t x) const {
    if constexpr (kIsGradient) {
      expanded<kStencilRows>([&](auto row) TRANSOM_INLINED {
        folds[row] = hn::Mul(folds[row], hn::Set(kFloats, factors_[row]));
      });
    }
    switch (job_.height.taps) {
      case 2:
        fold_down<2>(folds);
        break;
      case 3:
        fold_down<3>(folds);
        break;
      case 4:
        fold_down<4>(folds);
        break;
      default:
        fold_down<kTallestStencil>(folds);
    }
    write(folds, x);
  }

  template <int kTaps>
  static TRANSOM_INLINED void fold_down(Folds& folds) {
    // Two windows share all but a row each.
    expanded<(kStencilRows + 2 - kTaps) / 2>([&](auto pair) TRANSOM_INLINED {
      const int row = 2 * pair;
      Floats shared = folds[row + 1];
      expanded<kTaps - 2>([&](auto t) TRANSOM_INLINED {
        shared = join_values<kReducer>(shared, folds[row + 2 + t]);
      });
      folds[row] = join_values<kReducer>(folds[row], shared);
      if (row + kTaps < kStencilRows)
        folds[row + 1] = join_values<kReducer>(shared, folds[row + kTaps]);
    });
  }

  TRANSOM_INLINED void write(const Folds& folds, int64_t x) const {
    constexpr bool kDivides = kReducer == Reducer::Sum && !kIsGradient;
    const Floats divisors = kDivides ? load(job_.width.factors + x) : hn::Zero(kFloats);
    T* to = result_ + x;
    expanded<kStencilRows - 1>([&](auto row) TRANSOM_INLINED {
      if (row >= results_) return;
      Floats values = folds[row];
      if constexpr (kDivides)
        values = hn::Div(values, hn::Mul(divisors, hn::Set(kFloats, factors_[row])));
      put_values<kReducer>(Whole(), values, to);
      advance(to, job_.result_pitch);
    });
    if (!job_.looks_ahead) return;
    const T* const from = source_ + x;
    for (int64_t row = 0; row < results_; ++row) {
      fetch_lines(from, (kStencilRows + row) * job_.source_pitch * int64_t{sizeof(T)});
      fetch_lines(to, row * job_.result_pitch * int64_t{sizeof(T)});
    }
  }

  const Stencil& job_;
  const T* source_ = nullptr;  // The first row that is not padding.
  T* result_ = nullptr;
  int64_t results_ = 0;
  unsigned padding_ = 0;  // A bit for each row.
  const float* factors_ = nullptr;
};

template <Reducer kReducer, bool kIsGradient, class T>
HWY_NOINLINE HWY_FLATTEN void stencil_as(const Stencil& shared) {
  const Stencil job = shared;  // Vector stores may alias anything, and would force reloads.
  Band<kReducer, kIsGradient, T> band(job);
  for (int64_t y = job.height.first; y < job.height.last;) {
    y += band.move_to(y);
    band.pool();
  }
}

}  // namespace

void stencil(const Stencil& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.reducer == Reducer::Max) return stencil_as<Reducer::Max, false, T>(job);
    job.is_gradient ? stencil_as<Reducer::Sum, true, T>(job)
                    : stencil_as<Reducer::Sum, false, T>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::stencil(const Stencil& job) { TRANSOM_DISPATCH(stencil)(job); }
#endif
