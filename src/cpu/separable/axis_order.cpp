// Chooses the order of a separable problem's axes, and each one's method, by counting operations.
#include "cpu/separable/axis_order.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "core/rewrite.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::cpu {
namespace {

using simd::Method;
using simd::Reducer;

// Up to this many elements, a vector's worth of whole planes fits in the second-level cache.
constexpr int64_t kSmallPlane = 1024;

DType lanes_for(const WindowProblem& problem, Reducer reducer) {
  const bool is_bytes = problem.dtype <= DType::UInt8;
  if (is_bytes && (reducer == Reducer::FixedPoint || reducer == Reducer::Max)) return DType::UInt8;
  if (is_bytes && reducer == Reducer::Sum && problem.window_taps() >= kTooManyBytesForFloat32) {
    return DType::Float64;
  }
  if (size_of(problem.dtype) <= 2) return DType::Float32;
  return is_floating(problem.dtype) ? problem.dtype : DType::Int64;
}

/// The divisor that all of an axis's outputs share, or zero.
int64_t common_divisor(const Axis& axis) {
  const int64_t first = core::divisor<int64_t>(axis, 0);
  if (axis.sampling == core::Sampling::Adaptive) {
    return axis.in % axis.out == 0 || axis.out % axis.in == 0 ? first : 0;
  }
  // It is a concave function of the position, so three equal values make it constant.
  return first == core::divisor(axis, axis.out / 2) && first == core::divisor(axis, axis.out - 1)
             ? first
             : 0;
}

double common_divisor(const WindowProblem& problem) {
  if (problem.reduction != Reduction::Average || problem.is_backward()) return 1;
  if (problem.divisor_override != 0) return real(problem.divisor_override);
  double product = 1;
  for (const Axis& axis : problem.axes) product *= real(common_divisor(axis));
  return product;
}

/// Moves the last real axis to the width, which has the most methods.
WindowProblem without_unit_width(WindowProblem problem) {
  for (int turn = 0; turn < 2 && core::is_unit(problem.axes[kWidth]); ++turn) {
    problem.axes = {Axis{}, problem.axes[kDepth], problem.axes[kHeight]};
    for (core::Strides* tensor : problem.operands()) {
      tensor->axis = {0, tensor->axis[kDepth], tensor->axis[kHeight]};
    }
  }
  return problem;
}

/// Whether planes make better lanes than columns do: if they are small, or adjacent in the result.
bool prefers_planes_as_channels(const WindowProblem& problem, int64_t width) {
  if (problem.inner > 1 || problem.planes < width) return false;
  if (problem.result.plane == 1 && volume(result_sizes(problem)) > problem.planes) return true;
  const int64_t source = volume(source_sizes(problem)) / problem.planes;
  const int64_t result = volume(result_sizes(problem)) / problem.planes;
  const int64_t row = std::max(problem.axes[kWidth].in, problem.axes[kWidth].out);
  if (std::max(source, result) == row) return false;
  return row < 2 * width || (std::max(source, result) <= kSmallPlane && row < 4 * width);
}

bool needs_stage(const WindowProblem& problem, int axis) {
  // A flat index gets its coordinate on an axis from that axis's stage.
  const bool needs_label = problem.index_form == Indices::Flat && problem.axes[axis].in > 1;
  return !problem.axes[axis].copies() || needs_label;
}

// Costs are estimates, in elements through a loop of one load and one operation.

/// For one row, by Method::Along.
double along_cost(const AxisOrder& order) {
  const WindowProblem& problem = order.problem;
  const double taps = shape_of(problem, kWidth).taps;
  const double width = real(order.width);
  const bool sums_pixels = problem.reduction == Reduction::Average && !problem.is_backward() &&
                           problem.inner < order.width && order.sums_in_blocks(kWidth);
  const bool is_possible = (problem.inner == 1 || sums_pixels) &&
                           problem.axes[kWidth].dilation == 1 && order.lanes != DType::UInt8 &&
                           taps >= width;
  const double finish = order.reducer == Reducer::ArgMax ? 30 : 12;
  return is_possible ? real(problem.result_size(kWidth)) * (taps + finish * width) : HUGE_VAL;
}

double method_cost(const AxisOrder& order, Stage stage, const std::array<double, kDimCount>& size) {
  const WindowProblem& problem = order.problem;
  const AxisShape shape = shape_of(problem, stage.axis);
  const double width = real(order.width);
  const double results = real(problem.result_size(stage.axis));
  const double sources = size[dim_of(stage.axis)];
  double others = 1;
  for (int dim = 0; dim < kDimCount; ++dim) others *= dim == dim_of(stage.axis) ? 1 : size[dim];
  if (stage.method == Method::Along) {
    return stage.axis == kWidth ? others * along_cost(order) : HUGE_VAL;
  }

  double cost = results * (shape.taps + 1);
  if (stage.method == Method::Scan) {
    if (problem.axes[stage.axis].sampling != core::Sampling::Sliding) return HUGE_VAL;
    cost = (order.reducer == Reducer::Sum ? 8 : 6) * sources + 4 * results;
  } else if (stage.axis != kWidth && shape.taps > 32) {
    cost *= 2;  // Too many rows at once for the prefetchers.
  }
  if (order.transposes(stage, problem.inner)) {
    const double rows = others / size[kChannel];
    const double lanes = std::max(rows, real(order.rows_per_group(problem.inner)));
    return (cost + 3 * (sources + results)) * lanes * size[kChannel];
  }
  const double run = stage.axis == kWidth ? size[kChannel] : size[kX] * size[kChannel];
  return cost * others * std::max(simd::kVectorsPerPiece * width / run, 1.0);
}

/// Picks the cheapest method of each stage, and returns the cost of them all.
double choose_methods(const AxisOrder& order, SmallList<Stage>& stages) {
  const WindowProblem& problem = order.problem;
  std::array<double, kDimCount> size{};
  std::ranges::copy(source_sizes(problem), size.begin());
  for (const int axis : {kDepth, kHeight}) {
    const double results = real(problem.result_size(axis));
    size[dim_of(axis)] = std::min(size[dim_of(axis)], shape_of(problem, axis).used(results));
  }
  double total = 0;
  for (int at = 0; at < stages.size(); ++at) {
    const int axis = stages[at].axis;
    const auto cost = [&](Method method) { return method_cost(order, {axis, method}, size); };
    stages[at].method = std::min({Method::Direct, Method::Scan, Method::Along},
                                 [&](Method a, Method b) { return cost(a) < cost(b); });
    total += cost(stages[at].method);
    size[dim_of(axis)] = real(problem.result_size(axis));
  }
  return total * real(problem.batch);
}

void choose_stages(AxisOrder& order) {
  const WindowProblem& problem = order.problem;
  const bool scales = problem.divisor_override != 0;
  const bool only_copies = std::ranges::all_of(problem.axes, &Axis::copies);
  std::array axes{kWidth, kHeight, kDepth};
  order.cost = HUGE_VAL;
  do {
    SmallList<Stage> stages;
    for (const int axis : axes) {
      const bool is_forced = axis == kWidth && only_copies && (scales || problem.has_indices());
      if (needs_stage(problem, axis) || is_forced) stages.push_back({axis});
    }
    const double cost = choose_methods(order, stages);
    if (cost < order.cost) {
      order.cost = cost;
      order.stages = stages;
    }
    // Ties between maxima, and the rounding of uint8, are defined with the width first.
  } while (order.reducer == Reducer::Sum && std::ranges::prev_permutation(axes).found);
  order.cost = std::max(order.cost, real(problem.result_elements()));
}

}  // namespace

int64_t AxisOrder::rows_per_group(int64_t channels) const {
  // Four float vectors for each tap, and whole vectors of the tensors' own elements.
  const int64_t bytes = simd::vector_bytes();
  const int64_t unit = bytes / size_of(folds_dtype() ? problem.dtype : lanes);
  return round_up(bytes / std::gcd(bytes, channels), unit);
}

bool AxisOrder::sums_in_blocks(int axis) const {
  return most_terms(problem, axis) > simd::kBlockTerms &&
         is_too_long(most_terms(problem, kDepth) + most_terms(problem, kHeight) +
                     most_terms(problem, kWidth));
}

std::string AxisOrder::describe() const {
  constexpr std::array kAxes{"depth", "height", "width"};
  constexpr std::array kMethods{"", " by scan", " along rows"};
  std::string text;
  for (const Stage& stage : stages) {
    text += core::concat(text.empty() ? "" : ", ", kAxes[stage.axis],
                         kMethods[static_cast<std::size_t>(stage.method)],
                         transposes(stage, problem.inner) ? " (transposed)" : "");
  }
  return text.empty() ? "copy" : text;
}

WindowProblem with_simple_axes(WindowProblem problem) {
  problem = without_unit_width(problem);
  if (!problem.is_backward() && problem.inner == 1)
    problem = core::with_global_axes_joined(problem);
  const int64_t width = simd::vector_bytes() / size_of(lanes_for(problem, reducer_of(problem)));
  return prefers_planes_as_channels(problem, width) ? core::with_planes_and_inner_swapped(problem)
                                                    : problem;
}

AxisOrder plan_axis_order(const WindowProblem& problem) {
  AxisOrder order{problem};
  if (problem.dtype == DType::Bool) order.problem.dtype = DType::UInt8;
  order.reducer = reducer_of(problem);
  order.lanes = lanes_for(problem, order.reducer);
  order.width = simd::vector_bytes() / size_of(order.lanes);
  order.divisor = common_divisor(problem);
  choose_stages(order);
  order.cost_per_result = order.cost / real(problem.result_elements());
  order.looks_ahead = moves_more_than(problem, kCachedBytes);
  return order;
}

}  // namespace transom::cpu
