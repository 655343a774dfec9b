// Picks the dense layout that copies the least of a strided view, and writes the problem for it.
#include "cpu/views/dense_form.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "cpu/views/shared_copy.hpp"

namespace transom::cpu {
namespace {

constexpr std::array kGivenOrder{kDepth, kHeight, kWidth};

/// The axes as they lie in the source, from slowest to fastest. Those of size 1 keep their places.
std::array<int, 3> order_in_source(const WindowProblem& problem) {
  std::array order = kGivenOrder;
  // Ties between maxima, and the rounding of uint8, are defined with the width first.
  if (core::selects(problem.reduction) || problem.is_fixed_point()) return order;
  const auto stride = [&](int axis) { return std::abs(problem.source.axis[axis]); };
  for (const auto& [slow, fast] : {std::pair{0, 1}, {0, 2}, {1, 2}}) {
    if (problem.source_size(order[slow]) > 1 && problem.source_size(order[fast]) > 1 &&
        stride(order[slow]) < stride(order[fast])) {
      std::swap(order[slow], order[fast]);
    }
  }
  return order;
}

}  // namespace

DenseForm DenseForm::of(const WindowProblem& problem) {
  const bool is_channels_last = problem.inner > 1;
  const Order other = order_in_source(problem);
  return std::ranges::min(std::array{DenseForm(problem, kGivenOrder, is_channels_last),
                                     DenseForm(problem, other, is_channels_last),
                                     DenseForm(problem, kGivenOrder, !is_channels_last),
                                     DenseForm(problem, other, !is_channels_last)},
                          {}, &DenseForm::copied_bytes);
}

DenseForm::DenseForm(const WindowProblem& problem, const Order& order, bool is_channels_last)
    : problem_(problem), is_channels_last_(is_channels_last) {
  for (int at = 0; at < 3; ++at) problem_.axes[at] = problem.axes[order[at]];
  const auto operand_of = [&](DType dtype, const Sizes& sizes, core::Strides strides) {
    strides.axis = {strides.axis[order[0]], strides.axis[order[1]], strides.axis[order[2]]};
    Operand operand{dtype, sizes_by_item(problem, sizes), strides_by_item(problem, strides)};
    operand.is_copied = !has_dense_rows(operand);
    return operand;
  };
  operands_[kSource] = operand_of(problem.dtype, source_sizes(problem_), problem.source);
  operands_[kResult] = operand_of(problem.dtype, result_sizes(problem_), problem.result);
  if (problem.has_indices()) {
    const Sizes& outputs = operands_[problem.is_backward() ? kSource : kResult].sizes;
    operands_[kIndices] = operand_of(problem.index_dtype, outputs, problem.indices);
  }
}

/// Rows of one pixel would be dense in any layout, so there the next axis counts.
bool DenseForm::has_dense_rows(const Operand& operand) const {
  const int64_t pixel = is_channels_last_ ? operand.sizes[kChannel] : 1;
  if (pixel > 1 && operand.strides[kChannel] != 1) return false;
  for (const int dim : {kX, kY, kZ}) {
    if (operand.sizes[dim] > 1) return operand.strides[dim] == pixel;
  }
  return true;
}

double DenseForm::copied_bytes() const {
  double bytes = 0;
  for (const auto& [dtype, sizes, strides, is_copied] : operands_) {
    if (is_copied) bytes += real(sizes[kZ] * sizes[kY] * sizes[kX]) * size_of(dtype);
  }
  return bytes;
}

Sizes DenseForm::dense_strides(const Sizes& size) const {
  Sizes strides{};
  int64_t stride = 1;
  for (const int dim : is_channels_last_ ? std::array{kChannel, kX, kY, kZ, kPlane}
                                         : std::array{kX, kY, kZ, kChannel, kPlane}) {
    strides[dim] = std::exchange(stride, stride * size[dim]);
  }
  return strides;
}

/// A dimension of size 1 takes the stride that it would have in a dense tensor.
core::Strides DenseForm::canonical(const Sizes& size, const Sizes& strides) const {
  int64_t dense = 1;
  const auto next = [&](int dim) {
    const int64_t stride = size[dim] > 1 ? strides[dim] : dense;
    dense = stride * size[dim];
    return stride;
  };
  core::Strides result;
  result.inner = is_channels_last_ ? next(kChannel) : 1;
  for (const int axis : {kWidth, kHeight, kDepth}) result.axis[axis] = next(dim_of(axis));
  result.plane = is_channels_last_ ? dense : next(kChannel);
  result.batch = next(kPlane);
  return result;
}

WindowProblem DenseForm::part(int64_t items, int64_t channels) const {
  WindowProblem problem = problem_;
  problem.batch = items;
  problem.planes = is_channels_last_ ? 1 : channels;
  problem.inner = is_channels_last_ ? channels : 1;
  for (int role = 0; role < (problem.has_indices() ? kRoleCount : kIndices); ++role) {
    const Operand& operand = operands_[role];
    Sizes size = operand.sizes;
    size[kPlane] = items;
    size[kChannel] = channels;
    *problem.operands()[role] =
        canonical(size, operand.is_copied ? dense_strides(size) : operand.strides);
  }
  problem.merge_batch_into_planes();
  return problem;
}

}  // namespace transom::cpu
