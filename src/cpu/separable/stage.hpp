// Folds one axis of a tile.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "cpu/box.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/separable/axis_order.hpp"
#include "cpu/separable/stage_table.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// A tile's data between stages.
struct Block {
  Sizes size{};
  Box values;
  Box labels;  // Null unless the reducer is ArgMax and a stage has run.
};

struct StageJob {
  const AxisOrder& order;
  Stage stage;
  const StageTable& table;
  Range results;
  /// For depth and height, which of the source's positions later stages read. Null means all.
  std::array<const bool*, 2> used;
};

/// Whether a stage can read or write `box` where it lies. Scratch memory always qualifies.
bool can_fold_in_place(const AxisOrder& order, Stage stage, const Box& box, const Sizes& size);

/// `source` starts at the first position in the table's reach.
void run_stage(const StageJob& job, const Block& source, const Block& result, Scratch& scratch);

}  // namespace transom::cpu
