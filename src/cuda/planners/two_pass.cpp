// Plans kernels/axis_pass.cuh: pools across into the workspace, and then down from it. That moves
// twice the bytes of one pass, but loads no rim around a tile, which for a large window on wide
// pixels would be most of the tile.
#include "cuda/planners/runs.hpp"
#include "cuda/planners/sweep.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 256;
constexpr Size kLeastPixelBytes = 16;

bool has_wide_pixels(const WindowProblem& problem) {
  return problem.inner * size_of(problem.dtype) >= kLeastPixelBytes;
}

/// Sums keep their precision between the passes.
DType kept_dtype(const WindowProblem& problem) {
  return problem.reduction == Reduction::Average && size_of(problem.dtype) == 2 ? DType::Float32
                                                                                : problem.dtype;
}

bool is_paired(const WindowProblem& problem, int pack, const Hardware& hardware) {
  return problem.reduction == Reduction::Max && is_floating(problem.dtype) &&
         size_of(problem.dtype) == 2 && pack > 1 && hardware.architecture >= 90;
}

Size longest_run(const WindowProblem& problem) { return sum_bytes(problem.dtype) == 4 ? 32 : 16; }

WindowProblem pass_across(WindowProblem problem) {
  const Size rows = problem.axes[kHeight].in;
  const Size row = core::saturating_product(problem.axes[kWidth].out, problem.inner);
  const Size plane = core::saturating_product(rows, row);
  problem.axes[kHeight] = {.in = rows, .out = rows};
  problem.result = {problem.batch > 1 ? core::saturating_product(problem.planes, plane) : 0,
                    plane,
                    {plane, row, problem.inner},
                    1};
  if (problem.divisor_override != 0) problem.divisor_override = 1;
  return problem;
}

WindowProblem pass_down(WindowProblem problem) {
  const Size columns = problem.axes[kWidth].out;
  problem.source = pass_across(problem).result;
  problem.axes[kWidth] = {.in = columns, .out = columns};
  return problem;
}

/// How the threads of a pass along axis `a` divide its work.
struct Division {
  Division(int a, const Arrangement& problem, Size longest, const Hardware& hardware)
      : paired(is_paired(problem,
                         a == kWidth
                             ? problem.lanes()
                             : std::min(problem.source_row_pack(), problem.result_row_pack()),
                         hardware)),
        elements(problem.inner * (a == kWidth ? 1 : problem.axes[kWidth].out)),
        abreast(std::min<Size>(packs(), 32)),
        groups(ceil_div(packs(), abreast)),
        run(run_along(problem.axes[a], longest)),
        runs(ceil_div(problem.axes[a].out, run)),
        lines(a == kWidth ? problem.axes[kHeight].out : 1),
        threads(problem.all_planes() * lines * groups * runs * abreast) {}

  [[nodiscard]] Size packs() const { return elements / (paired ? 2 : 1); }

  bool paired;
  Size elements;
  Size abreast;
  Size groups;
  Size run;
  Size runs;
  Size lines;
  Size threads;
};

Launch launch_along(int a, const WindowProblem& pass, DType source, DType result, Size longest,
                    const Hardware& hardware) {
  const Arrangement problem(pass);
  const Axis& axis = problem.axes[a];
  const auto [paired, elements, abreast, groups, run, runs, lines, threads] =
      Division(a, problem, longest, hardware);
  const auto view = [&](const core::Strides& strides, DType dtype) {
    return AxisView{strides.batch, strides.plane, static_cast<int>(strides.axis[kHeight]),
                    static_cast<int>(strides.axis[a] * size_of(dtype))};
  };
  const AxisPassArguments arguments{converted<int>(axis),
                                    view(problem.source, source),
                                    view(problem.result, result),
                                    static_cast<int>(threads),
                                    static_cast<int>(elements),
                                    divisor_by(abreast),
                                    divisor_by(runs),
                                    divisor_by(groups),
                                    divisor_by(lines),
                                    divisor_by(problem.planes),
                                    static_cast<double>(problem.divisor_override)};
  Stub stub("axis_pass.cuh", "AxisPass", "AxisPassArguments", kThreads);
  stub.resident_blocks(2)
      .alias("Source", source)
      .alias("Result", result)
      .flag("kMax", problem.reduction == Reduction::Max)
      .flag("kPaired", paired)
      .flag("kOneDivisor", problem.divisor_override != 0);
  add_run(stub, "Windows", problem, a, run);
  return {stub, arguments, ceil_div<Size>(threads, kThreads)};
}

/// Threads abreast cannot read narrow pixels well, so sweep.cuh turns those rows in shared memory.
bool sweeps_across(const WindowProblem& problem) {
  return !has_wide_pixels(problem) && kept_dtype(problem) == problem.dtype &&
         !why_not_sweep(pass_across(problem));
}

/// Whether the windows are large enough to repay the trip through the workspace, on an H200.
bool repays_second_pass(const WindowProblem& problem, const Hardware& hardware) {
  const Axis& width = problem.axes[kWidth];
  const Size taps = std::min(problem.axes[kHeight].taps, width.taps);
  if (!has_wide_pixels(problem)) {
    return taps * problem.inner >= 180 && (problem.inner > 1 || sweeps_across(problem));
  }
  const bool pairs = is_paired(problem, Arrangement(problem).lanes(), hardware);
  return taps >= (pairs ? 10 : width.stride > 1 ? 16 : 32);
}

/// Whether offsets, steps and the threads of a slice of the batch all fit in 32 bits.
bool fits(const WindowProblem& problem, const Hardware& hardware) {
  const WindowProblem across = pass_across(problem);
  if (!fits_32_bits(problem) || !fits_32_bits(across)) return false;
  const Size step = std::max(std::abs(problem.result.axis[kHeight]), across.result.axis[kHeight]);
  const Size shortest = longest_run(problem) / 2;
  const Size threads =
      std::max(Division(kWidth, Arrangement(across), shortest, hardware).threads,
               Division(kHeight, Arrangement(pass_down(problem)), shortest, hardware).threads);
  const double slice = std::min(real(kMostResults) / real(problem.result_elements()), 1.0);
  return fits_in_bytes(step, kept_dtype(problem)) && real(threads) * slice <= real(kMostResults);
}

Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  if (problem.pass != Pass::Forward || !is_sliding(problem) || is_dilated(problem) ||
      has_depth(problem) || problem.has_indices() || problem.resizes != 0) {
    return Estimate::declined("it runs forward 2d pooling without dilation or indices");
  }
  const auto shares_taps = [&](const Axis& axis) {
    return overlap(axis) >= 2 && run_along(axis, longest_run(problem) / 2) > 1;
  };
  if (!shares_taps(problem.axes[kHeight]) || !shares_taps(problem.axes[kWidth])) {
    return Estimate::declined("the windows overlap too little");
  }
  if (!problem.has_dense_rows()) return Estimate::declined("it needs dense rows");
  if (!fits(problem, hardware)) return Estimate::declined(kTooLarge);
  return repays_second_pass(problem, hardware)
             ? Estimate::suited()
             : Estimate::slow("the windows are too small to repay a second pass");
}

std::optional<Schedule> plan(const WindowProblem& problem, const Hardware& hardware, int variant) {
  // The run decides the order of a sum.
  if (variant > (problem.reduction == Reduction::Max ? 1 : 0)) return std::nullopt;
  const Size longest = longest_run(problem) / (variant == 1 ? 2 : 1);
  const WindowProblem across = pass_across(problem);
  const DType kept = kept_dtype(problem);
  Launch first = sweeps_across(problem)
                     ? plan_sweep(across, hardware, std::min(variant, 0)).value().launches.front()
                     : launch_along(kWidth, across, problem.dtype, kept, longest, hardware);
  Launch second = launch_along(kHeight, pass_down(problem), kept, problem.dtype, longest, hardware);
  first.result_in_workspace = second.source_in_workspace = 0;
  return Schedule{{first, second},
                  concat("runs of up to ", longest, " inputs"),
                  static_cast<std::size_t>(across.result_elements() * size_of(kept))};
}

}  // namespace

constinit const Planner kTwoPass =
    Planner::for_windows<estimate, plan>("two_pass", {Reduction::Max, Reduction::Average});

}  // namespace transom::cuda
