// Bounds the number of terms in a problem's sums.
#include "cpu/long_sums.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/axes.hpp"

namespace transom::cpu {
namespace {

bool has_sums(const WindowProblem& problem) {
  const bool selects = problem.reduction == Reduction::Max || problem.axes[kWidth].picks();
  return is_floating(problem.dtype) && (problem.is_backward() || !selects);
}

int64_t most_readers(const Axis& axis) {
  if (axis.copies()) return 1;
  if (slides(axis)) return std::min({axis.out, axis.taps, ceil_div(axis.span(), axis.stride)});
  if (axis.pools()) return std::min(axis.out, ceil_div(axis.out, axis.in) + 1);
  // Aligned corners and scale factors make the two differ.
  const double step = std::min(axis.scale, real(axis.in) / real(axis.out));
  if (real(axis.out) * step <= real(axis.taps)) return axis.out;
  return std::min(axis.out, static_cast<int64_t>(std::ceil(real(axis.taps) / step)) + 1);
}

}  // namespace

int64_t most_terms(const WindowProblem& problem, int first_axis, int last_axis) {
  int64_t terms = has_sums(problem) ? 1 : 0;
  for (int at = first_axis; at <= last_axis && terms > 0; ++at) {
    const Axis& axis = problem.axes[at];
    terms = core::saturating_product(
        terms, problem.is_backward() ? most_readers(axis) : std::min(axis.taps, axis.in));
  }
  return terms;
}

}  // namespace transom::cpu
