// The outputs along an axis of a plain resize, grouped by the inputs that they read. Like
// window.hpp, this is compiled for the device too.
#pragma once

#include "core/filter.hpp"

namespace transom::core {

/// A *cell* is a run of outputs that read the same inputs, and may be empty. Cell k reads the
/// *slots* k to k + taps() - 1. Slots are the inputs in order, with those at the edges repeated.
template <class Index>
class Cells {
 public:
  /// The axis is nearest, linear or cubic. One that copies must be nearest.
  TRANSOM_INLINE explicit Cells(const BasicAxis<Index>& axis) : axis_(axis) {}

  TRANSOM_INLINE int taps() const { return axis_.picks() ? 1 : 2 * axis_.radius(); }
  TRANSOM_INLINE Index count() const { return axis_.in + (axis_.picks() ? 0 : 1); }

  TRANSOM_INLINE Index input_at(Index slot) const {
    return clamped<Index>(slot - taps() / 2, 0, axis_.in - 1);
  }

  /// The slots that hold these inputs.
  TRANSOM_INLINE Range<Index> slots_of(Range<Index> inputs) const {
    return {inputs.first == 0 ? 0 : inputs.first + taps() / 2,
            inputs.last == axis_.in ? count() + taps() - 1 : inputs.last + taps() / 2};
  }

  TRANSOM_INLINE Index cell_of(Index o) const {
    if (axis_.picks()) return nearest(axis_, o);
    return axis_.precise ? cell_at(coordinate<double>(axis_, o))
                         : cell_at(coordinate<float>(axis_, o));
  }

  template <class Real>
  TRANSOM_INLINE Real weight(Index o, int tap) const {
    if (axis_.picks()) return 1;
    return axis_.precise ? static_cast<Real>(weight_in<double>(o, tap))
                         : static_cast<Real>(weight_in<float>(o, tap));
  }

  /// The first output of this cell or a later one. Rounding makes the inverse of a resize inexact,
  /// so it is only the start of a search.
  TRANSOM_INLINE Index first_output(Index cell) const {
    if (cell <= 0) return 0;
    if (cell >= count()) return axis_.out;
    const float half = axis_.align_corners || axis_.sampling == Sampling::Nearest ? 0.0F : 0.5F;
    const float edge = static_cast<float>(cell) + (axis_.picks() ? 0.0F : half - 1);
    const float guess = edge / greater(static_cast<float>(axis_.scale), 1e-30F) + 0.5F - half;
    Index o = lesser(static_cast<Index>(clamped(guess, 0.0F, float(axis_.out))), axis_.out);
    while (o > 0 && cell_of(o - 1) >= cell) --o;
    while (o < axis_.out && cell_of(o) < cell) ++o;
    return o;
  }

  TRANSOM_INLINE Range<Index> outputs_of(Range<Index> cells) const {
    return {first_output(cells.first), first_output(cells.last)};
  }

  /// The cells that read any of these slots.
  TRANSOM_INLINE Range<Index> readers_of(Range<Index> slots) const {
    return {greater<Index>(slots.first + 1 - taps(), 0), lesser(slots.last, count())};
  }

 private:
  /// Outputs that are clamped to the first input get a cell of their own, so that none is longer
  /// than the others.
  template <class Real>
  TRANSOM_INLINE Index cell_at(Coordinate<Real, Index> at) const {
    const bool is_clamped = axis_.sampling == Sampling::Linear && at.cell == 0 && at.fraction == 0;
    return is_clamped ? 0 : at.cell + 1;
  }

  template <class Real>
  TRANSOM_INLINE Real weight_in(Index o, int tap) const {
    return plain_weight(axis_.sampling, coordinate<Real>(axis_, o).fraction, tap);
  }

  BasicAxis<Index> axis_;
};

}  // namespace transom::core
