// Finds the largest tile whose stages fit a budget of scratch memory.
#include "cpu/separable/tile_size.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/runtime/simd_target.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

using Extents = std::array<double, kDimCount>;

// A tile is this many times as long as its overlap with the next, which both must compute.
constexpr double kLengthPerOverlap = 8;
// But it is quicker to compute much twice than to send a tile's stages through main memory.
constexpr double kShortLengthPerOverlap = 2;
// Shorter pieces of a row would be over before the prefetchers had caught on.
constexpr int64_t kShortestRowBytes = 4096;
// Cutting pixels breaks up every access, so it is worth doing only this far over the budget.
constexpr int64_t kPixelCutFactor = 8;

/// Whether the channels are really planes, so that tiles are transposed on their way in or out.
bool has_planes_as_channels(const AxisOrder& order) {
  const WindowProblem& problem = order.problem;
  return problem.inner > 1 && (problem.source.inner != 1 || problem.result.inner != 1);
}

/// The size of a tile's data before the first `done` stages, and after them.
Extents extents_after(const AxisOrder& order, const Sizes& tile, int done) {
  Extents extents{};
  std::ranges::copy(tile, extents.begin());
  for (int stage = done; stage < order.stages.size(); ++stage) {
    const int axis = order.stages[stage].axis;
    const AxisShape shape = shape_of(order.problem, axis);
    double& extent = extents[dim_of(axis)];
    extent = std::min(std::ceil(axis == kWidth ? shape.reach(extent) : shape.used(extent)),
                      real(order.problem.source_size(axis)));
  }
  return extents;
}

/// The rows of a tile that the stage along the width takes in groups; zero if it takes pixels.
int64_t grouped_rows(const AxisOrder& order, const Sizes& tile) {
  for (int stage = 0; stage < order.stages.size(); ++stage) {
    if (order.stages[stage].axis != kWidth || tile[kChannel] >= order.width) continue;
    const Extents extents = extents_after(order, tile, stage);
    return core::saturating_size(extents[kPlane] * extents[kZ] * extents[kY]);
  }
  return 0;
}

int64_t least_extent(const AxisOrder& order, const Sizes& tile, int dim,
                     double length_per_overlap) {
  if (dim == kChannel) return simd::vector_bytes();
  double least = 1;
  if (dim == kX) {
    const double step = std::clamp(shape_of(order.problem, kWidth).step, 0.25, 4.0);
    const bool is_narrow = has_planes_as_channels(order) || tile[kChannel] < order.width;
    const int64_t pixel = (is_narrow ? 1 : tile[kChannel]) * size_of(order.problem.dtype);
    least = kShortestRowBytes / step / real(pixel);
  }
  for (int stage = 0; stage < order.stages.size(); ++stage) {
    const auto [axis, method] = order.stages[stage];
    // The first stage only reads the overlap again, which costs next to nothing.
    const bool is_free =
        stage == 0 && method != simd::Method::Scan && !has_planes_as_channels(order);
    if (dim_of(axis) != dim || is_free) continue;
    const AxisShape shape = shape_of(order.problem, axis);
    least = std::max(least, length_per_overlap * (shape.span - shape.step) / shape.step);
  }
  return core::saturating_size(std::ceil(least));
}

/// The last extent in [low, high] that `holds`, for a property that ends once; else `low`.
template <class Holds>
int64_t last_where(int64_t low, int64_t high, const Holds& holds) {
  while (low < high) {
    const int64_t middle = low + (high - low + 1) / 2;
    holds(middle) ? low = middle : high = middle - 1;
  }
  return low;
}

Sizes with_extent(Sizes tile, int dim, int64_t extent) {
  tile[dim] = extent;
  return tile;
}

/// Grows the tile until its rows fill whole groups of lanes.
int64_t fill_groups(const AxisOrder& order, const Sizes& tile, int dim, int64_t size) {
  const auto rows = [&](int64_t extent) {
    return grouped_rows(order, with_extent(tile, dim, extent));
  };
  const auto transposes = [&](const Stage& stage) {
    return order.transposes(stage, tile[kChannel]);
  };
  const int64_t group = std::ranges::any_of(order.stages, transposes)
                            ? order.rows_per_group(tile[kChannel])
                            : simd::kVectorsPerPiece;
  const int64_t target = round_up(rows(tile[dim]), group);
  if (target == 0 || target > 8 * group) return tile[dim];
  return last_where(tile[dim], size, [&](int64_t extent) { return rows(extent) <= target; });
}

double scratch_bytes(const AxisOrder& order, const Sizes& tile) {
  const WindowProblem& problem = order.problem;
  const int stages = order.stages.size();
  const bool imports = !problem.has_dense_rows(problem.source) || !order.folds_dtype();
  const bool exports = !problem.has_dense_rows(problem.result) || !order.folds_dtype() ||
                       problem.has_indices() || order.divisor == 0 || stages <= 1;
  double most = 0;
  for (int done = imports && stages > 0 ? 0 : std::min(stages, 1);
       done < stages + (exports ? 1 : 0); ++done) {
    const Extents size = extents_after(order, tile, done);
    most = std::max(most, size[kPlane] * size[kZ] * size[kY] * size[kX] * size[kChannel]);
  }
  return most * size_of(order.lanes) * (problem.has_indices() ? 2 : 1);
}

Sizes fit_tile(const AxisOrder& order, const Sizes& sizes, int64_t budget_bytes,
               double length_per_overlap) {
  const bool cuts_channels_first = has_planes_as_channels(order);
  Sizes tile = sizes;
  for (const int dim :
       cuts_channels_first ? DimOrder{kPlane, kChannel, kZ, kY, kX} : kOutermostFirst) {
    const bool cuts_pixels = dim == kChannel && !cuts_channels_first;
    const double budget = real(budget_bytes * (cuts_pixels ? kPixelCutFactor : 1));
    const auto fits = [&](int64_t extent) {
      return scratch_bytes(order, with_extent(tile, dim, extent)) <= budget;
    };
    if (fits(sizes[dim])) break;
    const int64_t least = least_extent(order, tile, dim, length_per_overlap);
    if (2 * least > sizes[dim] + 1) continue;
    tile[dim] = last_where(least, sizes[dim], fits);
    if (dim == kChannel) {
      tile[dim] -= tile[dim] % least;
      continue;
    }
    tile[dim] = core::even_share(sizes[dim], tile[dim]);
    if (dim != kX) tile[dim] = fill_groups(order, tile, dim, sizes[dim]);
  }
  return tile;
}

}  // namespace

Sizes choose_tile(const AxisOrder& order, const Sizes& sizes, int64_t budget_bytes) {
  const Sizes tile = fit_tile(order, sizes, budget_bytes, kLengthPerOverlap);
  // In a volume, the overlaps would multiply.
  return order.stages.size() == 3 || scratch_bytes(order, tile) <= 2 * kCachedBytes
             ? tile
             : fit_tile(order, sizes, budget_bytes, kShortLengthPerOverlap);
}

double usual_scratch_bytes(const AxisOrder& order) {
  return scratch_bytes(order, choose_tile(order, result_sizes(order.problem), kUsualTileBudget));
}

}  // namespace transom::cpu
