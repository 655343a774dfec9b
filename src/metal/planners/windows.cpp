// Checks that a window problem fits the kernels' 32 bits, and converts it to their numbers.
#include "metal/planners/windows.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/axis_table.hpp"
#include "core/reciprocal.hpp"

namespace transom::metal {
namespace {

using core::saturating_product;

bool fits(const WindowProblem& problem, const core::Strides& strides, const Sizes& sizes) {
  Size last = reach(problem.batch, strides.batch) + reach(problem.planes, strides.plane) +
              reach(problem.inner, strides.inner);
  for (int a = 0; a < 3; ++a) last += reach(sizes[a], strides.axis[a]);
  return std::max(last, element_count(problem, sizes)) < kMostElements;
}

}  // namespace

std::optional<Estimate> common_refusal(const WindowProblem& problem) {
  if (problem.dtype == DType::Float64) return Estimate::declined(kNoDouble);
  const Sizes outputs = problem.is_backward() ? source_sizes(problem) : result_sizes(problem);
  if (!fits(problem, problem.source, source_sizes(problem)) ||
      !fits(problem, problem.result, result_sizes(problem)) ||
      !fits(problem, problem.indices, outputs)) {
    return Estimate::declined(kTooLarge);
  }
  const bool has_long_window = std::ranges::any_of(problem.axes, [](const Axis& axis) {
    return std::max(axis.span(), axis.dilation) >= kMostElements;
  });
  if (has_long_window ||
      (problem.index_form == Indices::Offsets && problem.window_taps() >= kMostElements)) {
    return Estimate::declined("a window spans 2^30 elements or more");
  }
  return std::nullopt;
}

Size reach(Size size, Size stride) {
  return saturating_product(std::max<Size>(size - 1, 0), std::abs(stride));
}

Divisor divisor_by(Size value) {
  const auto [magic, shift] = core::reciprocal_of(value);
  return {static_cast<unsigned>(value), magic, shift};
}

Sizes source_sizes(const WindowProblem& problem) {
  return {problem.source_size(kDepth), problem.source_size(kHeight), problem.source_size(kWidth)};
}

Sizes result_sizes(const WindowProblem& problem) {
  return {problem.result_size(kDepth), problem.result_size(kHeight), problem.result_size(kWidth)};
}

Size element_count(const WindowProblem& problem, const Sizes& sizes) {
  Size count = problem.batch * problem.planes * problem.inner;
  for (const Size size : sizes) count = saturating_product(count, size);
  return count;
}

View view_of(const core::Strides& strides) {
  const auto to = [](Size value) { return static_cast<int>(value); };
  const auto [z, y, x] = strides.axis;
  return {0, to(strides.batch), to(strides.plane), {to(z), to(y), to(x)}, to(strides.inner)};
}

core::Strides dense_strides(const WindowProblem& problem, const Sizes& sizes) {
  const Size row = sizes[kWidth] * problem.inner;
  const Size plane = sizes[kDepth] * sizes[kHeight] * row;
  return {problem.planes * plane, plane, {sizes[kHeight] * row, row, problem.inner}, 1};
}

Numbers numbers_of(const WindowProblem& problem, const Sizes& sites) {
  const auto to = [](Size value) { return static_cast<int>(value); };
  Numbers numbers{};
  numbers.sites = static_cast<unsigned>(element_count(problem, sites));
  numbers.channels = divisor_by(problem.inner);
  numbers.planes = divisor_by(problem.planes);
  numbers.source = view_of(problem.source);
  numbers.result = view_of(problem.result);
  numbers.first = numbers.second = view_of(problem.indices);
  numbers.divisor_override = static_cast<float>(core::with_one_divisor(problem).divisor_override);
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    numbers.along[a] = divisor_by(sites[a]);
    numbers.axes[a] = {.in = to(axis.in),
                       .out = to(problem.result_size(a)),
                       .taps = to(axis.taps),
                       .stride = to(axis.stride),
                       .dilation = to(axis.dilation),
                       .pad_before = to(axis.pad_before),
                       .counted_before = axis.count_include_pad != 0 ? to(axis.pad_before) : 0,
                       .counted_after = axis.count_include_pad != 0 ? to(axis.pad_after) : 0,
                       .windows = 0,
                       .radix = to(core::label_radix(problem, a)),
                       .shift = core::fraction_bits(axis)};
  }
  return numbers;
}

Launch launch_of(const WindowProblem& problem, std::string_view file, Size rows) {
  const DType dtype = problem.dtype;
  const DType index = problem.has_indices() ? problem.index_dtype : dtype;
  Sizes sites = result_sizes(problem);
  sites[kHeight] = ceil_div(sites[kHeight], rows);
  Launch launch{
      Shader({file}, dtype, {dtype, dtype, index, index}, problem.index_form == Indices::Flat),
      numbers_of(problem, sites)};
  launch.shader.constant("kRows", rows);
  if (problem.has_indices())
    launch.buffers[problem.pass == Pass::Forward ? 3 : 2] = Buffer::Indices;
  return launch;
}

}  // namespace transom::metal
