// What folds a window, and the rule of each reduction that selects one of its taps.
// NVRTC compiles this file too, so it includes no system header.
//
// A new reduction that selects needs a value at the end of the enum, and a case in each switch
// below. Each back end's general kernel then runs it in every pass, and the others decline it until
// they list it.
#pragma once

#include "core/window.hpp"

namespace transom::core {

enum class Reduction : int {
  Average,  // Sliding or adaptive axes; uint8 only for "area" resizing, rounded half to even.
  Resize,   // A weighted sum. Every axis has the same sampling, unit axes included.
  Max,      // Those from here on select, along sliding or adaptive axes.
};

/// As an operator's struct and Python spell it.
TRANSOM_INLINE constexpr const char* spelling_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::Average:
      return "average";
    case Reduction::Resize:
      return "resize";
    case Reduction::Max:
      return "max";
  }
  return nullptr;
}

/// Whether a result is one tap of its window. It is then exact, and an index can name the tap.
TRANSOM_INLINE constexpr bool selects(Reduction reduction) { return reduction >= Reduction::Max; }

/// Whether a tap takes the place of the one selected so far, which is earlier in row-major order.
/// As in PyTorch, the first of equal values wins, and the last NaN.
template <class Value>
TRANSOM_INLINE constexpr bool displaces(Reduction reduction, Value later, Value earlier) {
  switch (reduction) {
    case Reduction::Max:
      return later > earlier || later != later;  // NOLINT(misc-redundant-expression)
    default:
      return false;
  }
}

/// What every other value displaces, and the result of a window that lies wholly in the padding.
/// `lowest` is minus infinity, or the least integer of the tensor's dtype.
template <class Value>
TRANSOM_INLINE constexpr Value initial_value(Reduction reduction, Value lowest) {
  switch (reduction) {
    case Reduction::Max:
      return lowest;
    default:
      return 0;
  }
}

}  // namespace transom::core
