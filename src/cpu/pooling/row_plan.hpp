// How the rowwise kernel takes a row of the source to a line of scratch memory.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window_problem.hpp"
#include "cpu/pooling/strips.hpp"
#include "cpu/pooling/windows.hpp"
#include "cpu/simd/across.hpp"
#include "cpu/table_bytes.hpp"

namespace transom::cpu {

enum class Way : std::uint8_t {
  // These fold the width into the line.
  Slide,  // At a stride of 1, or of 2 in planar data.
  Pick,   // For any windows, by permuting lanes.
  // These copy the row, and leave its taps to be gathered with those of the other axes.
  Shift,  // At a stride of 1, a tap is the whole line shifted.
  Pixel,  // A tap is one wide pixel.
};

/// The same problem, with the rows of a plane that is pooled whole made into one.
core::WindowProblem with_longest_rows(core::WindowProblem problem);

Way choose_way(const core::WindowProblem& problem);

/// What one row of the source takes, roughly, in vectors.
struct RowWork {
  double copied_vectors = 0;
  double picks = 0;
  double folded_taps = 0;
  double gathered_taps = 1;       // For each row under a result.
  std::int64_t gathered_run = 0;  // In elements.
};

RowWork work_per_row(const core::WindowProblem& problem);

/// The most additions that a term of a sum goes through, across and then down.
std::int64_t longest_chain(const core::WindowProblem& problem);

/// Whether simd::across_by_doubling folds the rows.
bool can_double(const core::WindowProblem& problem);

/// Roughly the `line_pitch` of a RowPlan.
double line_floats(const core::WindowProblem& problem, std::int64_t budget);

/// A long window is folded from shorter ones, so that its cost grows with its logarithm.
struct Level {
  std::vector<simd::Tap> taps;  // Of the level below, or of the row.
  std::int64_t span = 0;        // From the first element under a result to the last.

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(taps); }
};

/// Offsets and pitches count floats.
struct RowPlan : Strips {
  /// `budget` is the floats of scratch memory that a strip's row should take.
  RowPlan(const core::WindowProblem& problem, std::int64_t budget);

  [[nodiscard]] bool folds_width() const { return way <= Way::Pick; }

  [[nodiscard]] std::int64_t copy_pitch() const { return row_pitch * (std::ssize(levels) + 1); }
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(strips, tables, levels, taps, gathered.windows);
  }

  Way way;
  bool reads_in_place = false;  // Rather than from a copy in float32.
  bool doubles = false;         // See simd::across_by_doubling.
  int stride = 0;               // As in simd::Across.
  std::vector<Level> levels;
  /// Those that give the line. They count from the row, past which the levels follow at its pitch.
  std::vector<simd::Tap> taps;
  std::int64_t common_taps = 0;
  /// The width's part in the windows that are gathered from lines.
  AxisWindows gathered;
  std::int64_t gathered_stride = 0;

  std::int64_t origin = 0;     // Where the padding of a copied row starts, to align what follows.
  std::int64_t row_pitch = 0;  // Room for a copied row, and for all that reads past its end.
  std::int64_t layer_pitch = 0;
  std::int64_t line_pitch = 0;
};

}  // namespace transom::cpu
