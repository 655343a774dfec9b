// The lines that the rowwise kernel keeps between its two passes, and the steps that fill them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// The depth or the height. Only source positions that some window reads have a slot.
struct CacheAxis {
  CacheAxis(const WindowProblem& problem, int axis);
  /// Cuts the results into bands of this many.
  void cut(int64_t results);
  [[nodiscard]] int64_t size() const { return std::ssize(in_slots.windows); }
  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(slots, in_slots, bands); }

  std::vector<simd::Row> slots;
  AxisTable in_slots;
  int64_t band = 0;
  std::vector<Range> bands;  // The slots that each reads.
  int64_t capacity = 0;      // Slots in the cache at once.
};

/// Roughly the lines in a cache whose steps give one sheet of `band` rows.
double cached_lines(const WindowProblem& problem, int64_t band);

/// A step gives one band of each axis, for some planes. Consecutive steps move along `step_axis`,
/// and find in the cache the lines that they share.
struct LineCache {
  /// Sizes count floats. The height's bands are a multiple of `group`.
  LineCache(const WindowProblem& problem, int64_t line, int64_t budget, int group);

  [[nodiscard]] int64_t lines() const { return planes * axes[0].capacity * axes[1].capacity; }

  std::array<CacheAxis, 2> axes;
  int step_axis = kHeight;
  int64_t planes = 1;
};

}  // namespace transom::cpu
