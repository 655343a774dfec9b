// Finds a planar input with a channels-last output, or the reverse, and rewrites it in one layout.
#include "core/opposed.hpp"

namespace transom::core {

bool TensorLayouts::are_opposed() const {
  return problem_.pass != Pass::Select && channels() > 1 && output_positions() > 1 &&
         opposes_input(problem_.output()) &&
         !(problem_.has_indices() && opposes_input(problem_.indices));
}

bool TensorLayouts::opposes_input(const Strides& strides) const {
  const auto is_planar = [&](const Strides& tensor) {
    return channel_stride(tensor) != 1 && tensor.axis[kWidth] == 1;
  };
  return (is_channels_last(problem_.input()) && is_planar(strides)) ||
         (is_planar(problem_.input()) && is_channels_last(strides));
}

std::int64_t TensorLayouts::output_positions() const {
  const auto& [depth, height, width] = problem_.axes;
  return depth.out * height.out * width.out;
}

Strides TensorLayouts::transposed_output() const {
  const bool channels_last = is_channels_last(problem_.input());
  const std::int64_t item = channels() * output_positions();
  const std::int64_t channel = channels_last ? 1 : output_positions();
  const std::int64_t column = channels_last ? channels() : 1;
  const std::int64_t row = problem_.axes[kWidth].out * column;
  const std::array axis{problem_.axes[kHeight].out * row, row, column};
  return is_inner() ? Strides{0, item, axis, channel} : Strides{item, channel, axis, 1};
}

WindowProblem TensorLayouts::in_one_layout() const {
  const bool channels_last = is_channels_last(problem_.input());
  WindowProblem problem = problem_;
  (problem.is_backward() ? problem.source : problem.result) = transposed_output();
  problem.batch = items();
  problem.planes = channels_last ? 1 : channels();
  problem.inner = channels_last ? channels() : 1;
  for (Strides* strides : problem.operands()) {
    const std::int64_t channel = channel_stride(*strides);
    *strides = {item_stride(*strides), channel, strides->axis, channels_last ? channel : 1};
  }
  problem.merge_batch_into_planes();
  return problem;
}

}  // namespace transom::core
