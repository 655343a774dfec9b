// The weights of a resize window. Like window.hpp, this is compiled for the device too.
#pragma once

#include "core/window.hpp"

namespace transom::core {

/// Keys' cubic kernel at distance x >= 0, evaluated in PyTorch's order.
template <class Real>
TRANSOM_INLINE Real cubic_near(Real x, Real a) {
  return fused(fused(a + 2, x, -(a + 3)) * x, x, Real(1));
}

template <class Real>
TRANSOM_INLINE Real cubic_far(Real x, Real a) {
  return fused(fused(fused(a, x, -5 * a), x, 8 * a), x, -4 * a);
}

/// The weight of a plain linear or cubic tap, numbered from the left, before edges are clamped.
template <class Real>
TRANSOM_INLINE Real plain_weight(Sampling sampling, Real fraction, int tap) {
  if (sampling == Sampling::Linear) return tap == 0 ? 1 - fraction : fraction;
  const Real near_side = tap < 2 ? fraction : 1 - fraction;
  return tap == 1 || tap == 2 ? cubic_near(near_side, Real(-0.75))
                              : cubic_far(near_side + 1, Real(-0.75));
}

template <class Real>
TRANSOM_INLINE Real smoothing_kernel(Sampling sampling, Real distance) {
  const Real x = magnitude(distance);
  if (sampling == Sampling::SmoothLinear) return greater(1 - x, Real(0));
  if (sampling == Sampling::SmoothCubic) {
    const Real near = cubic_near(x, Real(-0.5));
    const Real far = cubic_far(lesser(x, Real(2)), Real(-0.5));
    return x < 1 ? near : far;
  }
  if (x < Real(1e-8)) return 1;
  const Real angle = x * Real(3.141592653589793);
  return x < 3 ? 3 * sin_pi(x) * sin_pi(x / 3) / (angle * angle) : Real(0);
}

/// The weights of one output along a resize axis. Real must be double if the axis is precise.
template <class Real, class Index>
class Filter {
 public:
  TRANSOM_INLINE Filter(const BasicAxis<Index>& axis, Index o)
      : axis_(axis), window_(core::window(axis, o)) {
    if (is_unit()) return;
    if (!axis.smooths()) {
      at_ = coordinate<Real>(axis, o);
      return;
    }
    centre_ = smoothing_centre<Real>(axis, o);
    shrink_ = 1 / greater(static_cast<Real>(axis.scale), Real(1));
    for (Index t = 0; t < window_.count; ++t) {
      const Real weight = unnormalised(t);
      total_ += weight;
      peak_ = greater(peak_, weight);
    }
    reciprocal_ = total_ == 0 ? Real(0) : 1 / total_;
  }

  TRANSOM_INLINE const Window<Index>& window() const { return window_; }

  /// For t in [0, window().count). Taps beyond an edge are merged into the edge's.
  TRANSOM_INLINE Real weight(Index t) const {
    if (is_unit()) return 1;
    if (axis_.smooths()) return normalised(unnormalised(t));
    Real sum = 0;
    for (int tap = 0; tap < 2 * axis_.radius(); ++tap) {
      const Index position = clamped<Index>(at_.cell + 1 - axis_.radius() + tap, 0, axis_.in - 1);
      if (position == window_.start + t) sum += plain_weight(axis_.sampling, at_.fraction, tap);
    }
    return sum;
  }

  /// For an antialiased axis.
  TRANSOM_INLINE Real largest_weight() const { return normalised(peak_); }

 private:
  TRANSOM_INLINE bool is_unit() const { return axis_.pools() || axis_.picks() || axis_.copies(); }

  TRANSOM_INLINE Real unnormalised(Index t) const {
    const Real distance = static_cast<Real>(window_.start + t) - centre_ + Real(0.5);
    return smoothing_kernel(axis_.sampling, distance * shrink_);
  }

  /// Markstein's correction gives the rounded quotient, without a division for each tap.
  TRANSOM_INLINE Real normalised(Real weight) const {
    const Real rough = weight * reciprocal_;
    return fused(fused(-rough, total_, weight), reciprocal_, rough);
  }

  BasicAxis<Index> axis_;
  Window<Index> window_;
  Coordinate<Real, Index> at_{};
  Real centre_ = 0;
  Real shrink_ = 1;
  Real total_ = 0;
  Real peak_ = 0;
  Real reciprocal_ = 0;
};

/// Calls `use(filter)` with the filter of output o, in the precision that its axis asks for.
template <class Index, class Use>
TRANSOM_INLINE void with_filter(const BasicAxis<Index>& axis, Index o, Use&& use) {
  if (axis.precise) {
    use(Filter<double, Index>(axis, o));
  } else {
    use(Filter<float, Index>(axis, o));
  }
}

/// uint8 images are filtered as PyTorch's CPU does it: one axis at a time, width first, in
/// integers with `shift` fractional bits, rounding to uint8 after each axis.
TRANSOM_INLINE int fixed_point_weight(double weight, int shift) {
  return static_cast<int>(fused(weight, static_cast<double>(1 << shift), weight < 0 ? -0.5 : 0.5));
}

TRANSOM_INLINE int fixed_point_pixel(int sum, int shift) {
  return clamped((sum + ((1 << shift) >> 1)) >> shift, 0, 255);
}

}  // namespace transom::core
