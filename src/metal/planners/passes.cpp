// Plans kernels/pass.metal, once for each axis, with the workspace between them. The cost grows
// with the sum of a window's sides rather than with their product.
#include <algorithm>
#include <bit>

#include "metal/planners/tables.hpp"

namespace transom::metal {
namespace {

/// Enough to fill the largest of Apple's GPUs.
constexpr Size kWantedThreads = 1 << 16;

/// The axes that need a pass. Ties between maxima, and uint8's rounding, need the width first.
std::vector<int> axes_of(const WindowProblem& problem) {
  std::vector<int> axes;
  for (const int a : {kWidth, kHeight, kDepth}) {
    const Axis& axis = problem.axes[a];
    const bool adds_label = problem.index_form == Indices::Flat && axis.in > 1;
    const bool divides = a == kWidth && problem.divisor_override != 0;
    if (!axis.copies() || adds_label || divides) axes.push_back(a);
  }
  return axes.empty() ? std::vector{kWidth} : axes;
}

/// Of the values between two passes.
DType partial_dtype(const WindowProblem& problem) {
  if (problem.reduction == Reduction::Max || problem.is_fixed_point()) return problem.dtype;
  return is_floating(problem.dtype) ? DType::Float32 : DType::Int64;
}

std::string_view fold_of(const WindowProblem& problem) {
  if (problem.reduction == Reduction::Max) return "fold_max";
  return is_floating(problem.dtype) ? "fold_sum" : "fold_bytes";
}

Estimate estimate(const WindowProblem& problem) {
  if (const auto refusal = table_refusal(problem)) return *refusal;
  if (problem.reduction == Reduction::Max && problem.pass != Pass::Forward) {
    return Estimate::declined("it does not follow indices");
  }
  if (!problem.is_backward() && problem.axes[kWidth].picks()) {
    return Estimate::declined("nearest copies elements");
  }
  std::vector<int> axes = axes_of(problem);
  axes.pop_back();
  Sizes sizes = source_sizes(problem);
  Size partials = 0;
  for (const int a : axes) {
    sizes[a] = problem.result_size(a);
    partials += element_count(problem, sizes) * (problem.has_indices() ? 5 : 1);
  }
  return partials < kMostElements ? Estimate::suited() : Estimate::declined(kTooLarge);
}

/// Threads share a window to fill the device, or so that their loads along a row are adjacent.
void form_teams(const WindowProblem& problem, int a, Numbers& numbers) {
  const Axis& axis = problem.axes[a];
  const Size taps = problem.is_backward() ? axis.out * axis.taps / axis.in : axis.taps;
  const bool is_adjacent = a == kWidth && problem.inner == 1;
  const Size step = is_adjacent ? problem.source_size(a) / problem.result_size(a) : 1;
  const Size wanted = std::max(kWantedThreads / numbers.sites, std::min<Size>(step, 32));
  const Size team = std::clamp<Size>(std::min(wanted, taps / 4), 1, kThreads);
  numbers.team_bits = std::countr_zero(std::bit_floor(static_cast<std::uint64_t>(team)));
  numbers.team_is_adjacent = is_adjacent ? 1 : 0;
}

Schedule plan(const WindowProblem& problem, int /*variant*/) {
  Schedule schedule;
  const auto in_workspace = [&](DType dtype, const Sizes& sizes) {
    View view = view_of(dense_strides(problem, sizes));
    view.origin = static_cast<int>(schedule.workspace_bytes / size_of(dtype));
    schedule.workspace_bytes +=
        core::round_up(element_count(problem, sizes) * size_of(dtype), Size{16});
    return view;
  };
  const std::vector<int> axes = axes_of(problem);
  const DType partial = partial_dtype(problem);
  const bool averages = problem.reduction == Reduction::Average;
  Sizes sizes = source_sizes(problem);
  for (const int a : axes) {
    const bool is_first = a == axes.front();
    const bool is_last = a == axes.back();
    const Shader::Types types{
        is_first ? problem.dtype : partial, is_last ? problem.dtype : partial, DType::Int32,
        is_last && problem.has_indices() ? problem.index_dtype : DType::Int32};
    sizes[a] = problem.result_size(a);
    Launch launch{Shader({fold_of(problem), "pass"}, problem.dtype, types,
                         problem.index_form == Indices::Flat),
                  numbers_of(problem, sizes)};
    launch.shader.constant("kAxis", a)
        .flag("kIsFirst", is_first)
        .flag("kIsLast", is_last)
        .flag("kHasIndices", problem.has_indices())
        .flag("kDividesSums", averages && !problem.is_backward())
        .flag("kDividesTaps", averages && problem.is_backward());
    form_teams(problem, a, launch.numbers);

    auto& [source, result, first, second] = launch.buffers;
    if (!is_first) {
      source = first = Buffer::Workspace;
      launch.numbers.source = schedule.launches.back().numbers.result;
      launch.numbers.first = schedule.launches.back().numbers.second;
    }
    if (!is_last) {
      result = second = Buffer::Workspace;
      launch.numbers.result = in_workspace(partial, sizes);
      if (problem.has_indices()) launch.numbers.second = in_workspace(DType::Int32, sizes);
    } else if (problem.has_indices()) {
      second = Buffer::Indices;
    }
    schedule.launches.push_back(std::move(launch));
  }
  add_table(problem, schedule);
  return schedule;
}

}  // namespace

constinit const Planner kPasses = Planner::for_windows<estimate, plan>(
    "passes", {Reduction::Max, Reduction::Average, Reduction::Resize});

}  // namespace transom::metal
