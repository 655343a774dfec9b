// All that `rowwise` works out before it runs. It runs in steps, each of which adds a few lines to
// the line cache and gathers results from them.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/pool/rowwise/line_cache.hpp"
#include "cpu/pool/rowwise/row_plan.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"
#include "transom/plan.hpp"

namespace transom::cpu {

/// Rows of the result that share their folds; see simd::gather_in_groups.
int rows_per_group(const WindowProblem& problem);

/// Roughly what the line cache of a RowwisePlan takes, when that is much more than its budget.
double cache_floats(const WindowProblem& problem, int64_t budget);

struct RowwisePlan {
  /// `budget` is the floats that a step should add to the line cache. It changes no result.
  RowwisePlan(const WindowProblem& pooling, int64_t budget);

  [[nodiscard]] int64_t steps() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(row, cache.axes, shapes, copied_rows);
  }

  WindowProblem problem;
  simd::Reducer reducer;
  RowPlan row;
  int group;
  LineCache cache;
  Shapes shapes;
  std::vector<simd::Row> copied_rows;  // Room for those that are copied before they are folded.
  Range source_range = source_range_of(problem);
  int64_t ahead = 0;
};

void run_steps(const RowwisePlan& plan, const Buffers& buffers, Range steps);

}  // namespace transom::cpu
