// The `resample` kernel: filtered resizing, and the gradients of any resizing, on dense rows.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/rewrite.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/resize/resampler.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::cpu {
namespace {

constexpr std::array<int64_t, 3> kStripBudgets{256 << 10, 64 << 10, 1024 << 10};
// Tables live as long as their plan is cached.
constexpr double kMostTableBytes = 2560 << 10;
constexpr double kMostCacheElements = 1 << 25;
// Above this in one window of a row, it pays to cut the channels into tiles.
constexpr double kMostWindowElements = 4096;
constexpr int64_t kLongestRow = 1 << 28;

/// Planes of one row become the rows of one plane, so that they share the loads of the tables.
WindowProblem with_planes_as_rows(WindowProblem problem) {
  constexpr int64_t kMostRows = 1 << 14;
  if (!core::is_unit(problem.axes[kDepth]) || !core::is_unit(problem.axes[kHeight]) ||
      problem.planes > kMostRows)
    return problem;
  problem.axes[kHeight].in = problem.axes[kHeight].out = std::exchange(problem.planes, 1);
  problem.source.axis[kHeight] = problem.source.plane;
  problem.result.axis[kHeight] = problem.result.plane;
  return problem;
}

class Resample final : public core::Program {
 public:
  Resample(const WindowProblem& problem, int64_t budget)
      : problem_(with_planes_as_rows(problem)), resampler_(problem_, budget) {}

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const bool streams = should_stream(problem_, buffers);
    const int64_t depth = problem_.result_size(kDepth);
    const int64_t height = problem_.result_size(kHeight);
    const int64_t sheets = problem_.batch * problem_.planes * depth;
    const int64_t element = size_of(problem_.dtype);
    const auto fill = [&](int64_t sheet, Range rows, Scratch& scratch) {
      const int64_t plane = sheet / depth;
      const auto offset = [&](const core::Strides& strides) {
        return (plane / problem_.planes * strides.batch + plane % problem_.planes * strides.plane) *
               element;
      };
      resampler_.run(static_cast<const std::byte*>(buffers.source) + offset(problem_.source),
                     static_cast<std::byte*>(buffers.result) + offset(problem_.result),
                     sheet % depth, rows, streams, scratch);
    };
    share_groups(context, sheets, height, sheets * resampler_.cost(), fill);
  }

  [[nodiscard]] std::string describe() const override { return resampler_.describe(); }

  [[nodiscard]] std::size_t table_bytes() const override { return resampler_.table_bytes(); }

 private:
  WindowProblem problem_;
  Resampler resampler_;
};

/// The most terms that a result has along an axis, roughly.
double terms_of(const WindowProblem& problem, int axis) {
  const Axis& along = problem.axes[axis];
  const double taps = real(along.taps);
  return problem.is_backward() ? taps * real(along.out) / along.in + 1 : taps;
}

double estimated_table_bytes(const WindowProblem& problem) {
  double bytes = 0;
  for (const int axis : {kDepth, kHeight, kWidth}) {
    bytes += real(problem.result_size(axis)) * (sizeof(AxisWindow) + 4 * terms_of(problem, axis));
  }
  if (has_wide_pixels(problem)) return bytes;
  // A step serves one term of a vector of results, or of as many as one load reaches.
  const int64_t source = problem.source_size(kWidth) / (problem.is_fixed_point() ? 4 : 1);
  const int64_t columns = std::max(source, problem.result_size(kWidth)) + 16;
  return bytes + 5 * terms_of(problem, kWidth) * real(columns) * problem.inner;
}

Estimate estimate(const WindowProblem& problem) {
  if (problem.reduction != Reduction::Resize ||
      (problem.axes[kWidth].picks() && !problem.is_backward())) {
    return Estimate::declined("it is not a filtered resize, or the gradient of a resize");
  }
  if (problem.dtype == DType::Float64) return Estimate::declined("it sums in float32");
  if (!problem.has_dense_rows()) return Estimate::declined("rows have gaps");
  const int64_t source = problem.source_size(kWidth) * problem.inner;
  const int64_t result = problem.result_size(kWidth) * problem.inner;
  if (problem.is_fixed_point() && !problem.axes[kDepth].copies()) {
    return Estimate::declined("it has no uint8 pass for depth");
  }
  if (std::min(source, result) * (problem.is_fixed_point() ? 1 : 4) < simd::vector_bytes()) {
    return Estimate::declined("a row is shorter than a vector");
  }
  const int64_t longest =
      std::max({source, result, problem.source_size(kHeight), problem.source_size(kDepth)});
  if (longest > kLongestRow || estimated_table_bytes(problem) > kMostTableBytes) {
    return Estimate::declined("its tables would be too large");
  }
  if (is_too_long_across_and_down(problem)) return Estimate::declined(kSumsTooLong);
  if (terms_of(problem, kHeight) * real(result) > kMostCacheElements) {
    return Estimate::declined("the rows of one window need too much scratch memory");
  }
  if (!problem.axes[kDepth].copies() && !problem.axes[kDepth].picks() &&
      terms_of(problem, kDepth) > 3) {
    return Estimate::slow("it would read each sheet several times");
  }
  if (terms_of(problem, kWidth) * real(problem.inner) > kMostWindowElements) {
    return Estimate::slow("it keeps pixels whole, and a window of them is large");
  }
  return Estimate::suited();
}

std::unique_ptr<core::Program> build(const WindowProblem& problem, int variant) {
  if (variant >= std::ssize(kStripBudgets)) return nullptr;
  return std::make_unique<Resample>(problem, kStripBudgets[variant]);
}

}  // namespace

core::Kernel resample_kernel() {
  return core::Kernel::for_windows<estimate, build>("resample", {Reduction::Resize});
}

}  // namespace transom::cpu
