// The `windowwise` kernel: global and other wide windows of planar data, where a vector holds
// neighbouring taps. The gradient of such an average is a fill.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/check.hpp"
#include "core/rewrite.hpp"
#include "cpu/box.hpp"
#include "cpu/costs.hpp"
#include "cpu/kernels.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/pool/windows.hpp"
#include "cpu/pool/windowwise_simd.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/runtime/table_bytes.hpp"

namespace transom::cpu {
namespace {

using simd::kBundle;

constexpr int64_t kMostPatches = 8192;

// Elements that a tile reads: enough to dwarf the cost of starting one.
constexpr int64_t kTileCost = 1 << 15;

int64_t patches_in(const WindowProblem& problem) {
  return problem.axes[kDepth].out * problem.axes[kHeight].out * problem.axes[kWidth].out;
}

/// The outermost axis whose taps, with those of the axes inside it, are adjacent in every window.
int outermost_merged_axis(const WindowProblem& problem) {
  int64_t run = 1;
  for (int at = kWidth; at > kDepth; --at) {
    const Axis& axis = problem.axes[at];
    run *= axis.in;
    if (!is_global(axis) || problem.source.axis[at - 1] != run ||
        problem.axes[at - 1].dilation > 1) {
      return at;
    }
  }
  return kDepth;
}

/// The elements under one position of that axis.
int64_t merged_elements(const WindowProblem& problem, int merged) {
  int64_t elements = 1;
  for (int at = merged + 1; at <= kWidth; ++at) elements *= problem.axes[at].in;
  return elements;
}

int64_t terms_per_lane(const WindowProblem& problem) {
  const int merged = outermost_merged_axis(forward_of(problem));
  return most_terms(problem, kDepth, merged - 1) *
         ceil_div(most_terms(problem, merged, kWidth), float_lanes());
}

class Windowwise final : public core::Program {
 public:
  explicit Windowwise(const WindowProblem& problem) : problem_(problem) {
    list_patches(forward_of(problem));
    const int64_t patches = std::ssize(patches_);
    const int64_t most =
        std::clamp<int64_t>(kTileCost / problem.window_taps(), kBundle, simd::kMostPatchResults);
    tile_patches_ = core::even_share(patches, most / kBundle);
    tile_planes_ = most / tile_patches_ / kBundle * kBundle;
  }

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t patches = std::ssize(patches_);
    const int64_t parts = ceil_div(patches, tile_patches_);
    const int64_t groups = ceil_div(problem_.planes, tile_planes_);
    const int64_t cost =
        problem_.batch * problem_.planes * patches * (problem_.window_taps() + 4 * float_lanes());
    advise_huge_pages(problem_, buffers);
    share(context, problem_.batch * groups * parts, cost, [&](int64_t first, int64_t last) {
      for (int64_t at = first; at < last; ++at) {
        const Operands operands = operands_of(problem_, buffers, at / parts / groups);
        const int64_t plane = at / parts % groups * tile_planes_;
        const int64_t patch = at % parts * tile_patches_;
        const Sizes input{plane, 0, 0, 0, 0};
        const Sizes output{plane, 0, 0, patch, 0};
        const bool is_gradient = problem_.is_backward();
        (is_gradient ? simd::fill_patches : simd::pool_patches)({
            .reducer = reducer_of(problem_),
            .in_blocks = sums_in_blocks_,
            .dtype = problem_.dtype,
            .patches = std::span(patches_).subspan(patch, std::min(tile_patches_, patches - patch)),
            .shapes = shapes_.lists(),
            .planes = std::min(tile_planes_, problem_.planes - plane),
            .plane_steps = {problem_.source.plane, problem_.result.plane, problem_.indices.plane},
            .source = operands.source.from(is_gradient ? output : input).data,
            .ahead = ahead_,
            .result = operands.result.from(is_gradient ? input : output).data,
            .indices = operands.indices.from(output).data,
            .index_bytes = size_of(problem_.index_dtype),
        });
      }
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("tiles of ", tile_planes_, " planes by ", tile_patches_, " results");
  }

  [[nodiscard]] std::size_t table_bytes() const override { return heap_bytes(shapes_, patches_); }

 private:
  void list_patches(const WindowProblem& forward) {
    const int merged = outermost_merged_axis(forward);
    const int64_t unit = merged_elements(forward, merged);
    const int64_t row = unit * forward.axes[merged].in;
    const int64_t lanes = float_lanes();
    const std::array axes{AxisTable(forward, 0), AxisTable(forward, 1), AxisTable(forward, 2)};
    // The shapes list only the taps that start a run.
    std::array starts = axes;
    for (int axis = merged; axis <= kWidth; ++axis) {
      for (AxisWindow& window : starts[axis].windows) window.count = 1;
    }
    shapes_ = Shapes(starts, forward.source.axis);

    const Sizes sizes = result_sizes(forward);
    for (int64_t at = 0; at < patches_in(forward); ++at) {
      const std::array place{at / sizes[kX] / sizes[kY], at / sizes[kX] % sizes[kY],
                             at % sizes[kX]};
      simd::Reach reach;
      for (int axis = 0; axis < 3; ++axis) reach = reach.plus(shapes_.reaches(axis)[place[axis]]);
      simd::Patch& patch = patches_.emplace_back(simd::Patch{reach});
      const AxisWindow& run = axes[merged].windows[place[merged]];
      patch.rest = static_cast<int32_t>(run.count * unit % lanes);
      patch.whole = static_cast<int32_t>(run.count * unit - patch.rest);
      patch.rest_lane =
          static_cast<int32_t>(std::max<int64_t>(run.start * unit + patch.whole + lanes - row, 0));
    }
  }

  WindowProblem problem_;
  Shapes shapes_;
  std::vector<simd::Patch> patches_;
  int64_t tile_planes_;
  int64_t tile_patches_;
  int64_t ahead_ = bundle_ahead(problem_);
  bool sums_in_blocks_ = is_too_long(terms_per_lane(problem_));
};

bool has_dense_planes(const WindowProblem& problem, const core::Strides& strides) {
  const int64_t row = problem.axes[kWidth].out;
  return strides.axis == std::array<int64_t, 3>{row * problem.axes[kHeight].out, row, 1};
}

/// `run` is the adjacent taps of a window.
double nanoseconds(const WindowProblem& problem, int64_t run) {
  const Costs& cost = costs();
  const double bundled = real(round_up(problem.planes, kBundle)) / real(problem.planes);
  const double windows = real(problem.result_elements()) * bundled;
  const double runs = windows * std::max(taps_of(problem, kDepth, kWidth) / real(run), 1.0);
  return runs * cost.tap_address + tap_factor(problem) * (runs * vectors_in(run) * cost.tap +
                                                          windows * cost.windowwise_window);
}

Estimate estimate(const WindowProblem& given) {
  if (const auto refusal = decline_unless_float_pooling(given)) return *refusal;
  const WindowProblem problem = forward_of(given);
  if (problem.inner > 1 || problem.source.axis[kWidth] != 1 || problem.axes[kWidth].dilation > 1) {
    return Estimate::declined("the taps of a row are not adjacent");
  }
  if (!has_dense_planes(problem, problem.result) ||
      (problem.has_indices() && !has_dense_planes(problem, problem.indices))) {
    return Estimate::declined("the results of a plane are not adjacent");
  }
  const int merged = outermost_merged_axis(problem);
  const int64_t unit = merged_elements(problem, merged);
  const Axis& axis = problem.axes[merged];
  if (unit * axis.in < float_lanes()) return Estimate::declined("a row does not fill a vector");
  if (patches_in(problem) > kMostPatches || !has_small_tables(problem, merged)) {
    return Estimate::declined("its tables would be too large");
  }
  if (given.is_backward()) {
    const bool spreads = problem.reduction == Reduction::Average &&
                         unit * axis.taps >= float_lanes() && windows_tile_input(problem);
    return spreads ? Estimate::suited()
                   : Estimate::declined("its gradient is not one value for each wide window");
  }
  return Estimate::timed(nanoseconds(problem, unit * std::min(axis.taps, axis.in)));
}

}  // namespace

core::Kernel windowwise_kernel() {
  return core::Kernel::for_windows<estimate, build_one_variant<Windowwise>>(
      "windowwise", {Reduction::Max, Reduction::Average});
}

}  // namespace transom::cpu
