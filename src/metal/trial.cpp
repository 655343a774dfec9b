// Shrinks a problem to odd sizes, fills its inputs and runs it on the CPU.
#include "metal/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

#include "core/float_mode.hpp"
#include "core/planned.hpp"
#include "metal/planners/windows.hpp"

namespace transom::metal {
namespace {

using core::Product;
using core::Sampling;

/// For axes that do not slide. The last has few enough taps for any kernel.
constexpr std::array<std::pair<Size, Size>, 4> kLengths{{{37, 3}, {11, 7}, {7, 11}, {3, 2}}};

Axis shrunk(Axis axis, DType dtype, Size in, Size out) {
  if (axis.copies()) {
    axis.in = axis.out = std::min<Size>(axis.in, 5);
    return axis;
  }
  if (axis.sampling == Sampling::Sliding) {
    // `strip` compiles its window in. The other kernels read theirs from the table.
    if (axis.span() > 32 || axis.stride > 16) {
      const Size taps = std::min(axis.taps, in - out);
      return {.in = 2 * (out - 1) + taps, .out = out, .taps = taps, .stride = 2};
    }
    const Size cut = std::max<Size>(axis.out - (axis.stride > 4 ? 5 : 11), 0);
    axis.out -= cut;
    axis.in -= cut * axis.stride;
    return axis;
  }
  axis.in = in;
  axis.out = out;
  axis.scale = static_cast<float>(core::real(in) / core::real(out));
  axis.align_corners = 0;
  const Size taps = axis.pools()     ? ceil_div(in, out) + 1
                    : axis.smooths() ? in
                                     : Size{2} * axis.radius();
  axis.taps = axis.picks() ? 1 : std::min(in, taps);
  if (dtype == DType::UInt8 && !axis.pools() && !axis.picks()) {
    axis.shift = core::fixed_point_shift("interpolate", axis);
  }
  return axis;
}

WindowProblem shrunk(WindowProblem problem, Size in, Size out) {
  const bool has_dense_rows = problem.source.axis[kWidth] == 1;
  problem.batch = 1;
  problem.planes = 3;
  problem.inner = has_dense_rows ? 1 : 3;
  for (Axis& axis : problem.axes) axis = shrunk(axis, problem.dtype, in, out);
  problem.source = dense_strides(problem, source_sizes(problem));
  problem.result = dense_strides(problem, result_sizes(problem));
  problem.indices = problem.output();
  return problem;
}

Product shrunk(Product product, Size /*in*/, Size /*out*/) {
  const bool is_transposed = product.weight.column != 1;
  product.rows = std::min<Size>(product.rows, 17);
  product.in_features = 77;
  product.out_features = 19;
  product.has_bias = 1;
  product.source = {77, 1};
  product.weight = is_transposed ? Product::Matrix{1, 19} : Product::Matrix{77, 1};
  product.bias = {0, 1};
  product.result = {19, 1};
  return product;
}

bool holds_its_indices(const Product& /*product*/) { return true; }

bool holds_its_indices(const WindowProblem& problem) {
  return !problem.has_indices() || size_of(problem.index_dtype) > 1 || problem.window_taps() <= 255;
}

/// Any integers, or floats from 1 to 2 of either sign.
Trial::Operand random_operand(DType dtype, Size count) {
  const auto [varying, fixed] = [&]() -> std::pair<std::uint64_t, std::uint64_t> {
    if (dtype == DType::Float32) return {0x807fffff, 0x3f800000};
    if (dtype == DType::Float16) return {0x83ff, 0x3c00};
    if (dtype == DType::BFloat16) return {0x807f, 0x3f80};
    return {dtype == DType::Bool ? 1 : UINT64_MAX, 0};
  }();
  std::mt19937_64 engine(count);
  Trial::Operand operand{dtype, std::vector<std::byte>(count * size_of(dtype))};
  for (std::size_t at = 0; at < operand.bytes.size(); at += size_of(dtype)) {
    const std::uint64_t bits = (engine() & varying) | fixed;
    std::memcpy(&operand.bytes[at], &bits, size_of(dtype));
  }
  return operand;
}

Trial::Operand written_operand(DType dtype, Size count) {
  return {dtype, std::vector<std::byte>(count * size_of(dtype)), true};
}

using Operands = std::array<Trial::Operand, kOperandCount>;

template <class Kind>
Operands answered(Kind problem, Operands operands) {
  problem.device = {};
  auto& [source, result, indices, weight, bias] = operands;
  core::best_kernel("trial", problem)
      .build(problem, 0)
      ->run({source.bytes.data(), result.bytes.data(), indices.bytes.data(), weight.bytes.data(),
             bias.bytes.data()},
            {});
  return operands;
}

Operands operands_of(const WindowProblem& problem) {
  Operands operands{random_operand(problem.dtype, problem.source_elements()),
                    written_operand(problem.dtype, problem.result_elements())};
  if (problem.has_indices() && problem.pass == Pass::Forward) {
    operands[core::kIndices] = written_operand(problem.index_dtype, problem.result_elements());
  } else if (problem.has_indices()) {
    operands[core::kIndices] = operands_of(core::forward_of(problem))[core::kIndices];
    operands[core::kIndices].is_written = false;
  }
  return answered(problem, std::move(operands));
}

Operands operands_of(const Product& product) {
  return answered(product,
                  {random_operand(product.dtype, product.rows * product.in_features),
                   written_operand(product.dtype, product.result_elements()),
                   {},
                   random_operand(product.dtype, product.out_features * product.in_features),
                   random_operand(product.dtype, product.out_features)});
}

template <class Kind>
Trial find_trial(const Planner& planner, const Kind& problem) {
  const std::vector<Launch> wanted = planner.build(problem, 0).launches;
  for (const auto& [in, out] : kLengths) {
    const Kind small = shrunk(problem, in, out);
    if (!holds_its_indices(small) || !planner.estimate(small).can_run()) continue;
    Schedule schedule = planner.build(small, 0);
    if (std::ranges::equal(schedule.launches, wanted, {}, &Launch::shader, &Launch::shader)) {
      return {std::move(schedule), operands_of(small)};
    }
  }
  throw DeviceError("transom: no small problem runs this Metal kernel, so it cannot be checked");
}

}  // namespace

Trial trial_of(const Planner& planner, const core::Problem& problem) {
  const core::StandardFloatMode standard;
  const auto* product = std::get_if<Product>(&problem);
  return product != nullptr ? find_trial(planner, *product)
                            : find_trial(planner, std::get<WindowProblem>(problem));
}

}  // namespace transom::metal
