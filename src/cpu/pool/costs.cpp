// The weights were fitted to the times of drawn problems, on Zen 3 (AVX2), 4 and 5 (AVX-512).
#include "cpu/pool/costs.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/kernels.hpp"
#include "cpu/pool/lookup_row.hpp"
#include "cpu/pool/rowwise/plan.hpp"
#include "cpu/pool/stencil_simd.hpp"
#include "cpu/runtime/simd_target.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/tile_size.hpp"

namespace transom::cpu {
namespace {

using core::Estimate;
using core::kDepth;
using core::kHeight;
using core::kWidth;
using core::real;
using core::WindowProblem;
using simd::Reducer;
using std::int64_t;

/// What depends on the target. Without AVX-512 permutations are dear, and so are partial stores.
struct Weights {
  double pick;
  double copied_vector;
  double lookup_row;
  double lookup_tap;
  double lookup_line;
  double separable;
};

Weights weights() {
  return simd::active_target() == simd::Target::Avx512 ? Weights{0.35, 0.5, 0.55, 0.18, 0.5, 1}
                                                       : Weights{0.8, 1, 0.4, 0.7, 1.2, 0.85};
}

double vectors_in(double elements) { return std::ceil(elements / real(float_lanes())); }

/// Gathers take at least two vectors at once, unless the run is shorter than one.
double gathered_vectors(int64_t run) {
  return run < float_lanes() ? 1 : std::max(vectors_in(real(run)), 2.0);
}

/// How much dearer a tap is than one of a sum.
double tap_factor(const WindowProblem& problem) {
  const Reducer reducer = reducer_of(problem);
  return simd::has_labels(reducer) ? 2.2 : reducer == Reducer::Max ? 1.2 : 1;
}

double taps_of(const WindowProblem& problem, int first_axis, int last_axis) {
  double taps = 1;
  for (int axis = first_axis; axis <= last_axis; ++axis) taps *= shape_of(problem, axis).taps;
  return taps;
}

double separable_cost(const WindowProblem& given) {
  const Route route = plan_route(with_simple_axes(given));
  const WindowProblem& problem = route.problem;
  const double lanes = real(route.width);
  const double sources = real(problem.source_elements());
  const double results = real(problem.result_elements());
  const auto transposes = [&](const Stage& stage) {
    return route.transposes(stage, problem.inner);
  };
  double cost =
      route.cost / lanes *
      (0.2 * tap_factor(problem) + (std::ranges::any_of(route.stages, transposes) ? 0.14 : 0));

  // A volume's tile overlaps on every side, which can take it past the second-level cache. But the
  // others lose more than that where they must transpose a result.
  if (route.stages.size() == 3 && given.has_dense_rows() && usual_scratch_bytes(route) > 384 << 10)
    cost *= 1.6;
  if (route.looks_ahead) cost += 0.3 * (sources + results) / lanes;
  if (problem.inner != given.inner) cost += 1.1 * (sources + results) / lanes;  // Planes as lanes.
  if (problem.has_indices() || route.divisor == 0) cost += 1.2 * results / lanes;
  const double columns = real(problem.result_size(kWidth));
  if (problem.axes[kWidth].in > kLongestStoredAxis) cost += 1.3 * columns;
  const double pixels = results / real(problem.inner);
  if (problem.inner >= route.width) return cost + 2 * pixels;
  return cost + 2 * pixels / columns +
         1.4 * sources / real(problem.source_size(kWidth) * problem.inner);
}

double scatter_cost(const WindowProblem& problem) {
  const double outputs = real(problem.source_elements());
  return outputs + outputs / real(problem.batch * problem.planes * problem.inner) +
         (adds_halves(problem) ? 2.6 : 0.4) * vectors_in(real(problem.result_elements()));
}

}  // namespace

double pixelwise_cost(const WindowProblem& problem, int64_t run) {
  const double windows = real(problem.result_elements() / run);
  const double vectors = windows * gathered_vectors(run);
  const double taps = taps_of(problem, kDepth, kWidth);
  return vectors * tap_factor(problem) * (0.2 * taps + 0.25) + windows * (0.2 * taps + 1.3);
}

double pixelwise_match_cost(const WindowProblem& problem, int64_t run) {
  return 0.7 * gathered_vectors(run) * real(problem.result_elements()) / real(run);
}

double windowwise_cost(const WindowProblem& problem, int64_t run) {
  const double bundled = real(round_up(problem.planes, simd::kBundle)) / real(problem.planes);
  const double windows = real(problem.result_elements()) * bundled;
  const double runs = windows * std::max(taps_of(problem, kDepth, kWidth) / real(run), 1.0);
  return 0.1 * runs + tap_factor(problem) * (0.2 * runs * vectors_in(real(run)) + 1.8 * windows);
}

double lookup_cost(const WindowProblem& problem) {
  const double rows = taps_of(problem, kDepth, kHeight);
  const double label_permutations = problem.has_indices() && rows > 1 ? 2 : 1;
  const double across = shape_of(problem, kWidth).taps * weights().lookup_tap;
  const double lookups = lookups_per_row(problem);
  double each =
      1.3 + tap_factor(problem) * (weights().lookup_row * rows + across * label_permutations);
  const bool repeats = slides(problem.axes[kWidth]) && lookups >= simd::kManyRepeats;
  if (problem.planes < simd::kBundle && !repeats) each *= 1.3;
  return real(problem.result_elements() / (problem.axes[kWidth].out * problem.inner)) *
         (lookups * each + weights().lookup_line);
}

double stencil_cost(const WindowProblem& problem) {
  const int64_t band = simd::kStencilRows + 1 - problem.axes[kHeight].taps;
  const double bands = real(problem.batch * problem.planes * problem.result_size(kDepth) *
                            core::ceil_div(problem.result_size(kHeight), band));
  const double taps = real(problem.axes[kWidth].taps);
  double across = (has_pixels_of_vectors(problem) ? (taps + 1) / 2 : taps) *
                  (reducer_of(problem) == Reducer::Max ? 3 : 1.8) *
                  (problem.dtype == DType::Float32 ? 1 : 1.15);
  // A band's rows then compete for a set or two of the cache, and far taps are fetched again.
  if (problem.inner >= 128 && problem.source.axis[kHeight] * size_of(problem.dtype) % 2048 == 0)
    across *= 2;
  // The vectors at the ends of a row cost about one more.
  return bands * (vectors_in(real(problem.result_size(kWidth) * problem.inner)) + 1) * (across + 4);
}

double claim_cost(const WindowProblem& problem, int64_t run) {
  const auto taps_on_input = [&](int axis) {
    const core::Axis& along = problem.axes[axis];
    return real(along.taps) * real(along.out) / real(along.in);
  };
  const double readers = taps_on_input(kDepth) * taps_on_input(kHeight);
  const double taps = readers * taps_on_input(kWidth);
  const double inputs = real(problem.result_elements());
  return inputs / real(run) * (gathered_vectors(run) * (0.35 * taps + 1.3) + 0.4 * taps + 1.2) +
         inputs / real(problem.result_size(kWidth) * problem.inner) * (3.2 * readers + 5);
}

double rowwise_cost(const WindowProblem& problem) {
  const RowWork work = work_per_row(problem);
  double sources = real(problem.batch * problem.planes);
  for (const int axis : {kDepth, kHeight}) {
    sources *= std::min(real(problem.source_size(axis)),
                        shape_of(problem, axis).used(real(problem.result_size(axis))));
  }
  const int64_t run = problem.result_size(kWidth) * problem.inner;
  const double runs = real(problem.result_elements() / run);
  const double vectors = runs * gathered_vectors(run);
  const int group = rows_per_group(problem);
  const double down = taps_of(problem, kDepth, kHeight);
  const double taps =
      group > 1 ? 3 + down / group * shape_of(problem, kHeight).step : down * work.gathered_taps;
  double per_row = weights().copied_vector * work.copied_vectors + 0.3 * work.folded_taps +
                   weights().pick * work.picks;
  // A bundle of strips of such wide pixels overflows the first-level cache.
  if (problem.inner >= 128 && choose_way(problem) == Way::Slide) per_row *= 1.7;
  // Copying less than a vector takes masks, or a detour through memory.
  if (work.copied_vectors > 0 && problem.source_size(kWidth) * problem.inner < float_lanes())
    per_row += 2.5;
  return tap_factor(problem) * (sources * per_row + vectors * (0.2 * taps + 0.27)) + 0.9 * sources +
         runs * (0.1 * taps + 2);
}

double fallback_cost(const WindowProblem& problem) {
  // These estimates are the ones that now and then fall far short.
  constexpr double kCaution = 1.1;
  return kCaution * (reducer_of(problem) == Reducer::Match
                         ? scatter_cost(problem)
                         : weights().separable * separable_cost(problem));
}

Estimate prefer_if(bool is_cheapest) {
  return is_cheapest ? Estimate::suited() : Estimate::slow("another kernel should be quicker");
}

Estimate prefer_if_cheapest(const WindowProblem& problem, double cost) {
  const auto can_run = [&](const core::Kernel& rival) {
    return rival.estimate(problem).grade == Estimate::Grade::Suited;
  };
  // `lookup` asks too, but not of itself: its cost is not less than its own.
  const bool loses = fallback_cost(problem) < cost ||
                     (rowwise_cost(problem) < cost && can_run(rowwise_kernel())) ||
                     (lookup_cost(problem) < cost && can_run(lookup_kernel()));
  return prefer_if(!loses);
}

}  // namespace transom::cpu
