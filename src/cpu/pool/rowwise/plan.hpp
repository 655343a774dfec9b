// The rowwise kernel's loop. Each step puts a few rows on the shelf, and gathers results from it.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/box.hpp"
#include "cpu/pool/rowwise/line_cache.hpp"
#include "cpu/pool/rowwise/row_plan.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "transom/plan.hpp"

namespace transom::cpu {

/// Rows of the result that share their folds; see simd::gather_in_groups.
int rows_per_group(const core::WindowProblem& problem);

/// Roughly what the shelf of a MarchPlan takes, when that is much more than its budget.
double shelf_floats(const core::WindowProblem& problem, std::int64_t budget);

struct MarchPlan {
  /// `budget` is the floats that a step should add to the shelf. It changes no result.
  MarchPlan(const core::WindowProblem& pooling, std::int64_t budget);

  [[nodiscard]] std::int64_t steps() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(row, shelf.axes, shapes, copied_rows);
  }

  core::WindowProblem problem;
  simd::Reducer reducer;
  RowPlan row;
  int group;
  ShelfPlan shelf;
  Shapes shapes;
  std::vector<simd::Row> copied_rows;  // Room for those that are copied before they are folded.
  Range source_range = source_range_of(problem);
  std::int64_t ahead = 0;
};

void march(const MarchPlan& plan, const Buffers& buffers, Range steps);

}  // namespace transom::cpu
