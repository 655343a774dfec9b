// The rowwise kernel's loop. Each step puts a few rows on the shelf, and gathers results from it.
#pragma once

#include <cstdint>

#include "core/problem.hpp"
#include "cpu/box.hpp"
#include "cpu/pooling/row_plan.hpp"
#include "cpu/pooling/shelf.hpp"
#include "cpu/pooling/windows.hpp"
#include "transom/plan.hpp"

namespace transom::cpu {

struct MarchPlan {
  /// `budget` is the floats that a step should add to the shelf. It changes no result.
  MarchPlan(const core::Problem& pooling, std::int64_t budget);

  [[nodiscard]] std::int64_t steps() const;

  core::Problem problem;
  simd::Rule rule;
  RowPlan row;
  int group;  // Rows of the result that share their folds; see simd::gather_in_groups.
  ShelfPlan shelf;
  Shapes shapes;
  std::int64_t rows_per_piece;  // Those that are copied before they are folded.
  std::int64_t source_end = 1;  // Past the last element of one item of the batch.
  std::int64_t ahead = 0;
};

void march(const MarchPlan& plan, const Buffers& buffers, Range steps);

}  // namespace transom::cpu
