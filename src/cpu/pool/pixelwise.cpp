// The `pixelwise` kernel: pooling in one pass, where a vector holds the channels of a pixel, or
// part of a row that is only copied or halved. It also runs the gradients of windows that tile the
// input.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/check.hpp"
#include "core/rewrite.hpp"
#include "cpu/box.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

// Elements that a tile reads: enough to dwarf the cost of starting one.
constexpr int64_t kTileCost = 1 << 16;
// Elements of a pixel that a tile takes, which bounds the table of their origins.
constexpr int64_t kWidestTile = 8192;

/// Whether each row is halved, by windows that lie inside it.
bool pools_pairs(const WindowProblem& problem) {
  const Axis& axis = problem.axes[kWidth];
  return problem.inner == 1 && problem.has_dense_rows() && slides(axis) && axis.taps == 2 &&
         axis.stride == 2 && axis.dilation == 1 && axis.pad_before == 0 && 2 * axis.out <= axis.in;
}

/// Rows that are only copied or halved are as good as wide pixels, and so are copied sheets.
int first_axis_in_pixel(const WindowProblem& problem) {
  if (pools_pairs(problem)) return kWidth;
  int first = 3;
  for (int64_t run = problem.inner; first > kHeight; run *= problem.axes[--first].in) {
    const auto follows = [&](const core::Strides& strides) {
      return strides.axis[first - 1] == run;
    };
    if (!problem.axes[first - 1].copies() || problem.index_form == Indices::Flat ||
        !follows(problem.source) || !follows(problem.result) ||
        (problem.has_indices() && !follows(problem.indices))) {
      break;
    }
  }
  return first;
}

Sizes sizes_in_pixels(const WindowProblem& problem) {
  Sizes sizes = result_sizes(problem);
  for (int axis = first_axis_in_pixel(problem); axis < 3; ++axis) {
    sizes[kChannel] *= std::exchange(sizes[dim_of(axis)], 1);
  }
  return sizes;
}

Shapes shapes_in_pixels(const WindowProblem& problem) {
  std::array<AxisTable, 3> axes;
  for (int axis = 0; axis < 3; ++axis) {
    if (axis < first_axis_in_pixel(problem)) axes[axis] = AxisTable(problem, axis);
    axes[axis].windows[0].divisor = divisor_of(problem, axis, 0);
  }
  return {axes, problem.source.axis};
}

class Pixelwise final : public core::Program {
 public:
  explicit Pixelwise(const WindowProblem& problem)
      : problem_(problem),
        forward_(forward_of(problem)),
        stride_(pools_pairs(forward_) ? 2 : 1),
        sizes_(sizes_in_pixels(forward_)),
        shapes_(shapes_in_pixels(forward_)),
        ahead_(moves_more_than(problem, kCachedBytes) ? kFetchAheadBytes : 0) {
    tile_ = tile_of(sizes_, kTileCost / problem.window_taps() / sizes_[kChannel]);
    tile_[kChannel] = core::even_share(sizes_[kChannel], kWidestTile);
    if (tile_[kPlane] > simd::kBundle) tile_[kPlane] -= tile_[kPlane] % simd::kBundle;
    if (stride_ == 2 && problem.index_form == Indices::Flat) {
      for (int at = 0; at < tile_[kChannel] + 2 * float_lanes(); ++at) origins_.push_back(2 * at);
    }
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = forward_.result_elements() * (problem_.window_taps() + 1);
    const Tiling tiling(problem_.batch, sizes_, tile_, threads_for(context, cost));
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      for (int64_t at = first; at < last; ++at) {
        pool(tiling.region(at), operands_of(problem_, buffers, tiling.item(at)));
      }
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("tiles of ", Dims(tile_.data(), tile_.data() + kDimCount));
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(shapes_, origins_); }

 private:
  /// Moves a cut through the pixels back, to leave whole vectors before it and one or more after.
  [[nodiscard]] int64_t channel_cut(int64_t at) const {
    const int64_t lanes = float_lanes();
    return at == sizes_[kChannel] ? at : std::min(at, sizes_[kChannel] - lanes) / lanes * lanes;
  }

  void pool(Region tile, const Operands& operands) const {
    const int64_t end = channel_cut(tile.first[kChannel] + tile.size[kChannel]);
    tile.first[kChannel] = channel_cut(tile.first[kChannel]);
    if (end == tile.first[kChannel]) return;
    const int64_t start = stride_ * tile.first[kChannel];
    const auto loop = [&](int axis) {
      const int dim = dim_of(axis);
      return simd::Gather::Loop{shapes_.reaches(axis).subspan(tile.first[dim], tile.size[dim]),
                                forward_.result.axis[axis], problem_.indices.axis[axis]};
    };
    const Sizes input{tile.first[kPlane], 0, 0, 0, start};
    const bool is_gradient = problem_.is_backward();
    (is_gradient ? simd::spread : simd::gather)({
        .reducer = reducer_of(problem_),
        .in_blocks = sums_in_blocks_,
        .dtype = problem_.dtype,
        .shapes = shapes_.lists(),
        .loops = {loop(0), loop(1), loop(2)},
        .base = {.label = origins_.empty() ? 0 : static_cast<int32_t>(start)},
        .planes = tile.size[kPlane],
        .plane_steps = {forward_.source.plane, forward_.result.plane, problem_.indices.plane},
        .run = end - tile.first[kChannel],
        .columns = {.origins = origins_.empty() ? nullptr : origins_.data()},
        .source = operands.source.from(is_gradient ? tile.first : input).data,
        .from = stride_ == 2 ? simd::From::Pairs : simd::From::Tensor,
        .ahead = ahead_,
        .result = operands.result.from(is_gradient ? input : tile.first).data,
        .indices = operands.indices.from(tile.first).data,
        .index_bytes = size_of(problem_.index_dtype),
    });
  }

  WindowProblem problem_;
  WindowProblem forward_;
  int64_t stride_;  // Source elements for each of a pixel of the result.
  Sizes sizes_;
  Sizes tile_{};
  Shapes shapes_;
  std::vector<int32_t> origins_;
  int64_t ahead_;
  bool sums_in_blocks_ = is_too_long(most_terms(problem_, kDepth, kWidth));
};

/// `run` is the elements of a pixel, and of the axes that were merged into it.
double nanoseconds(const WindowProblem& problem, int64_t run) {
  const Costs& cost = costs();
  const double pixels = real(problem.result_elements()) / real(run);
  const double vectors = pixels * gathered_vectors(run);
  if (reducer_of(problem) == simd::Reducer::Match) return vectors * cost.pixelwise_match_vector;
  const double taps = cost.tap * taps_of(problem, kDepth, kWidth);
  return vectors * tap_factor(problem) * (taps + cost.result_vector) +
         pixels * (taps + cost.pixelwise_window);
}

Estimate estimate(const WindowProblem& given) {
  if (const auto refusal = decline_unless_float_pooling(given)) return *refusal;
  if (given.is_backward() && !windows_tile_input(given)) {
    return Estimate::declined("some inputs have no reader, or several");
  }
  const WindowProblem problem = forward_of(given);
  const bool is_dense = problem.source.inner == 1 && problem.result.inner == 1 &&
                        (!problem.has_indices() || problem.indices.inner == 1);
  const int64_t run = sizes_in_pixels(problem)[kChannel];
  if (run < float_lanes() || !is_dense) {
    return Estimate::declined("a pixel does not fill a vector");
  }
  if (!has_small_tables(problem, first_axis_in_pixel(problem)))
    return Estimate::declined("its tables would be too large");
  if (pools_pairs(problem) && is_too_long(most_terms(given, kDepth, kWidth))) {
    return Estimate::declined(kSumsTooLong);
  }
  // The gradient of an average only stores, which nothing can beat.
  if (given.is_backward() && !given.has_indices()) return Estimate::suited();
  return Estimate::timed(nanoseconds(given, run));
}

}  // namespace

core::Kernel pixelwise_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Pixelwise>>(
      "pixelwise", {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
