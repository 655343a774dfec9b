// Plans kernels/logit_*.cuh, which fuse a resize with a loss or an argmax.
#include <climits>
#include <utility>

#include "core/cells.hpp"
#include "cuda/planners/transpose.hpp"

namespace transom::cuda {
namespace {

using core::ResizedLogits;
using Cells = core::Cells<Size>;
using Task = ResizedLogits::Task;

constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpColumns;

/// How the outputs are cut into warps. It decides the order of sums, so no variant changes it.
struct Cut {
  explicit Cut(const ResizedLogits& problem)
      : row_cells(Cells(problem.axes[kHeight]).count()),
        strips(ceil_div<Size>(problem.axes[kWidth].out, kWarpColumns)) {
    const Cells height(problem.axes[kHeight]);
    Size longest = 1;
    for (Size cell = 0, top = 0; cell < row_cells; ++cell) {
      const Size bottom = height.first_output(cell + 1);
      longest = std::max(longest, bottom - std::exchange(top, bottom));
    }
    // Even counts keep the number of kernels small.
    rows = longest == 1 ? 1 : round_up(even_share(longest, 8), 2);
    pieces = ceil_div(longest, rows);
    bands = core::saturating_product(problem.batch * problem.axes[kDepth].out, row_cells * pieces);
    warps = core::saturating_product(bands, strips);
  }

  Size row_cells;
  Size strips;
  Size rows = 0;
  Size pieces = 0;
  Size bands = 0;
  Size warps = 0;
};

/// The classes that a thread of the gradient's second launch takes.
Size group_of(const ResizedLogits& problem) {
  return std::min<Size>(power_of_two_above(problem.classes), 8);
}

Size groups_in_all(const ResizedLogits& problem) {
  return problem.logit_count() / problem.classes * ceil_div(problem.classes, group_of(problem));
}

BasicView<Long> view_of(const core::Strides& strides) {
  const auto [z, y, x] = strides.axis;
  return {strides.batch, strides.plane, {z, y, x}, 0};
}

/// Of a dense, planar tensor.
core::Strides dense_strides(Size planes, Size depth, Size height, Size width) {
  return {planes * depth * height * width, depth * height * width, {height * width, width, 1}};
}

/// What remains to do once the logits have been resized along the depth.
ResizedLogits with_depth_done(ResizedLogits problem) {
  auto& [depth, height, width] = problem.axes;
  depth = {.sampling = Sampling::Nearest, .in = depth.out, .out = depth.out};
  problem.dtype = problem.real_dtype();
  problem.logits = dense_strides(problem.classes, depth.in, height.in, width.in);
  return problem;
}

LogitArguments arguments_of(const ResizedLogits& problem, const Cut& cut) {
  const auto& [depth, height, width] = problem.axes;
  const Cells columns(width);
  const Size group = group_of(problem);
  const auto flag = [](bool value) { return value ? 1 : 0; };
  return {
      .axes = {converted<int>(depth), converted<int>(height), converted<int>(width)},
      .logits = view_of(problem.logits),
      .gradient = view_of(problem.gradient),
      .labels = view_of(problem.labels),
      .losses = view_of(problem.losses),
      .dense = view_of(dense_strides(1, depth.out, height.out, width.out)),
      .pixels = problem.pixels(),
      .ignore_index = problem.ignore_index,
      .kept = 1 - problem.label_smoothing,
      .spread = problem.label_smoothing / real(problem.classes),
      .classes = static_cast<int>(problem.classes),
      .has_weight = problem.has_weight,
      .keeps_statistics = problem.keeps_statistics,
      .is_per_pixel = flag(problem.reduction == LossReduction::None),
      .is_mean = flag(problem.reduction == LossReduction::Mean),
      .warps = static_cast<int>(cut.warps),
      .strips = divisor_by(cut.strips),
      .pieces = divisor_by(cut.pieces),
      .row_cells = divisor_by(cut.row_cells),
      .slices = divisor_by(depth.out),
      .slots_per_line = static_cast<int>(columns.count() + cut.strips * columns.taps()),
      .padded_classes = static_cast<int>(round_up(problem.classes, group)),
      .groups_in_all = static_cast<int>(groups_in_all(problem)),
      .groups = divisor_by(ceil_div(problem.classes, group)),
      .inputs = {divisor_by(depth.in), divisor_by(height.in), divisor_by(width.in)},
      .slice_logits = view_of(with_depth_done(problem).logits),
      .slice_pixels = static_cast<int>(problem.batch * depth.out * height.in * width.in),
  };
}

Stub stub_of(const ResizedLogits& problem, const Cut& cut, const char* file, const char* kernel) {
  constexpr std::array kSamplings{"kDepthSampling", "kHeightSampling", "kWidthSampling"};
  constexpr std::array kTaps{"kDepthTaps", "kHeightTaps", "kWidthTaps"};
  Stub stub(file, kernel, "LogitArguments", kThreads);
  for (int axis = 0; axis < 3; ++axis) {
    stub.constant(kSamplings[axis], "Sampling", static_cast<int>(problem.axes[axis].sampling))
        .constant(kTaps[axis], Cells(problem.axes[axis]).taps());
  }
  return stub.alias("Element", problem.dtype)
      .constant("kRows", cut.rows)
      .flag("kPrecise", std::ranges::any_of(problem.axes, &Axis::precise));
}

/// The launch that goes through the classes of every output.
Launch pass_over_logits(const ResizedLogits& problem, const Cut& cut, int loads) {
  constexpr std::array kFiles{"logit_column.cuh", "logit_loss.cuh", "logit_gradient.cuh"};
  constexpr std::array kKernels{"LogitArgmax", "LogitLoss", "LogitPartials"};
  const auto task = static_cast<std::size_t>(problem.task);
  int taps = 1;
  for (const Axis& axis : problem.axes) taps *= Cells(axis).taps();
  const Size bytes = size_of(problem.real_dtype());
  // A weight for each tap and a cell for each column, and a square of lines with an odd pitch.
  const Size shared =
      problem.task == Task::Gradient
          ? kWarpColumns * (round_up(Cells(problem.axes[kWidth]).taps() * bytes + 4, 16) +
                            (kWarpColumns + 1) * bytes)
          : 0;
  Stub stub = stub_of(problem, cut, kFiles[task], kKernels[task]);
  stub.alias("Label", problem.label_dtype)
      .flag("kSmooths", problem.label_smoothing > 0)
      .constant("kClassesAbreast", std::clamp(loads / taps, 1, 8))
      .constant("kSharedBytesPerWarp", shared)
      .resident_blocks(bytes == 8                                ? 1
                       : taps > 4 || problem.label_smoothing > 0 ? 2
                                                                 : 4);
  return {std::move(stub), arguments_of(problem, cut), ceil_div<Size>(cut.warps, kWarps),
          kWarps * shared};
}

Launch total_of_losses(const ResizedLogits& problem, const Cut& cut) {
  constexpr int kAdders = 512;
  Stub stub("logit_loss.cuh", "LossTotal", "LogitArguments", kAdders);
  stub.alias("Element", problem.real_dtype());
  return {std::move(stub), arguments_of(problem, cut), 1,
          Size{kAdders / kWarpColumns} * 2 * Size{sizeof(double)}};
}

Launch sum_of_partials(const ResizedLogits& problem, const Cut& cut) {
  Stub stub = stub_of(problem, cut, "logit_gradient.cuh", "LogitGradient");
  stub.constant("kGroup", group_of(problem))
      .flag("kClassesInner", problem.gradient.plane == 1)
      .resident_blocks(problem.dtype == DType::Float64 ? 1 : 6);
  return {std::move(stub), arguments_of(problem, cut),
          ceil_div<Size>(groups_in_all(problem), kThreads)};
}

Launch resize_of_depth(const ResizedLogits& problem, const Cut& cut) {
  const LogitArguments arguments = arguments_of(problem, cut);
  return {stub_of(problem, cut, "logit_slices.cuh", "LogitSlices"), arguments,
          ceil_div<Size>(arguments.slice_pixels, kThreads)};
}

/// The result must be far smaller than the resized logits, which are not to be stored.
bool is_worth_resizing_depth_first(const ResizedLogits& problem) {
  const Size pixels =
      problem.batch * problem.axes[kDepth].out * problem.axes[kHeight].in * problem.axes[kWidth].in;
  const Size count = core::saturating_product(pixels, problem.classes);
  return Cells(problem.axes[kDepth]).taps() > 1 && count >= 1 << 14 && count <= kMostResults &&
         pixels <= problem.pixels() / 8;
}

/// The lanes of a warp would each read a cache line of their own, once for every class.
bool is_worth_transposing(const ResizedLogits& problem) {
  const auto& [depth, height, width] = problem.axes;
  const auto [slice, row, column] = problem.logits.axis;
  const bool has_flat_pixels = width.in > 1 && (height.in == 1 || row == width.in * column) &&
                               (depth.in == 1 || slice == height.in * width.in * column);
  const Size count = problem.logit_count();
  return problem.logits.plane == 1 && has_flat_pixels && problem.classes >= 8 && count >= 1 << 16 &&
         count <= std::min(kMostResults, problem.pixels() * problem.classes);
}

Estimate estimate(const ResizedLogits& problem, const Hardware& /*hardware*/) {
  constexpr Size kLongestSide = Size{1} << 30;
  constexpr Size kTallest = Size{1} << 24;  // A Cut looks at every cell of the height.
  const bool fits = std::ranges::all_of(problem.axes,
                                        [](const Axis& axis) {
                                          return std::max(axis.in, axis.out) < kLongestSide;
                                        }) &&
                    problem.classes < kLongestSide / 4 && problem.axes[kHeight].in < kTallest &&
                    std::abs(problem.logits.plane) <= INT_MAX &&
                    groups_in_all(problem) <= kMostResults && Cut(problem).warps <= kMostResults;
  return fits ? Estimate::suited() : Estimate::declined("the tensors are too large");
}

/// A launch that first copies the logits in a form that is quicker to read, and the problem of
/// reading that copy.
std::optional<std::pair<Launch, ResizedLogits>> preparation(const ResizedLogits& problem,
                                                            const Cut& cut) {
  if (is_worth_resizing_depth_first(problem)) {
    return std::pair(resize_of_depth(problem, cut), with_depth_done(problem));
  }
  if (!is_worth_transposing(problem)) return std::nullopt;
  const auto& [depth, height, width] = problem.axes;
  ResizedLogits planar = problem;
  planar.logits = dense_strides(problem.classes, depth.in, height.in, width.in);
  Launch move = transposition(
      problem.dtype, problem.batch,
      {problem.logits.batch, problem.logits.axis[kWidth], static_cast<int>(problem.classes)},
      {planar.logits.batch, planar.logits.plane, static_cast<int>(planar.logits.plane)});
  return std::pair(std::move(move), planar);
}

std::optional<Schedule> plan(const ResizedLogits& problem, const Hardware& /*hardware*/,
                             int variant) {
  constexpr std::array kLoadsInFlight{16, 32, 8};
  if (variant >= std::ssize(kLoadsInFlight)) return std::nullopt;
  const int loads = kLoadsInFlight[std::max(variant, 0)];
  const Cut cut(problem);
  auto prepared = preparation(problem, cut);
  const ResizedLogits& read = prepared ? prepared->second : problem;

  Schedule schedule{{}, concat(cut.rows, " rows a thread, ", loads, " loads in flight")};
  if (cut.warps > 0) schedule.launches.push_back(pass_over_logits(read, cut, loads));
  Size bytes = 0;
  if (problem.task == Task::Gradient) {
    schedule.launches.push_back(sum_of_partials(problem, cut));
    const LogitArguments sizes = arguments_of(problem, cut);
    bytes = core::saturating_product(cut.bands * Cells(problem.axes[kHeight]).taps(),
                                     Size{sizes.slots_per_line} * sizes.padded_classes) *
            size_of(problem.real_dtype());
  } else if (problem.reduction != LossReduction::None) {
    schedule.launches.push_back(total_of_losses(problem, cut));
    bytes = cut.warps * 2 * Size{sizeof(double)};
  }
  if (prepared) {
    bytes = round_up(bytes, 128);
    prepared->first.result_in_workspace = schedule.launches.front().source_in_workspace = bytes;
    schedule.launches.insert(schedule.launches.begin(), std::move(prepared->first));
    bytes += read.logit_count() * size_of(read.dtype);
  }
  schedule.workspace_bytes = bytes;
  return schedule;
}

}  // namespace

constinit const Planner kLogitColumns =
    Planner::for_kind<ResizedLogits, estimate, plan>("logit_columns");

}  // namespace transom::cuda
