// Problems whose output is planar where their input is channels-last, or the reverse. Gradients
// often arrive so, and 3d averages of channels-last data are planar. The back ends transpose the
// output, and then have a problem in one layout.
#pragma once

#include <cstdint>

#include "core/window_problem.hpp"

namespace transom::core {

/// A window problem's tensors as [items, channels, positions], whichever way its channels lie. A
/// gradient keeps the forward's names, so its output is its source.
class TensorLayouts {
 public:
  explicit TensorLayouts(const WindowProblem& problem) : problem_(problem) {}

  /// Whether the output's layout is the opposite of the input's and the indices'.
  [[nodiscard]] bool are_opposed() const;

  [[nodiscard]] std::int64_t items() const { return is_inner() ? problem_.planes : problem_.batch; }
  [[nodiscard]] std::int64_t channels() const {
    return is_inner() ? problem_.inner : problem_.planes;
  }
  [[nodiscard]] std::int64_t output_positions() const;
  [[nodiscard]] std::int64_t output_elements() const {
    return items() * channels() * output_positions();
  }

  [[nodiscard]] std::int64_t item_stride(const Strides& strides) const {
    return is_inner() ? strides.plane : strides.batch;
  }
  [[nodiscard]] std::int64_t channel_stride(const Strides& strides) const {
    return is_inner() ? strides.inner : strides.plane;
  }
  [[nodiscard]] bool is_channels_last(const Strides& strides) const {
    return channel_stride(strides) == 1 && strides.axis[kWidth] != 1;
  }

  /// A dense output in the input's layout.
  [[nodiscard]] Strides transposed_output() const;
  /// The problem with that output, in canonical form.
  [[nodiscard]] WindowProblem in_one_layout() const;

 private:
  [[nodiscard]] bool is_inner() const { return problem_.inner > 1; }
  [[nodiscard]] bool opposes_input(const Strides& strides) const;

  const WindowProblem& problem_;
};

}  // namespace transom::core
