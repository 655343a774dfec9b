// Plans kernels/nearest.cuh: resizing that copies one input to each output.

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 256;
/// Up to here, float coordinates are whole numbers.
constexpr Size kLongestCopiedAxis = Size{1} << 23;

bool copies_or_repeats(const Axis& axis) { return axis.in == 1 || axis.copies(); }

/// The same problem with every axis picked by its scale alone.
Arrangement as_picks(WindowProblem problem) {
  const Sampling sampling = problem.axes[kWidth].picks() ? problem.sampling() : Sampling::Nearest;
  problem.reduction = Reduction::Resize;
  for (Axis& axis : problem.axes) {
    if (copies_or_repeats(axis)) axis.scale = axis.copies() ? 1 : 0;
    axis.sampling = sampling;
    axis.precise = 0;
  }
  return Arrangement(problem);
}

/// Channels load as a pack if that is at least 8 bytes.
int lanes_of(const Arrangement& problem) {
  return problem.lanes() * size_of(problem.dtype) >= 8 ? problem.lanes() : 1;
}

bool is_small(const WindowProblem& problem, const Hardware& hardware) {
  return problem.result_elements() < Size{hardware.multiprocessors} * 8192;
}

Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  const bool copies =
      problem.axes[kWidth].picks() ||
      (problem.resizes != 0 && std::ranges::all_of(problem.axes, copies_or_repeats));
  if (problem.pass != Pass::Forward || !copies) {
    return Estimate::declined("it runs resizing that copies one input to each output");
  }
  const bool copies_long_axis = std::ranges::any_of(
      problem.axes, [](const Axis& axis) { return axis.copies() && axis.in > kLongestCopiedAxis; });
  if (!fits_32_bits(problem) || copies_long_axis) return Estimate::declined(kTooLarge);
  const Arrangement arranged(problem);
  const Axis& height = problem.axes[kHeight];
  if (size_of(problem.dtype) == 1 && 2 * height.out >= 3 * height.in &&
      !is_small(problem, hardware) && lanes_of(arranged) == 1 &&
      (problem.inner > 1 || problem.axes[kWidth].out % 4 == 0)) {
    return Estimate::slow("it would gather a row of bytes again for each of its copies");
  }
  return Estimate::suited();
}

struct Share {
  Size pack;
  int turns;

  bool operator==(const Share&) const = default;
};

/// The default comes first.
std::vector<Share> shares_for(const Arrangement& problem, const Hardware& hardware, bool flexible) {
  if (const int lanes = lanes_of(problem); lanes > 1) return {{lanes, 2}, {lanes, 1}, {lanes, 4}};
  const Axis& width = problem.axes[kWidth];
  Size widest = has_flat_result(problem) ? 16 / size_of(problem.dtype) : problem.result_row_pack();
  while (widest > width.out * problem.inner) widest /= 2;
  const Size narrow = std::min<Size>(widest, 4);
  const bool bytes = size_of(problem.dtype) == 1;
  if (flexible) return {{narrow, bytes ? 1 : 2}};
  // Wide packs spread the loads of a shrinking warp over too many cache lines.
  const bool small = is_small(problem, hardware);
  const Size pack = small || width.in > width.out ? narrow : widest;
  const int turns = small || pack > 4 || (bytes && pack == 4) ? 1 : pack == 4 ? 2 : 4;
  return {{pack, turns}, {widest, 1}, {widest, 2}, {narrow, 1}, {narrow, 2}, {narrow, 4}};
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  const Arrangement problem = as_picks(original);
  const bool flexible = variant == kFlexible;
  const std::vector<Share> shares = shares_for(problem, hardware, flexible);
  const auto share = pick_variant(shares.front(), shares, variant);
  if (!share) return std::nullopt;
  const auto [pack, turns] = *share;
  const Size row = problem.axes[kWidth].out * problem.inner;
  const Size results = problem.result_elements();

  const NearestArguments arguments{problem.shape(),
                                   static_cast<int>(results),
                                   static_cast<int>(ceil_div(results, pack)),
                                   static_cast<int>(results / row),
                                   divisor_by(problem.inner),
                                   divisor_by(row),
                                   divisor_by(problem.axes[kHeight].out),
                                   divisor_by(problem.axes[kDepth].out)};
  Stub stub = problem.stub("nearest.cuh", "Nearest", "NearestArguments", kThreads);
  stub.constant("kPack", pack)
      .constant("kLanes", lanes_of(problem))
      .constant("kTurns", turns)
      .flag("kFlat", has_flat_result(problem))
      .flag("kWraps",
            flexible ? has_flat_result(problem) && lanes_of(problem) == 1 : row % pack != 0);
  return Schedule{
      {Launch(std::move(stub), arguments, ceil_div<Size>(arguments.packs, kThreads * turns))},
      concat(turns, " packs of ", pack, " per thread")};
}

}  // namespace

constinit const Planner kNearest =
    Planner::for_windows<estimate, plan>("nearest", {Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda
