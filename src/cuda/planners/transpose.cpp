// Problems whose output is planar where their input is channels-last, or the reverse. Another
// kernel runs wholly in the input's layout, and kernels/transpose.cuh moves the output, or its
// gradient, through the workspace.
#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

using core::Strides;

constexpr int kThreads = 256;

/// A problem's tensors as [items, channels, positions], whichever way its channels lie.
struct Tensors {
  explicit Tensors(const Problem& of) : problem(of) {}

  [[nodiscard]] Size item_stride(const Strides& strides) const {
    return is_inner ? strides.plane : strides.batch;
  }
  [[nodiscard]] Size channel_stride(const Strides& strides) const {
    return is_inner ? strides.inner : strides.plane;
  }
  [[nodiscard]] bool is_channels_last(const Strides& strides) const {
    return channel_stride(strides) == 1 && strides.axis[kWidth] != 1;
  }
  [[nodiscard]] bool is_planar(const Strides& strides) const {
    return channel_stride(strides) != 1 && strides.axis[kWidth] == 1;
  }
  [[nodiscard]] bool are_opposed(const Strides& a, const Strides& b) const {
    return (is_channels_last(a) && is_planar(b)) || (is_planar(a) && is_channels_last(b));
  }

  const Problem& problem;
  const Strides& input = problem.is_backward() ? problem.result : problem.source;
  const Strides& output = problem.is_backward() ? problem.source : problem.result;
  bool is_inner = problem.inner > 1;
  Size items = is_inner ? problem.planes : problem.batch;
  Size channels = is_inner ? problem.inner : problem.planes;
  Size rows = problem.axes[kHeight].out;
  Size columns = problem.axes[kWidth].out;
  Size positions = problem.axes[kDepth].out * rows * columns;
  Size output_elements = items * channels * positions;
};

/// The problem with a dense output in its input's layout.
Problem in_one_layout(const Tensors& tensors) {
  const bool channels_last = tensors.is_channels_last(tensors.input);
  Problem problem = tensors.problem;
  problem.batch = tensors.items;
  problem.planes = channels_last ? 1 : tensors.channels;
  problem.inner = channels_last ? tensors.channels : 1;
  for (Strides* strides : {&problem.source, &problem.result, &problem.indices}) {
    const Size channel = tensors.channel_stride(*strides);
    *strides = {tensors.item_stride(*strides), channel, strides->axis, channels_last ? channel : 1};
  }
  const Size row = tensors.columns * problem.inner;
  (problem.is_backward() ? problem.source : problem.result) = {
      tensors.channels * tensors.positions,
      tensors.positions,
      {tensors.rows * row, row, problem.inner},
      1};
  problem.merge_batch_into_planes();
  return problem;
}

Launch transposition(const Tensors& tensors) {
  const auto side = [&](bool channels_last, Size item, Size row) {
    return TransposeArguments::Side{
        item, row, static_cast<int>(channels_last ? tensors.channels : tensors.positions)};
  };
  const Strides& output = tensors.output;
  const bool channels_last = tensors.is_channels_last(output);
  const auto given = side(channels_last, tensors.item_stride(output),
                          channels_last ? output.axis[kWidth] : tensors.channel_stride(output));
  const auto dense = side(!channels_last, tensors.channels * tensors.positions,
                          channels_last ? tensors.positions : tensors.channels);
  const bool backward = tensors.problem.is_backward();
  const auto [from, to] = backward ? std::pair(given, dense) : std::pair(dense, given);

  // A tile is square, unless the matrix is narrow.
  const int word_bytes = sum_bytes(tensors.problem);
  const Size tile = 16384 / word_bytes;
  const Size shorter = power_of_two_above(std::min({from.columns, to.columns, 64}));
  const Size columns = from.columns <= to.columns ? shorter : tile / shorter;
  const Size rows = tile / columns;
  // A warp that reads down the columns then uses every bank.
  const Size pitch = columns + ceil_div<Size>(32, rows);

  const Size across = ceil_div<Size>(from.columns, columns);
  const Size down = ceil_div<Size>(to.columns, rows);
  Stub stub("transpose.cuh", "Transpose", "TransposeArguments", kThreads);
  stub.alias("Element", concat("Bits<", size_of(tensors.problem.dtype), ">"))
      .constant("kRows", rows)
      .constant("kColumns", columns)
      .constant("kPitch", pitch);
  return {stub, TransposeArguments{{from, to}, divisor_by(across), divisor_by(down)},
          tensors.items * across * down, rows * pitch * word_bytes};
}

Verdict judge(const Problem& problem, const Hardware& /*hardware*/) {
  const Tensors tensors(problem);
  if (problem.family == Family::Linear || problem.pass == Pass::Select || tensors.channels == 1 ||
      tensors.positions == 1 || !tensors.are_opposed(tensors.input, tensors.output) ||
      (problem.has_indices() && tensors.are_opposed(tensors.input, problem.indices))) {
    return Verdict::declined("it runs an output whose layout is the opposite of the others'");
  }
  const auto& [slice, row, column] = tensors.output.axis;
  if (row != tensors.columns * column || slice != tensors.rows * row) {
    return Verdict::declined("the output has gaps between its rows");
  }
  if (!fits_32_bits(problem) || tensors.output_elements > kMostResults) {
    return Verdict::declined(kTooLarge);
  }
  // Where scattering the stores costs as much as a second launch, on an H100.
  return problem.result_elements() < (problem.is_backward() ? 1 << 16 : 1 << 18)
             ? Verdict::capable("the result is too small for a second launch")
             : Verdict::preferred();
}

std::optional<Schedule> plan(const Problem& problem, const Hardware& hardware, int variant) {
  const Tensors tensors(problem);
  const Problem aligned = in_one_layout(tensors);
  const Planner& planner = choice_for(aligned, hardware);
  std::optional<Schedule> schedule = planner.plan(aligned, hardware, variant);
  if (!schedule) return std::nullopt;

  const bool backward = problem.is_backward();
  const Size kept = round_up(static_cast<Size>(schedule->workspace_bytes), 128);
  for (Launch& launch : schedule->launches) {
    auto& output = backward ? launch.source_in_workspace : launch.result_in_workspace;
    output = output.value_or(kept);
  }
  Launch turn = transposition(tensors);
  (backward ? turn.result_in_workspace : turn.source_in_workspace) = kept;
  schedule->launches.insert(backward ? schedule->launches.begin() : schedule->launches.end(), turn);
  schedule->label = concat("with '", planner.name, "' ", schedule->label);
  schedule->workspace_bytes = kept + tensors.output_elements * size_of(problem.dtype);
  return schedule;
}

}  // namespace

constinit const Planner kTranspose{"transpose", judge, plan};

}  // namespace transom::cuda
