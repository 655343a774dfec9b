// Plans kernels/strip.cuh and kernels/strip_gradient.cuh: pooling with small windows.
#include "cuda/planners/strip_tile.hpp"
#include "cuda/planners/sums.hpp"

namespace transom::cuda {
namespace {

constexpr Size kMostTapsPerAxis = 32;
constexpr int kMostVariants = 12;

/// Whether the window, and so the kernel, changes with the size of the input.
bool is_large_and_global(const WindowProblem& problem) {
  return problem.window_taps() >= 32 && std::ranges::all_of(problem.axes, core::is_global);
}

Estimate forward_preference(const WindowProblem& problem, const Hardware& hardware) {
  const Arrangement arranged(problem);
  const Size taps = problem.window_taps();
  const Size adjacent_taps = Arrangement(arranged).with_global_axes_joined().axes[kWidth].taps;
  const bool long_rows = problem.inner == 1 && adjacent_taps > 12 && overlap(problem) <= 4;
  const bool few = has_few_outputs(problem, hardware) && overlap(problem) <= 64 &&
                   !((is_dilated(problem) || has_depth(problem)) && taps <= 125);
  if (taps >= 32 && (long_rows || (few && (problem.inner == 1 || taps > 320)))) {
    return Estimate::slow("one thread reads such a large window too slowly");
  }
  if (problem.reduction == Reduction::Average && is_large_and_global(problem)) {
    return Estimate::slow("each size of the input would compile a kernel");
  }
  // Maxima share work between windows and sums do not, so sums give way earlier. Pairs of channels
  // halve the work again, and a volume's tiles share work along the depth too.
  const bool maximum = problem.reduction == Reduction::Max;
  const bool pairs = maximum && size_of(problem.dtype) == 2 && problem.inner > 1 &&
                     problem.axes[kWidth].stride > 1;
  // Indices double the registers that a tile of floats needs.
  const bool is_heavy = problem.has_indices() && size_of(problem.dtype) > 2;
  const Size most_taps = has_depth(problem)           ? (is_heavy ? 124 : 216)
                         : pairs && problem.inner > 4 ? 361
                         : maximum && !is_heavy       ? 81
                                                      : 63;
  // Sums that load whole packs hold out a little longer.
  const bool sums_packs =
      !maximum && (problem.inner > 1 ? arranged.lanes() : arranged.source_row_pack()) >= 4;
  const bool large = taps > most_taps || (!sums_packs && problem.axes[kWidth].taps >= 24);
  if (large && overlap(problem) > (sums_packs ? 6 : 4) && !is_dilated(problem)) {
    return Estimate::slow("its cost grows with large windows that overlap");
  }
  return Estimate::suited();
}

/// A thread of the gradient owns whole strides, so its neighbour's stores lie at least one away.
bool stores_well(const Arrangement& problem) {
  const Axis& width = problem.axes[kWidth];
  if (problem.lanes() > 1) return problem.window_taps() <= 16;
  if (width.stride <= 2) return true;
  const Size pack = problem.result_row_pack();
  const bool short_triples = width.stride == 3 && pack >= 4 && size_of(problem.dtype) == 2;
  return problem.inner == 1 && width.out > 1 && (pack % width.stride == 0 || short_triples);
}

Estimate backward_preference(const WindowProblem& problem) {
  if (overlap(problem) > (problem.reduction == Reduction::Max ? 50 : 100)) {
    return Estimate::slow("its cost grows with windows that overlap this much");
  }
  // Where windows overlap, the work that a tile shares outweighs its stores, but for planar
  // averages. Dilated windows have no kernel that stores long pixels or signals better.
  const bool is_signal = is_unit(problem.axes[kDepth]) && is_unit(problem.axes[kHeight]);
  const bool stores_matter =
      is_dilated(problem) ? overlap(problem) == 1 && problem.inner < 8 && !is_signal
                          : overlap(problem) == 1 ||
                                (problem.reduction == Reduction::Average && problem.inner == 1);
  if (stores_matter && !stores_well(Arrangement(problem))) {
    return Estimate::slow("its stores would be scattered at this stride");
  }
  return Estimate::suited();
}

/// A gradient's thread adds an input's readers one by one, or for an average row by row.
bool has_long_sums(const WindowProblem& problem) {
  const std::array<Size, 3> readers = most_readers(problem);
  return problem.reduction == Reduction::Max
             ? readers[kDepth] * readers[kHeight] * readers[kWidth] > kMostAdditions
             : is_long_down_and_across(readers);
}

/// Where the last tile along an axis starts, and how far it then reaches past the source's end.
std::pair<Size, Size> last_tile(const WindowProblem& problem, const StripTile& tile, int a) {
  const Axis& axis = problem.axes[a];
  const Size start = problem.result_size(a) - tile.side(a) * tile.pitch(a);
  const Size source = problem.is_backward() ? start / axis.stride : start * axis.stride;
  if (start < 0 || (problem.is_backward() && start % axis.stride != 0) ||
      (a == kWidth && source % tile.load_columns() != 0)) {
    return {0, kRaggedEnd};
  }
  const Size reach = problem.is_backward()
                         ? (axis.in - 1 + axis.pad_before) / axis.stride + 1
                         : (axis.out - 1) * axis.stride - axis.pad_before + axis.span();
  return {start, std::max<Size>(reach - problem.source_size(a), 0)};
}

/// The same window and channels at a usual size, with rows that hold no whole packs. A tile that
/// suits it is right for every size, and good for most.
Arrangement at_usual_size(Arrangement problem) {
  constexpr Size kUsualOutputs = Size{1} << 22;
  Size outputs = problem.inner;
  for (Axis& axis : problem.axes) {
    if (is_unit(axis)) continue;
    axis.out = axis.out < 8 ? 2 : 24;
    axis.in = std::max(axis.out * axis.stride, axis.span());
    outputs *= axis.out;
  }
  problem.batch = 1;
  problem.planes = ceil_div(kUsualOutputs, outputs);
  const Size lanes = problem.lanes();
  for (core::Strides* strides : problem.operands()) *strides = {0, 0, {0, lanes, problem.inner}, 1};
  return problem;
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  const bool flexible = variant == kFlexible;
  if (flexible && original.pass == Pass::Forward && original.reduction == Reduction::Max &&
      is_large_and_global(original)) {
    return kTeam.build(original, hardware, kFlexible);  // Maxima are exact in any order.
  }
  Arrangement problem(original);
  problem.with_planes_as_rows();
  const Arrangement ranked = flexible ? at_usual_size(problem) : problem;
  const std::vector<StripTile> tiles = flexible
                                           ? std::vector{StripTile::remembered(ranked)}
                                           : StripTile::cheapest(ranked, hardware, variant + 1);
  if (variant >= std::min<Size>(std::ssize(tiles), kMostVariants)) return std::nullopt;
  const StripTile& tile = tiles.back();
  const int threads = tile.block_threads(hardware);

  Stub stub = problem.is_backward()
                  ? problem.stub("strip_gradient.cuh", "StripGradient", "StripArguments", threads)
                  : problem.stub("strip.cuh", "Strip", "StripArguments", threads);
  stub.constant("kLanes", tile.lanes())
      .constant("kTurns", tile.turns())
      .constant("kLoadColumns", tile.load_columns())
      .constant("kStoreColumns", tile.store_columns())
      .flag("kOverlaps", overlap(problem) > 1);
  StripArguments arguments{problem.shape(), {}, {}};
  std::array<Size, 3> along{};
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    const auto [start, overhang] = flexible && !is_unit(axis) ? std::pair<Size, Size>{0, kRaggedEnd}
                                                              : last_tile(problem, tile, a);
    stub.alias(std::array{"Depth", "Height", "Width"}[a], "Slide",
               {axis.taps, axis.stride, axis.dilation, axis.pad_before, tile.side(a), tile.pitch(a),
                overhang});
    arguments.last_start[a] = static_cast<int>(start);
    along[a] = tile.tiles_along(a, problem.result_size(a));
  }
  arguments.items = problem.items(along, tile.lanes());
  return Schedule{
      {Launch(std::move(stub), arguments, ceil_div(arguments.items.count, threads * tile.turns()))},
      concat(tile.side(kDepth), "x", tile.side(kHeight), "x", tile.side(kWidth), "x", tile.lanes(),
             tile.turns() > 1 ? " twice" : "", " per thread, ", threads, " threads")};
}

template <Pass kPass>
Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  if (problem.pass != kPass || !is_sliding(problem)) {
    return Estimate::declined(kPass == Pass::Forward
                                  ? "it runs forward pooling with equal windows"
                                  : "it runs gradients of pooling with equal windows");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  const bool long_axis = std::ranges::any_of(problem.axes, [](const Axis& axis) {
    return axis.taps > kMostTapsPerAxis || axis.span() > 1024 || axis.stride > 1024;
  });
  if (long_axis || !StripTile::smallest(Arrangement(problem)).fits()) {
    return Estimate::declined("the window or its stride does not fit in registers");
  }
  if (std::ranges::any_of(problem.axes, &Axis::may_have_empty_window)) {
    return Estimate::declined("a window could step over the whole input");
  }
  if (kPass == Pass::Backward && has_long_sums(problem)) {
    return Estimate::declined("its sum over this many readers would drift");
  }
  return kPass == Pass::Forward ? forward_preference(problem, hardware)
                                : backward_preference(problem);
}

}  // namespace

constinit const Planner kStrip = Planner::for_windows<estimate<Pass::Forward>, plan>(
    "strip", {Reduction::Max, Reduction::Average});
constinit const Planner kStripGradient = Planner::for_windows<estimate<Pass::Backward>, plan>(
    "strip_gradient", {Reduction::Max, Reduction::Average});

}  // namespace transom::cuda
