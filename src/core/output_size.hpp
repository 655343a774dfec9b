// The number of sliding windows along an axis. The integers may be a tracer's symbols, so it
// compares only those of the window, and never the input's size.
#pragma once

#include <algorithm>
#include <cstdint>

namespace transom::core {

/// For b > 0.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

/// Zero or less if no window fits.
template <class Int>
Int sliding_outputs(const Int& in, const Int& span, const Int& stride, const Int& pad_before,
                    const Int& pad_after, bool ceil_mode) {
  using std::max;
  using std::min;
  const Int room = in + pad_before + pad_after - span;
  if (!ceil_mode) return floor_div(room, stride) + 1;
  const Int last = floor_div(room + stride - 1, stride);
  if (!(span < pad_after + stride)) return last + 1;
  // The last window must not start past the input.
  const Int last_inside = floor_div(in + pad_before - 1, stride);
  return max(last - 1, min(last, last_inside)) + 1;
}

}  // namespace transom::core
