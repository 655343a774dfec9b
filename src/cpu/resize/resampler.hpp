// Resizes a few rows at a time, with all that lies between its passes in the cache.
//
// Where that takes fewer loads, source rows are summed first and filtered across into the result.
// Otherwise, and always for uint8, they are filtered across into a ring, whose rows are summed into
// the result. Depth is summed first either way. The order depends only on the problem.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/axis_table.hpp"
#include "cpu/box.hpp"
#include "cpu/resize/step_table.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {

/// Whether a pixel fills a vector, so that filtering across needs no shuffles.
bool has_wide_pixels(const core::WindowProblem& problem);

class Resampler {
 public:
  /// Rows are cut into strips whose scratch memory fits the budget.
  Resampler(const core::WindowProblem& problem, std::int64_t budget_bytes);

  /// Fills some rows of the result's sheet `z`. The pointers are at a plane's first element.
  void run(const std::byte* source, std::byte* result, std::int64_t z, Range rows,
           Scratch& scratch) const;

  /// For one sheet, in elements through a SIMD loop.
  [[nodiscard]] std::int64_t cost() const { return cost_; }
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] std::size_t table_bytes() const {
    return heap_bytes(sheets_, rows_, columns_, steps_, ring_sources_, strips_);
  }

 private:
  struct Strip {
    Range units;
    Range source;  // In elements, as is the result.
    Range result;
  };
  class Band;

  void choose_order();
  void cut_strips(std::int64_t budget_bytes);

  core::WindowProblem problem_;
  std::int64_t source_length_;
  std::int64_t result_length_;
  core::AxisTable sheets_;
  core::AxisTable rows_;
  core::AxisTable columns_;
  std::optional<StepTable> steps_;

  bool uses_ring_ = false;
  bool stages_ = false;  // Source rows are summed into scratch memory before the pass across.
  simd::FilterAcross::Method method_ = simd::FilterAcross::Method::Steps;
  std::int64_t rows_ahead_ = 0;
  std::int64_t cost_ = 0;
  std::vector<core::AxisWindow> ring_sources_;
  std::int64_t group_rows_ = 0;  // How many go through a pass at a time.
  std::int64_t ring_rows_ = 0;
  simd::DownPass stage_ = nullptr;
  simd::AcrossPass across_ = nullptr;
  simd::DownPass finish_ = nullptr;

  std::vector<Strip> strips_;
  std::int64_t band_rows_ = 0;
  std::int64_t staging_pitch_ = 0;
  std::int64_t ring_pitch_ = 0;
};

}  // namespace transom::cpu
