// The `lookup` kernel: strided and adaptive pooling of narrow pixels in one pass. It folds down,
// and then permutes the taps of neighbouring results out of two vectors.
#include "cpu/pool/lookup_simd.hpp"

#include <algorithm>
#include <cstdint>

#include "core/check.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/lookup_row.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

using simd::kBundle;

// Taps that a tile folds: enough to dwarf the cost of starting one.
constexpr int64_t kTileCost = 1 << 17;
constexpr int64_t kLongestRow = 1 << 28;

class Lookups final : public core::Program {
 public:
  explicit Lookups(const WindowProblem& problem)
      : problem_(problem),
        row_(problem),
        shapes_({AxisTable(problem, kDepth), AxisTable(problem, kHeight), AxisTable()},
                problem.source.axis),
        sizes_{ceil_div<int64_t>(problem.planes, kBundle), problem.axes[kDepth].out,
               problem.axes[kHeight].out, row_.strips(), 1},
        ahead_(bundle_ahead(problem)) {
    const int64_t strip = ceil_div(problem.axes[kWidth].out * problem.inner, row_.strips());
    tile_ = tile_of(sizes_, kTileCost / problem.window_taps() / (kBundle * strip));
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = problem_.result_elements() * (problem_.window_taps() + 2);
    const Tiling tiling(problem_.batch, sizes_, tile_, threads_for(context, cost));
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      for (int64_t at = first; at < last; ++at) {
        pool(tiling.region(at), operands_of(problem_, buffers, tiling.item(at)));
      }
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("tiles of ", Dims{kBundle * tile_[kPlane], tile_[kZ], tile_[kY]}, "; ",
                        row_.strips(), " strips");
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(row_, shapes_); }

 private:
  void pool(const Region& tile, const Operands& operands) const {
    const auto loop = [&](int axis) {
      const int dim = dim_of(axis);
      return simd::Gather::Loop{shapes_.reaches(axis).subspan(tile.first[dim], tile.size[dim]),
                                problem_.result.axis[axis], problem_.indices.axis[axis]};
    };
    const auto lookups = row_.lookups(tile.range(kWidth));
    const simd::Lookup& last = lookups.back();
    const int64_t plane = kBundle * tile.first[kPlane];
    const Sizes corner{plane, tile.first[kZ], tile.first[kY], 0, 0};
    simd::look_up(
        {
            .reducer = reducer_of(problem_),
            .dtype = problem_.dtype,
            .shapes = shapes_.lists(),
            .loops = {loop(kDepth), loop(kHeight)},
            .planes = std::min(kBundle * tile.size[kPlane], problem_.planes - plane),
            .plane_steps = {problem_.source.plane, problem_.result.plane, problem_.indices.plane},
            .run = last.result + int64_t{last.repeats} * last.result_step,
            .source = operands.source.from({plane, 0, 0, 0, 0}).data,
            .ahead = ahead_,
            .result = operands.result.from(corner).data,
            .indices = operands.indices.from(corner).data,
            .index_bytes = size_of(problem_.index_dtype),
        },
        lookups, row_.tables());
  }

  WindowProblem problem_;
  LookupRow row_;
  Shapes shapes_;
  Sizes sizes_;  // Planes are counted in bundles, and the width in strips.
  Sizes tile_{};
  int64_t ahead_;
};

double nanoseconds(const WindowProblem& problem) {
  const Costs& cost = costs();
  const double rows = taps_of(problem, kDepth, kHeight);
  const double down = rows * for_target(cost.lookup_source_row, cost.lookup_source_row_avx512);
  // Labels that were folded down are permuted too.
  const double permutations =
      shape_of(problem, kWidth).taps * (problem.has_indices() && rows > 1 ? 2 : 1);
  const double across = permutations * for_target(cost.lookup_tap, cost.lookup_tap_avx512);
  const double lookups = lookups_per_row(problem);
  double each = cost.lookup_vector + tap_factor(problem) * (down + across);
  const bool repeats = slides(problem.axes[kWidth]) && lookups >= simd::kManyRepeats;
  if (problem.planes < kBundle && !repeats) each *= cost.lookup_unbundled_factor;
  return real(problem.result_elements() / (problem.axes[kWidth].out * problem.inner)) *
         (lookups * each + for_target(cost.lookup_result_row, cost.lookup_result_row_avx512));
}

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = decline_unless_float_pooling(problem)) return *refusal;
  if (problem.is_backward()) return Estimate::declined("it is a gradient");
  if (!problem.has_dense_rows()) return Estimate::declined("its rows have gaps");
  const Axis& width = problem.axes[kWidth];
  const int64_t lanes = float_lanes();
  if (problem.inner > lanes || std::min(width.span(), width.in) * problem.inner > 2 * lanes) {
    return Estimate::declined("a pixel is wider than a vector, or a window than two");
  }
  if (width.in * problem.inner < lanes) return Estimate::declined("a row does not fill a vector");
  const int64_t longest = slides(width) ? kLongestRow / problem.inner : kLongestStoredAxis;
  if (std::max({width.in, width.out, width.stride}) > longest || width.span() > 4 * lanes ||
      !has_small_tables(problem, 2)) {
    return Estimate::declined("its tables would be too large");
  }
  if (is_too_long_across_and_down(problem)) return Estimate::declined(kSumsTooLong);
  return Estimate::timed(nanoseconds(problem));
}

}  // namespace

core::Kernel lookup_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Lookups>>(
      "lookup", {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
