// Puts together the plan of `rowwise`: its rows, line cache, groups and prefetch distance.
#include <algorithm>
#include <cstdlib>

#include "cpu/pool/rowwise/plan.hpp"

namespace transom::cpu {
namespace {

// A strip is narrow enough for a step to add about this many lines.
constexpr int64_t kLinesPerBudget = 6;

/// Bytes from a row to one that will be read soon, in the same place of its window.
int64_t distance_ahead(const WindowProblem& problem, const RowPlan& row) {
  // Only one of the passes reads the source, so even the last-level cache would stall it.
  if (!moves_more_than(problem, kCachedBytes / 4)) return 0;
  if (problem.source_size(kHeight) == 1) return kFetchAheadBytes;
  const Axis& axis = problem.axes[kHeight];
  const int64_t period = problem.is_backward() ? 1 : axis.stride;
  const int64_t element = size_of(problem.dtype);
  const int64_t read = std::max<int64_t>(row.tables[0].sources, 1) * std::min(period, axis.taps);
  // Rows are read in bundles, so the next bundle is the nearest that helps.
  const int64_t periods = std::max(ceil_div(kFetchAheadBytes, read * element),
                                   ceil_div<int64_t>(simd::kBundle, std::min(period, axis.taps)));
  const int64_t pitch = problem.source.axis[kHeight];
  const int64_t bytes = core::saturating_product(periods * period, std::abs(pitch) * element);
  return pitch < 0 ? -bytes : bytes;
}

}  // namespace

int rows_per_group(const WindowProblem& problem) {
  const Axis& depth = problem.axes[kDepth];
  const Axis& axis = problem.axes[kHeight];
  const bool only_down = depth.copies() && (choose_row_method(problem) != RowMethod::Shift ||
                                            problem.axes[kWidth].taps == 1);
  const bool is_regular =
      slides(axis) && axis.dilation == 1 && (!problem.is_backward() || axis.stride == 1);
  if (!only_down || !is_regular || problem.result_size(kWidth) * problem.inner < float_lanes())
    return 1;
  // Windows that overlap little are quicker to fold one by one.
  const int64_t overlap = axis.taps / axis.stride;
  return overlap >= 24 ? simd::kLargestGroup : overlap >= 8 ? 8 : 1;
}

double cache_floats(const WindowProblem& problem, int64_t budget) {
  const int64_t band = std::max(rows_per_group(problem), simd::kBundle);
  return cached_lines(problem, band) * line_floats(problem, budget / kLinesPerBudget) *
         simd::floats_per_element(reducer_of(problem));
}

RowwisePlan::RowwisePlan(const WindowProblem& pooling, int64_t budget)
    : problem(pooling),
      reducer(reducer_of(problem)),
      row(problem, budget / kLinesPerBudget),
      group(rows_per_group(problem)),
      cache(problem, row.line_pitch * simd::floats_per_element(reducer), budget, group),
      shapes({cache.axes[kDepth].in_slots, cache.axes[kHeight].in_slots, row.gathered},
             {cache.axes[kHeight].capacity * row.line_pitch, row.line_pitch, problem.inner}),
      copied_rows(round_up(budget / 2 / row.copy_pitch() + 1, simd::kBundle)),
      ahead(distance_ahead(problem, row)) {
  for (int64_t at = 0; at < std::ssize(copied_rows); ++at) {
    copied_rows[at].source = at * row.copy_pitch();
  }
}

int64_t RowwisePlan::steps() const {
  return problem.batch * ceil_div(problem.planes, cache.planes) * std::ssize(row.strips) *
         std::ssize(cache.axes[kDepth].bands) * std::ssize(cache.axes[kHeight].bands);
}

}  // namespace transom::cpu
