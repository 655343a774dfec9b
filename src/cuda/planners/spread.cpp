// Plans kernels/spread.cuh: gradients of pooling whose windows do not overlap.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

/// Whether each pack of so many columns lies within one stride.
bool has_one_reader(const WindowProblem& problem, int columns) {
  const Axis& width = problem.axes[kWidth];
  return width.stride % columns == 0 && width.pad_before % columns == 0;
}

/// Regrouped for the widest stores.
Arrangement arranged(const WindowProblem& problem) {
  const Arrangement joined = Arrangement(problem).with_global_axes_joined();
  const Arrangement one_row = Arrangement(joined).with_planes_as_windows();
  // Columns of one window share their winner, which is worth more than the widest store.
  if (problem.reduction == Reduction::Max && joined.result_row_pack() >= 4) return joined;
  return one_row.result_row_pack() > joined.result_row_pack() ? one_row : joined;
}

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  if (!problem.is_backward() || !is_sliding(problem) || is_dilated(problem) ||
      overlap(problem) > 1) {
    return Estimate::declined("it runs gradients of pooling whose windows do not overlap");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  const Arrangement regrouped = arranged(problem);
  const int pack = problem.inner == 1 ? regrouped.result_row_pack() : regrouped.lanes();
  if (pack == 1) return Estimate::slow("it is slow without packs");
  const bool divides = problem.reduction == Reduction::Average && problem.inner == 1 &&
                       !is_tiled(problem) && !has_one_reader(regrouped, pack);
  return divides ? Estimate::slow("it works out a divisor for each column") : Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  constexpr int kThreads = 256;
  const Arrangement problem = arranged(original);
  const int lanes = problem.lanes();
  const bool flexible = variant == kFlexible;
  const int most_columns = problem.inner > 1 ? 1 : (flexible ? 8 : 16) / size_of(problem.dtype);
  const int columns = std::min(problem.result_row_pack(), most_columns);
  const auto& [depth, height, width] = problem.axes;
  const SpreadArguments arguments{
      problem.shape(),
      problem.items({depth.in, height.in, width.in / columns}, lanes),
      {divisor_by(depth.stride), divisor_by(height.stride), divisor_by(width.stride)}};
  const bool plenty = arguments.items.count >= hardware.multiprocessors * 8192;
  const auto packs = pick_variant(flexible ? 2 : plenty ? 4 : 1, {1, 2, 4}, variant);
  if (!packs) return std::nullopt;

  Stub stub = problem.stub("spread.cuh", "Spread", "SpreadArguments", kThreads);
  stub.resident_blocks(0)
      .constant("kLanes", lanes)
      .constant("kStoreColumns", columns)
      .constant("kPacksPerThread", *packs)
      .flag("kOneReader", !flexible && has_one_reader(problem, columns))
      .flag("kWindowsTile", !flexible && is_tiled(problem));
  return Schedule{
      {Launch(std::move(stub), arguments, ceil_div(arguments.items.count, kThreads * *packs))},
      concat(*packs, " packs per thread")};
}

}  // namespace

constinit const Planner kSpread =
    Planner::for_windows<estimate, plan>("spread", {Reduction::Max, Reduction::Average});

}  // namespace transom::cuda
