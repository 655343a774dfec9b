// The job of `logit_tiles`: resize some rows of logits, and reduce each pixel's classes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "cpu/simd/lookahead.hpp"

namespace transom::cpu::simd {

/// The classes of a line or of a pixel's sums, and the columns of a band, are padded to this.
inline constexpr std::int64_t kLogitPadding = 16;

/// What an output reads along one axis, or along the depth and the width together.
template <class Real>
struct LogitTaps {
  std::int64_t cell;
  std::array<std::int64_t, 4> pixels;
  std::array<Real, 4> weights;
};

/// Rows of outputs that read the same rows of logits.
template <class Real>
struct LogitBand {
  using Label = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

  std::int64_t classes;
  const Real* logits;         // Dense pixels of classes. A vector past the last may be read.
  const Real* class_weights;  // Null unless the labels are smoothed.
  std::span<const LogitTaps<Real>> rows;
  std::span<const LogitTaps<Real>> columns;
  int row_taps;  // Each is 1, 2 or 4.
  int column_taps;

  /// One entry for each output, in padded rows. An argmax writes the labels, and the others read
  /// them; each must be a class.
  std::int64_t pitch;
  Label* labels;
  Real* maxima;   // Written by a loss and read by a gradient. Below, logits are less their maximum.
  Real* sums;     // A loss writes the sum of the exponentials. A gradient reads their factor.
  Real* logs;     // A loss writes the logarithm of that sum.
  Real* hits;     // A loss writes the label's logit. A gradient reads what to subtract from it.
  Real* spreads;  // A loss writes the weighted sum of logits. A gradient reads the weights' factor.

  double* gradient;  // Is added to. It has the pixels of `logits`, with padded classes.
  Real* lines;       // Working memory: `2 * row_taps + 1` times the padded classes and the padding.
  Lookahead* lookahead;
};

/// Each is defined for float and double.
template <class Real>
void band_argmax(const LogitBand<Real>& job);
template <class Real>
void band_loss(const LogitBand<Real>& job);
template <class Real>
void band_gradient(const LogitBand<Real>& job);

}  // namespace transom::cpu::simd
