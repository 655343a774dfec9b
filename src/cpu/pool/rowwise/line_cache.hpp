// The lines that the rowwise kernel keeps between its two passes, and the steps that fill them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/box.hpp"
#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {

/// The depth or the height. Only source positions that some window reads have a slot.
struct ShelfAxis {
  ShelfAxis(const core::WindowProblem& problem, int axis);
  /// Cuts the results into bands of this many.
  void cut(std::int64_t results);
  [[nodiscard]] std::int64_t size() const { return std::ssize(in_slots.windows); }
  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(slots, in_slots, bands); }

  std::vector<simd::Row> slots;
  core::AxisTable in_slots;
  std::int64_t band = 0;
  std::vector<Range> bands;   // The slots that each reads.
  std::int64_t capacity = 0;  // Slots on the shelf at once.
};

/// Roughly the lines on a shelf whose steps give one sheet of `band` rows.
double shelf_lines(const core::WindowProblem& problem, std::int64_t band);

/// A step gives one band of each axis, for some planes. Consecutive steps march along one axis,
/// and find on the shelf the lines that they share.
struct ShelfPlan {
  /// Sizes count floats. The height's bands are a multiple of `group`.
  ShelfPlan(const core::WindowProblem& problem, std::int64_t line, std::int64_t budget, int group);

  [[nodiscard]] std::int64_t lines() const { return planes * axes[0].capacity * axes[1].capacity; }

  std::array<ShelfAxis, 2> axes;
  int marching = core::kHeight;
  std::int64_t planes = 1;
};

}  // namespace transom::cpu
