// Where the bytes of a line of a nearest resize come from. A line is part of a row, a row, or a
// whole plane, and one table serves every line that lies as it does.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/resize/pick_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

class PickTable {
 public:
  /// For these columns of any row. A line's source is the start of its row.
  static PickTable of_columns(const WindowProblem& problem, Range columns);

  /// For any plane, if `fits_planes`. A line's source is the start of its plane.
  static PickTable of_planes(const WindowProblem& problem);

  /// Whether rows are too short for a table of their own, and planes are small and dense.
  static bool fits_planes(const WindowProblem& problem);

  [[nodiscard]] bool has_columns(Range columns) const {
    return columns.first == columns_.first && columns.last == columns_.last;
  }

  void pick(std::span<const simd::Picking::Line> lines, bool streams) const {
    simd::pick({lines, pieces_, piece_bytes_, roomy_pieces_, shuffles_, shuffles_per_block_,
                permutations_, streams});
  }

  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(pieces_, shuffles_, permutations_);
  }

 private:
  /// `rows` are the offsets in elements of the rows of a line, which has `source_pixels` in all.
  PickTable(const WindowProblem& problem, std::span<const int64_t> rows, Range columns,
            int64_t source_pixels);

  void count_roomy_pieces(int64_t source_bytes);
  void find_permutations(int64_t source_bytes);
  void find_shuffles(int64_t source_bytes, int most);

  Range columns_;
  std::vector<int64_t> pieces_;
  int64_t piece_bytes_ = 0;
  int64_t roomy_pieces_ = 0;
  std::vector<simd::Shuffle> shuffles_;
  int shuffles_per_block_ = 0;
  std::vector<simd::LanePick> permutations_;
};

}  // namespace transom::cpu
