// How the rowwise kernel takes a row of the source to a line of scratch memory.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/pool/rowwise/strips.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// How a row becomes a line.
enum class RowMethod : std::uint8_t {
  Load,     // Folds the width from plain loads, at a stride of 1, or of 2 in planar data.
  Permute,  // Folds it for any windows, by permuting lanes.
  Shift,    // Only copies the row. At a stride of 1, a tap is then the whole line shifted.
};

RowMethod choose_row_method(const WindowProblem& problem);

/// What one row of the source takes, roughly, in vectors.
struct RowWork {
  double copied_vectors = 0;
  double permutations = 0;
  double folded_taps = 0;
  double gathered_taps = 1;  // For each row under a result.
};

RowWork work_per_row(const WindowProblem& problem);

/// The most additions that a term of a sum goes through, across and then down.
int64_t longest_chain(const WindowProblem& problem);

/// Whether simd::across_by_doubling folds the rows.
bool can_double(const WindowProblem& problem);

/// Roughly the `line_pitch` of a RowPlan.
double line_floats(const WindowProblem& problem, int64_t budget);

/// A long window is folded from shorter ones, so that its cost grows with its logarithm.
struct Level {
  std::vector<simd::Tap> taps;  // Of the level below, or of the row.
  int64_t span = 0;             // From the first element under a result to the last.

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(taps); }
};

/// Offsets and pitches count floats.
struct RowPlan : Strips {
  /// `budget` is the floats of scratch memory that a strip's row should take.
  RowPlan(const WindowProblem& problem, int64_t budget);

  [[nodiscard]] bool folds_width() const { return method != RowMethod::Shift; }

  [[nodiscard]] int64_t copy_pitch() const { return row_pitch * (std::ssize(levels) + 1); }
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(strips, tables, levels, taps, gathered);
  }

  RowMethod method;
  bool reads_in_place = false;  // Rather than from a copy in float32.
  bool doubles = false;         // See simd::across_by_doubling.
  int stride = 0;               // As in simd::Across.
  std::vector<Level> levels;
  /// Those that give the line. They count from the row, past which the levels follow at its pitch.
  std::vector<simd::Tap> taps;
  int64_t common_taps = 0;
  /// The width's part in the windows that are gathered from lines.
  AxisTable gathered;

  int64_t origin = 0;     // Where the padding of a copied row starts, to align what follows.
  int64_t row_pitch = 0;  // Room for a copied row, and for all that reads past its end.
  int64_t line_pitch = 0;
};

}  // namespace transom::cpu
