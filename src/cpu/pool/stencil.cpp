// The `stencil` kernel: pooling in one pass by windows of a few rows at a stride of 1, and the
// gradients of such averages.
#include "cpu/pool/stencil_simd.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/check.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {
namespace {

// Elements of a row that a band takes, so that the next band fits in the second-level cache too.
constexpr int64_t kStripElements = 4096;
constexpr int64_t kLongestRow = 1 << 18;

/// `unit` is the elements of one position.
simd::Stencil::Axis stencil_axis(const WindowProblem& problem, int axis_number, int64_t unit) {
  const Axis& axis = problem.axes[axis_number];
  const int64_t before = problem.is_backward() ? axis.taps - 1 - axis.pad_before : axis.pad_before;
  return {.sources = problem.source_size(axis_number) * unit,
          .taps = axis.taps,
          .tap_step = axis.dilation * unit,
          .before = before * unit,
          .last = problem.result_size(axis_number) * unit};
}

/// With a margin of kStencilRows at each end.
std::vector<float> factors_of(const WindowProblem& problem, int axis, int64_t unit) {
  std::vector<float> factors(simd::kStencilRows, 1);
  for (int64_t o = 0; reducer_of(problem) == simd::Reducer::Sum && o < problem.axes[axis].out;
       ++o) {
    const float divisor = divisor_of(problem, axis, o);
    factors.insert(factors.end(), unit, problem.is_backward() ? 1 / divisor : divisor);
  }
  factors.insert(factors.end(), simd::kStencilRows, 1);
  return factors;
}

class Stencil final : public core::Program {
 public:
  explicit Stencil(const WindowProblem& problem)
      : problem_(problem),
        row_factors_(factors_of(problem, kHeight, 1)),
        column_factors_(factors_of(problem, kWidth, problem.inner)),
        sheet_{.reducer = reducer_of(problem),
               .is_gradient = problem.is_backward(),
               .dtype = problem.dtype,
               .looks_ahead = moves_more_than(problem, kCachedBytes),
               .height = stencil_axis(problem, kHeight, 1),
               .width = stencil_axis(problem, kWidth, problem.inner),
               .source_pitch = problem.source.axis[kHeight],
               .result_pitch = problem.result.axis[kHeight]},
        band_(simd::kStencilRows + 1 - sheet_.height.taps),
        bands_(ceil_div(sheet_.height.last, band_)),
        strips_(std::max<int64_t>(sheet_.width.last / kStripElements, 1)) {
    sheet_.height.factors = &row_factors_[simd::kStencilRows];
    sheet_.width.factors = &column_factors_[simd::kStencilRows];
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t sheets = problem_.batch * problem_.planes * problem_.result_size(kDepth);
    const int64_t cost = problem_.result_elements() * (sheet_.width.taps + 1);
    share_groups(context, sheets * strips_, bands_, cost,
                 [&](int64_t strip, Range bands, Scratch&) {
                   pool(buffers, strip / strips_, strip % strips_, bands);
                 });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("bands of ", band_, " rows; ", strips_, " strips");
  }

  [[nodiscard]] std::size_t table_bytes() const override {
    return heap_bytes(row_factors_, column_factors_);
  }

 private:
  void pool(const Buffers& buffers, int64_t sheet, int64_t strip, Range bands) const {
    const int64_t depth = problem_.result_size(kDepth);
    const Operands operands = operands_of(problem_, buffers, sheet / depth / problem_.planes);
    const Sizes corner{sheet / depth % problem_.planes, sheet % depth, 0, 0, 0};
    simd::Stencil job = sheet_;
    job.source = operands.source.from(corner).data;
    job.result = operands.result.from(corner).data;
    job.height.first = bands.first * band_;
    job.height.last = std::min(bands.last * band_, job.height.last);
    job.width.first = strip * kStripElements;
    if (strip + 1 < strips_) job.width.last = job.width.first + kStripElements;
    simd::stencil(job);
  }

  WindowProblem problem_;
  std::vector<float> row_factors_;
  std::vector<float> column_factors_;
  simd::Stencil sheet_;
  int64_t band_;  // In rows of the result.
  int64_t bands_;
  int64_t strips_;
};

double nanoseconds(const WindowProblem& problem) {
  const Costs& cost = costs();
  const int64_t band = simd::kStencilRows + 1 - problem.axes[kHeight].taps;
  const double bands = real(problem.batch * problem.planes * problem.result_size(kDepth) *
                            ceil_div(problem.result_size(kHeight), band));
  const double taps = real(problem.axes[kWidth].taps);
  // Taps cost less where vectors cover a pixel with little overlap.
  const bool is_covered = problem.inner % float_lanes() == 0 || problem.inner > 4 * float_lanes();
  double across =
      (is_covered ? (taps + 1) / 2 : taps) *
      (reducer_of(problem) == simd::Reducer::Max ? cost.stencil_max_tap : cost.stencil_sum_tap);
  if (problem.dtype != DType::Float32) across *= cost.stencil_half_factor;
  // A band's rows then compete for a set or two of the cache, and far taps are fetched again.
  if (problem.inner >= 128 && problem.source.axis[kHeight] * size_of(problem.dtype) % 2048 == 0) {
    across *= cost.stencil_conflict_factor;
  }
  // The vectors at the ends of a row cost about one more.
  const double vectors = vectors_in(problem.result_size(kWidth) * problem.inner) + 1;
  return bands * vectors * (across + cost.stencil_vector);
}

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = decline_unless_float_pooling(problem)) return *refusal;
  if (problem.has_indices()) return Estimate::declined("it keeps no indices");
  const auto& [depth, height, width] = problem.axes;
  const auto steps_by_one = [](const Axis& axis) { return slides(axis) && axis.stride == 1; };
  if (!depth.copies() || !steps_by_one(height) || !steps_by_one(width)) {
    return Estimate::declined("its windows do not slide over a sheet at a stride of 1");
  }
  if (height.taps < 2 || height.taps > simd::kTallestStencil || height.dilation > 1) {
    return Estimate::declined("a window is not a few adjacent rows");
  }
  if (!problem.has_dense_rows()) return Estimate::declined("its rows have gaps");
  if (std::min(width.in, width.out) * problem.inner < float_lanes()) {
    return Estimate::declined("a row does not fill a vector");
  }
  if (std::max(width.in + 2 * width.span(), width.out) > kLongestRow / problem.inner ||
      height.out > kLongestRow) {
    return Estimate::declined("its tables would be too large");
  }
  if (is_too_long_across_and_down(problem)) return Estimate::declined(kSumsTooLong);
  return Estimate::timed(nanoseconds(problem));
}

}  // namespace

core::Kernel stencil_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Stencil>>(
      "stencil", {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
