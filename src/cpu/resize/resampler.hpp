// Resizes a few rows at a time, with all that lies between its passes in the cache.
//
// Where that takes fewer loads, source rows are summed first and filtered across into the result.
// Otherwise, and always for uint8, they are filtered across into a line cache, whose lines are
// summed into the result. Depth is summed first either way. The order depends only on the problem.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cpu/box.hpp"
#include "cpu/resize/step_table.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// Whether a pixel fills a vector, so that filtering across needs no shuffles.
bool has_wide_pixels(const WindowProblem& problem);

class Resampler {
 public:
  /// Rows are cut into strips whose scratch memory fits the budget.
  Resampler(const WindowProblem& problem, int64_t budget_bytes);
  /// For only the rows and columns of the result that these tables list.
  Resampler(const WindowProblem& problem, int64_t budget_bytes, AxisTable rows, AxisTable columns,
            const SourcePixels& source);

  /// Fills some rows of the result's sheet `z`. The pointers are at a plane's first element.
  void run(const std::byte* source, std::byte* result, int64_t z, Range rows, bool streams,
           Scratch& scratch) const;

  /// For one sheet, in elements through a SIMD loop.
  [[nodiscard]] int64_t cost() const { return cost_; }
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(sheets_, rows_, columns_, steps_, line_sources_, strips_);
  }

 private:
  struct Strip {
    Range units;
    Range source;  // In elements, as is the result.
    Range result;
  };
  class Band;

  void choose_order();
  void cut_strips(int64_t budget_bytes);

  WindowProblem problem_;
  int64_t source_length_;
  int64_t result_length_;
  AxisTable sheets_;
  AxisTable rows_;
  AxisTable columns_;
  std::optional<StepTable> steps_;

  bool caches_lines_ = false;
  bool stages_ = false;  // Source rows are summed into scratch memory before the pass across.
  simd::FilterAcross::Method method_ = simd::FilterAcross::Method::Steps;
  int64_t rows_ahead_ = 0;
  int64_t fetched_bytes_ = 0;  // Of the source, ahead of each group.
  int64_t cost_ = 0;
  std::vector<AxisWindow> line_sources_;
  int64_t group_rows_ = 0;  // How many go through a pass at a time.
  int64_t cached_lines_ = 0;
  simd::DownPass stage_ = nullptr;
  simd::AcrossPass across_ = nullptr;
  simd::DownPass finish_ = nullptr;

  std::vector<Strip> strips_;
  int64_t band_rows_ = 0;
  int64_t staging_pitch_ = 0;
  int64_t line_pitch_ = 0;
};

}  // namespace transom::cpu
