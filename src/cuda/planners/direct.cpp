// Plans kernels/direct.cuh: resizing, averages and their gradients, of up to 8 taps.
#include "cuda/planners/march.hpp"

namespace transom::cuda {
namespace {

constexpr int kMostVariants = 24;

using Taps = std::array<Size, 3>;

/// The taps to compile for: few distinct values, so that new sizes rarely compile anything.
/// Taps to spare change no bit.
Taps compiled_taps(const WindowProblem& problem, Taps taps) {
  const Axis& width = problem.axes[kWidth];
  const Size both = std::max(taps[kHeight], taps[kWidth]);
  for (int a = has_depth(problem) ? kDepth : kHeight; a < 3; ++a) {
    if (a == kHeight && problem.axes[a].copies() && problem.batch * problem.planes == 1) continue;
    if (problem.resizes == 0 || a == kDepth) {
      taps[a] = taps[a] == 1 && (a == kDepth || is_sliding(problem)) ? 1 : round_up(taps[a], 2);
    } else if (problem.is_backward() || width.smooths() || width.pools()) {
      taps[a] = round_up(std::max<Size>(both, width.smooths() ? 4 : 2), 2);
    } else {
      taps[a] = width.picks() ? 1 : 2 * width.radius();
    }
  }
  return taps;
}

Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  if (problem.is_fixed_point() && has_depth(problem)) {
    return Estimate::declined("uint8 volumes must be rounded along the depth last");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  const Taps taps = most_taps(problem);
  if (std::ranges::max(taps) > 8 || (has_depth(problem) && taps[0] * taps[1] * taps[2] > 64)) {
    return Estimate::declined("the weights do not fit in registers");
  }
  const bool area = problem.reduction == Reduction::Average && problem.resizes != 0;
  // The tensor cores' weights take long to set up, so a lone image stays here.
  const bool shrinks_images = problem.is_fixed_point() && problem.axes[kWidth].smooths() &&
                              source_step(problem, kWidth) * source_step(problem, kHeight) > 3 &&
                              problem.inner <= core::kMaxImageChannels &&
                              hardware.architecture >= 75 &&
                              problem.source_elements() > Size{hardware.multiprocessors} << 16;
  if (shrinks_images || (area && std::ranges::max(taps) > 4) ||
      (problem.reduction == Reduction::Average && taps[kHeight] > 4) ||
      (problem.reduction == Reduction::Resize && problem.is_backward() && taps[kDepth] > 2)) {
    return Estimate::slow("it loads too many taps for each result");
  }
  return Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  if (variant >= kMostVariants) return std::nullopt;
  Arrangement problem(original);
  problem.with_planes_as_rows();
  const bool flexible = variant == kFlexible;
  const Taps taps = compiled_taps(problem, flexible ? most_taps(problem) : exact_taps(problem));
  const std::vector<March> marches = flexible ? std::vector{flexible_march(problem, taps, hardware)}
                                              : best_marches(problem, taps, hardware, variant + 1);
  if (variant >= std::ssize(marches)) return std::nullopt;
  const March& march = marches.back();
  const auto& [gait, rows, abreast, tile] = march;
  const DirectArguments arguments{problem.shape(),
                                  tiling_of(problem, tile),
                                  divisor_by(march.runs_per_row()),
                                  divisor_by(tile.rows / rows),
                                  static_cast<int>(rows),
                                  static_cast<int>(abreast),
                                  gait.prefetches ? 1 : 0};
  Stub stub = problem.stub("direct.cuh", "Direct", "DirectArguments", kMarchThreads);
  stub.constant("kSliceTaps", taps[kDepth])
      .constant("kRowTaps", taps[kHeight])
      .constant("kColumnTaps", taps[kWidth])
      .constant("kRun", gait.run)
      .constant("kLanes", gait.lanes)
      .constant("kAtOnce", gait.at_once)
      // Integers have no infinities, so their taps of zero weight do no harm.
      .flag("kLoadsAllTaps", problem.is_fixed_point() && problem.axes[kWidth].in >= taps[kWidth])
      .flag("kSpaced", gait.spaced)
      .flag("kSharesLines", gait.shares_lines);
  return Schedule{{Launch(std::move(stub), arguments, block_count(problem, tile),
                          stencil_bytes(problem, taps, tile))},
                  concat(rows, "x", gait.run, gait.spaced ? " spaced" : "", " per thread, ",
                         gait.at_once, gait.shares_lines ? " lines" : " rows", " at once, ",
                         tile.label(), " in ", march.turns(), " turns")};
}

}  // namespace

constinit const Planner kDirect =
    Planner::for_windows<estimate, plan>("direct", {Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda
