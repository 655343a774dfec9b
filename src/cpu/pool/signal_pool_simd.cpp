// The routines of `signal_pool`. They are plain loops, which the compiler vectorises where it can.
#include "cpu/pool/signal_pool_simd.hpp"

#include <algorithm>
#include <type_traits>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/signal_pool_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

using core::AxisWindow;

/// core::displaces for maxima, without the branch that random data would defeat.
template <class T>
HWY_INLINE bool beats(T later, T earlier) {
  return (later > earlier) | (later != later);  // NOLINT(misc-redundant-expression)
}

template <class T>
void average_as(const SignalWindows job) {
  auto* result = static_cast<T*>(job.result);
  for (const AxisWindow& window : job.windows) {
    const T* taps = static_cast<const T*>(job.source) + (window.start - job.inputs.first);
    T sum = 0;
    for (int t = 0; t < window.count; ++t) sum += taps[t];
    *result++ = sum / window.divisor;
  }
}

template <class T>
void select_as(const SignalWindows job) {
  for (int64_t o = 0; o < std::ssize(job.windows); ++o) {
    const AxisWindow& window = job.windows[o];
    const T* taps = static_cast<const T*>(job.source) + (window.start - job.inputs.first);
    int best = 0;
    for (int t = 1; t < window.count; ++t) {
      best += (t - best) * int{beats(taps[t * job.step.offset], taps[best * job.step.offset])};
    }
    static_cast<T*>(job.result)[o] = taps[best * job.step.offset];
    if (job.reducer == Reducer::ArgMax) job.labels[o] = window.label + best * job.step.label;
  }
}

template <class T>
void spread_as(const SignalWindows job) {
  const auto* gradient = static_cast<const T*>(job.source);
  auto* sums = static_cast<T*>(job.result);
  const int64_t size = job.inputs.last - job.inputs.first;
  std::fill_n(sums, size, T{0});
  for (const AxisWindow& window : job.windows) {
    const T share = *gradient++ / window.divisor;
    const int64_t start = window.start - job.inputs.first;
    const int64_t end = std::min(start + window.count, size);
    for (int64_t at = std::max<int64_t>(start, 0); at < end; ++at) sums[at] += share;
  }
}

template <class T, class Stride>
void slide_by(const SignalMaxima job, Stride stride) {
  auto* HWY_RESTRICT best = static_cast<T*>(job.result);
  for (int64_t t = 0; t < job.taps; ++t) {
    const T* HWY_RESTRICT taps = static_cast<const T*>(job.source) + t * job.dilation;
    if (t == 0) {
      for (int64_t o = 0; o < job.count; ++o) best[o] = taps[o * stride];
    } else {
      for (int64_t o = 0; o < job.count; ++o) {
        const T tap = taps[o * stride];
        const T earlier = best[o];
        best[o] = beats(tap, earlier) ? tap : earlier;
      }
    }
  }
}

template <class T>
void slide_as(const SignalMaxima& job) {
  constexpr int kConstantStrides = 4;
  if (job.stride > kConstantStrides) return slide_by<T>(job, job.stride);
  with_constants<kConstantStrides>([&](auto less) TRANSOM_INLINED {
    if (job.stride == less + 1) slide_by<T>(job, std::integral_constant<int, less + 1>());
  });
}

template <class Use>
void dispatch_lanes(DType lanes, const Use& use) {
  lanes == DType::Float64 ? use(double{}) : use(float{});
}

}  // namespace

void pool_windows(const SignalWindows& job) {
  dispatch_lanes(job.lanes, [&]<class T>(T) HWY_ATTR {
    job.reducer == Reducer::Sum ? average_as<T>(job) : select_as<T>(job);
  });
}

void spread_windows(const SignalWindows& job) {
  dispatch_lanes(job.lanes, [&]<class T>(T) HWY_ATTR { spread_as<T>(job); });
}

void slide_maxima(const SignalMaxima& job) {
  dispatch_lanes(job.lanes, [&]<class T>(T) HWY_ATTR { slide_as<T>(job); });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

void pool_windows(const SignalWindows& job) { TRANSOM_DISPATCH(pool_windows)(job); }

void spread_windows(const SignalWindows& job) { TRANSOM_DISPATCH(spread_windows)(job); }

void slide_maxima(const SignalMaxima& job) { TRANSOM_DISPATCH(slide_maxima)(job); }

}  // namespace transom::cpu::simd
#endif
