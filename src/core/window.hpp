// Window geometry along one axis: which inputs an output reads, and which outputs read an input.
// NVRTC compiles this file too, so it includes no system header. Both compilers have contraction
// off and every fused multiply-add is written out, so the host and the device get the same bits.
#pragma once

#ifdef __CUDACC_RTC__
#define TRANSOM_INLINE __device__ __forceinline__
#else
#define TRANSOM_INLINE [[gnu::always_inline]] inline
#endif

namespace transom::core {

#ifdef __CUDACC_RTC__
TRANSOM_INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
TRANSOM_INLINE double fused(double a, double b, double c) { return fma(a, b, c); }
TRANSOM_INLINE float round_down(float x) { return floorf(x); }
TRANSOM_INLINE double round_down(double x) { return floor(x); }
TRANSOM_INLINE float magnitude(float x) { return fabsf(x); }
TRANSOM_INLINE double magnitude(double x) { return fabs(x); }
TRANSOM_INLINE float sin_pi(float x) { return sinpif(x); }
TRANSOM_INLINE double sin_pi(double x) { return sinpi(x); }
#else
TRANSOM_INLINE float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
TRANSOM_INLINE double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
TRANSOM_INLINE float round_down(float x) { return __builtin_floorf(x); }
TRANSOM_INLINE double round_down(double x) { return __builtin_floor(x); }
TRANSOM_INLINE float magnitude(float x) { return __builtin_fabsf(x); }
TRANSOM_INLINE double magnitude(double x) { return __builtin_fabs(x); }
TRANSOM_INLINE double sin_pi(double x) { return __builtin_sin(x * 3.141592653589793); }
TRANSOM_INLINE float sin_pi(float x) { return static_cast<float>(sin_pi(static_cast<double>(x))); }
#endif

template <class T>
TRANSOM_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TRANSOM_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TRANSOM_INLINE constexpr T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

/// For a >= 0 and b > 0.
template <class T>
TRANSOM_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

enum class Sampling : int {
  Sliding,
  Adaptive,
  Nearest,
  NearestExact,
  Linear,
  Cubic,
  SmoothLinear,  // The three from here on are antialiased: they widen as the axis shrinks.
  SmoothCubic,
  Lanczos,
};

/// One axis of the forward operator; a gradient keeps the forward's `in` and `out`. The defaults
/// describe the unit axis that pads 1d and 2d problems to 3d. A kernel specialises the functions
/// below by overwriting fields of its own copy with constants.
template <class Index>
struct BasicAxis {
  Sampling sampling = Sampling::Sliding;
  int align_corners = 0;
  int count_include_pad = 0;
  int precise = 0;  // Coordinates and weights are computed in double.
  Index in = 1;
  Index out = 1;
  Index taps = 1;  // The kernel size if sliding; otherwise no window is longer.
  Index stride = 1;
  Index dilation = 1;
  Index pad_before = 0;
  Index pad_after = 0;
  Index shift = 0;   // uint8 filtering: the weights' fractional bits. Set in plans only.
  double scale = 1;  // Resize: input steps per output step.

  TRANSOM_INLINE bool pools() const { return sampling <= Sampling::Adaptive; }
  TRANSOM_INLINE bool picks() const {
    return sampling == Sampling::Nearest || sampling == Sampling::NearestExact;
  }
  TRANSOM_INLINE bool smooths() const { return sampling >= Sampling::SmoothLinear; }
  /// Whether output o is input o.
  TRANSOM_INLINE bool copies() const {
    return in == out &&
           (sampling != Sampling::Sliding || (taps == 1 && stride == 1 && pad_before == 0));
  }
  TRANSOM_INLINE Index span() const { return (taps - 1) * dilation + 1; }
  /// Whether a dilated window can step over the whole input.
  TRANSOM_INLINE bool may_have_empty_window() const { return dilation > in; }
  /// Half the filter's width, before antialiasing stretches it.
  TRANSOM_INLINE int radius() const {
    if (sampling == Sampling::Lanczos) return 3;
    return sampling == Sampling::Cubic || sampling == Sampling::SmoothCubic ? 2 : 1;
  }
};

/// The taps that lie inside the input: start + t * dilation for t in [0, count).
template <class Index>
struct Window {
  Index start;
  Index count;
  Index skipped;  // Taps in the padding before `start`.
};

/// Positions [first, last).
template <class Index>
struct Range {
  Index first;
  Index last;
};

/// The position in the input that a plain linear or cubic output samples.
template <class Real, class Index>
struct Coordinate {
  Index cell;
  Real fraction;
};

template <class Real, class Index>
TRANSOM_INLINE Coordinate<Real, Index> coordinate(const BasicAxis<Index>& axis, Index o) {
  const auto scale = static_cast<Real>(axis.scale);
  const auto position = static_cast<Real>(o);
  const Real half = axis.align_corners ? Real(0) : Real(0.5);
  Real u = fused(scale, position + half, -half);
  if (axis.sampling == Sampling::Linear) u = greater(u, Real(0));
  const Real whole = round_down(u);
  return {lesser(static_cast<Index>(whole), axis.in - 1), u - whole};
}

template <class Index>
TRANSOM_INLINE Index nearest_by_scale(const BasicAxis<Index>& axis, Index o) {
  const auto position = static_cast<float>(o);
  const float centre = axis.sampling == Sampling::NearestExact ? position + 0.5F : position;
  return lesser(static_cast<Index>(centre * static_cast<float>(axis.scale)), axis.in - 1);
}

template <class Index>
TRANSOM_INLINE Index nearest(const BasicAxis<Index>& axis, Index o) {
  return axis.in == axis.out ? o : nearest_by_scale(axis, o);
}

template <class Real, class Index>
TRANSOM_INLINE Real smoothing_centre(const BasicAxis<Index>& axis, Index o) {
  return static_cast<Real>(axis.scale) * (static_cast<Real>(o) + Real(0.5));
}

template <class Real, class Index>
TRANSOM_INLINE Window<Index> filter_window(const BasicAxis<Index>& axis, Index o) {
  if (axis.in == axis.out) return {o, 1, 0};
  Index first = 0;
  Index last = 0;
  if (axis.smooths()) {
    const Real centre = smoothing_centre<Real>(axis, o);
    const Real reach =
        static_cast<Real>(axis.radius()) * greater(static_cast<Real>(axis.scale), Real(1));
    first = static_cast<Index>(centre - reach + Real(0.5));
    last = static_cast<Index>(centre + reach + Real(0.5));
  } else {
    const Coordinate<Real, Index> at = coordinate<Real>(axis, o);
    first = at.cell + 1 - axis.radius();
    last = at.cell + 1 + axis.radius();
    // Outputs clamped to the first input give the second no weight, and it fewer readers.
    if (axis.sampling == Sampling::Linear && at.cell == 0 && at.fraction == 0) last = 1;
  }
  first = clamped<Index>(first, 0, axis.in - 1);
  return {first, lesser(lesser(last, axis.in) - first, axis.taps), 0};
}

template <class Index>
TRANSOM_INLINE Window<Index> window(const BasicAxis<Index>& axis, Index o) {
  if (axis.sampling == Sampling::Sliding) {
    const Index origin = o * axis.stride - axis.pad_before;
    const Index skipped = ceil_div(greater<Index>(-origin, 0), axis.dilation);
    const Index inside = ceil_div(greater<Index>(axis.in - origin, 0), axis.dilation);
    const Index count = greater<Index>(lesser(inside, axis.taps) - skipped, 0);
    return {origin + skipped * axis.dilation, count, skipped};
  }
  if (axis.sampling == Sampling::Adaptive) {
    const Index start = o * axis.in / axis.out;
    return {start, ceil_div((o + 1) * axis.in, axis.out) - start, 0};
  }
  if (axis.picks()) return {nearest(axis, o), 1, 0};
  return axis.precise ? filter_window<double>(axis, o) : filter_window<float>(axis, o);
}

/// This axis's factor of an average's divisor.
template <class Index>
TRANSOM_INLINE Index divisor(const BasicAxis<Index>& axis, Index o) {
  if (!axis.count_include_pad) return window(axis, o).count;
  return lesser(axis.taps, axis.in + axis.pad_after + axis.pad_before - o * axis.stride);
}

/// The first output whose window starts after input i or, with `by_end`, ends after it. Rounding
/// makes the inverse of a resize inexact, so it is only the start of a search on window() itself.
template <class Index>
TRANSOM_INLINE Index first_output_past(const BasicAxis<Index>& axis, Index i, bool by_end) {
  const auto is_past = [&](Index o) {
    const Window<Index> taps = window(axis, o);
    return taps.start + (by_end ? taps.count - 1 : 0) > i;
  };
  if (i < 0) return 0;
  if (i >= axis.in - 1) return axis.out;
  const auto scale = static_cast<float>(axis.scale);
  const float reach =
      axis.picks() ? 0.5F : float(axis.radius()) * (axis.smooths() ? greater(scale, 1.0F) : 1.0F);
  const float centre = static_cast<float>(i) + (by_end ? 1.5F - reach : 0.5F + reach);
  const float guess = axis.in == axis.out ? static_cast<float>(i) : centre / greater(scale, 1e-30F);
  Index o = lesser(static_cast<Index>(clamped(guess, 0.0F, float(axis.out))), axis.out);
  while (o > 0 && is_past(o - 1)) --o;
  while (o < axis.out && !is_past(o)) ++o;
  return o;
}

/// The outputs whose windows span input i. With dilation, some of them step over it.
template <class Index>
TRANSOM_INLINE Range<Index> readers(const BasicAxis<Index>& axis, Index i) {
  if (axis.sampling == Sampling::Sliding) {
    const Index padded = i + axis.pad_before;
    const Index last = lesser(padded / axis.stride + 1, axis.out);
    const Index first = ceil_div(greater<Index>(padded - axis.span() + 1, 0), axis.stride);
    return {lesser(first, last), last};
  }
  if (axis.sampling == Sampling::Adaptive) {
    return {i * axis.out / axis.in, ceil_div((i + 1) * axis.out, axis.in)};
  }
  return {first_output_past(axis, i - 1, true), first_output_past(axis, i, false)};
}

}  // namespace transom::core
