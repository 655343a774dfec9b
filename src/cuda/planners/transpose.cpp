// Plans another kernel to run in one layout, and kernels/transpose.cuh to move the output, or its
// gradient, through the workspace.
#include "cuda/planners/transpose.hpp"

#include "core/opposed.hpp"

namespace transom::cuda {
namespace {

using core::TensorLayouts;

constexpr int kThreads = 256;

TransposeArguments::Side matrices_of(const TensorLayouts& layouts, const core::Strides& output) {
  const Size item = layouts.item_stride(output);
  if (layouts.is_channels_last(output)) {
    return {item, output.axis[kWidth], static_cast<int>(layouts.channels())};
  }
  return {item, layouts.channel_stride(output), static_cast<int>(layouts.output_positions())};
}

Launch transposition_of_output(const WindowProblem& problem) {
  const TensorLayouts layouts(problem);
  auto from = matrices_of(layouts, layouts.transposed_output());
  auto to = matrices_of(layouts, problem.output());
  if (problem.is_backward()) std::swap(from, to);
  return transposition(problem.dtype, layouts.items(), from, to);
}

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  const TensorLayouts layouts(problem);
  if (!layouts.are_opposed()) {
    return Estimate::declined("it runs outputs whose layout is the opposite of the input's");
  }
  const auto& [slice, row, column] = problem.output().axis;
  if (row != problem.axes[kWidth].out * column || slice != problem.axes[kHeight].out * row) {
    return Estimate::declined("the output has gaps between its rows");
  }
  if (!fits_32_bits(problem) || layouts.output_elements() > kMostResults) {
    return Estimate::declined(kTooLarge);
  }
  // Where scattering the stores costs as much as a second launch, on an H100.
  return problem.result_elements() < (problem.is_backward() ? 1 << 16 : 1 << 18)
             ? Estimate::slow("the result is too small for a second launch")
             : Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& problem, const Hardware& hardware, int variant) {
  const TensorLayouts layouts(problem);
  std::optional<Schedule> schedule = delegated(layouts.in_one_layout(), hardware, variant);
  if (!schedule) return std::nullopt;

  const bool backward = problem.is_backward();
  const Size kept = round_up(static_cast<Size>(schedule->workspace_bytes), 128);
  for (Launch& launch : schedule->launches) {
    auto& output = backward ? launch.source_in_workspace : launch.result_in_workspace;
    output = output.value_or(kept);
  }
  Launch move = transposition_of_output(problem);
  (backward ? move.result_in_workspace : move.source_in_workspace) = kept;
  schedule->launches.insert(backward ? schedule->launches.begin() : schedule->launches.end(), move);
  schedule->workspace_bytes = kept + layouts.output_elements() * size_of(problem.dtype);
  return schedule;
}

}  // namespace

Launch transposition(DType dtype, Size items, TransposeArguments::Side from,
                     TransposeArguments::Side to) {
  // A tile is square, unless the matrix is narrow.
  const int word_bytes = sum_bytes(dtype);
  const Size tile = 16384 / word_bytes;
  const Size shorter = power_of_two_above(std::min({from.columns, to.columns, 64}));
  const Size columns = from.columns <= to.columns ? shorter : tile / shorter;
  const Size rows = tile / columns;
  // A warp that reads down the columns then uses every bank.
  const Size pitch = columns + ceil_div<Size>(32, rows);

  const Size across = ceil_div<Size>(from.columns, columns);
  const Size down = ceil_div<Size>(to.columns, rows);
  Stub stub("transpose.cuh", "Transpose", "TransposeArguments", kThreads);
  stub.alias("Element", "Bits", {size_of(dtype)})
      .constant("kRows", rows)
      .constant("kColumns", columns)
      .constant("kPitch", pitch);
  return {stub, TransposeArguments{{from, to}, divisor_by(across), divisor_by(down)},
          items * across * down, rows * pitch * word_bytes};
}

constinit const Planner kTranspose = Planner::for_windows<estimate, plan>(
    "transpose", {Reduction::Max, Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda
