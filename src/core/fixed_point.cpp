// The precision of an axis's uint8 weights. preprocess needs it twice for every image, so it must
// cost far less than the weights themselves.
#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "core/filter.hpp"
#include "core/window_problem.hpp"

namespace transom::core {
namespace {

constexpr int kMostBits = 22;

/// Lowers `shift` until the weight rounds to an int16.
TRANSOM_INLINE int fitted(int shift, double weight) {
  while (shift > 0 && weight * static_cast<double>(1 << shift) >= 32767.5) --shift;
  return shift;
}

TRANSOM_INLINE double largest_weight(const Axis& axis, std::int64_t o) {
  const Filter<double, std::int64_t> filter(axis, o);
  if (axis.smooths()) return filter.largest_weight();
  double largest = 0;
  for (std::int64_t t = 0; t < filter.window().count; ++t) {
    largest = std::max(largest, filter.weight(t));
  }
  if (axis.sampling != Sampling::Cubic) return largest;
  // PyTorch also looks at this tap before it merges the negative one beyond the edge into it.
  return std::max(largest, plain_weight(axis.sampling, coordinate<double>(axis, o).fraction, 2));
}

/// No window that the edges leave whole has a larger weight than one that is centred on a pixel.
TRANSOM_INLINE double inner_weight_bound(const Axis& axis) {
  if (!axis.smooths()) return 1;
  const double step = 1 / std::max(axis.scale, 1.0);
  double total = 1;
  for (std::int64_t t = 1; static_cast<double>(t) * step < axis.radius() && t < axis.in; ++t) {
    total += 2 * smoothing_kernel(axis.sampling, static_cast<double>(t) * step);
  }
  return (1 + 1e-9) / total;
}

/// Works inwards from the edges, where the weights are largest, until the rest cannot matter.
TRANSOM_INLINE int shift_of(const Axis& axis) {
  const int inner_shift = fitted(kMostBits, inner_weight_bound(axis));
  int shift = kMostBits;
  for (std::int64_t low = 0, high = axis.out - 1; low <= high; ++low, --high) {
    const Window<std::int64_t> last = window(axis, high);
    const bool whole = window(axis, low).start > 0 && last.start + last.count < axis.in;
    if (whole && shift <= inner_shift) break;
    shift = fitted(shift, std::max(largest_weight(axis, low), largest_weight(axis, high)));
  }
  return shift;
}

#ifdef __x86_64__
/// Otherwise every fused multiply-add is a call into the C library.
[[gnu::target("fma")]] int shift_with_fma_of(const Axis& axis) { return shift_of(axis); }
#endif

}  // namespace

int fixed_point_shift(std::string_view op, const Axis& axis) {
  if (axis.pools() || axis.picks() || axis.copies()) return fitted(kMostBits, 1);
  if (std::max(axis.in, axis.out) > kLongestFixedPointAxis) {
    refuse(op, "a filtered uint8 axis may have at most 2^28 elements, got ", axis.in, " to ",
           axis.out, "; convert the input to a floating dtype");
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) return shift_with_fma_of(axis);
#endif
  return shift_of(axis);
}

}  // namespace transom::core
