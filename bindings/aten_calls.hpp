// The arguments of PyTorch's own operators, as transom's. Each function has the parameters of a
// family of operators, and throws ArgumentError for what transom does not take.
#pragma once

#include <optional>

#include "libtorch.hpp"
#include "request.hpp"

namespace transom::python::aten {

using at::Tensor;
using libtorch::IntList;

/// What the name of an operator says.
struct Form {
  int rank = 0;
  Mode mode = Mode::Nearest;
  bool antialias = false;
};

struct Call {
  Operator op;
  TensorView source;                          // The input, or the output's gradient.
  std::optional<TensorSpec> forward_input{};  // Only for a gradient.
  std::optional<TensorView> indices{};        // Those that a gradient reads.
  std::optional<TensorSpec> result{};         // Where PyTorch's layout is not transom's default.

  /// PyTorch has many rules for an empty axis other than the batch, and there is nothing to
  /// compute.
  [[nodiscard]] bool has_empty_items() const;
};

using Scales = SmallList<std::optional<double>>;

Call max_pool(const Form& form, const Tensor& input, IntList kernel_size, IntList stride,
              IntList padding, IntList dilation, bool ceil_mode);
Call max_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                       IntList kernel_size, IntList stride, IntList padding, IntList dilation,
                       bool ceil_mode, const Tensor& indices);

Call avg_pool(const Form& form, const Tensor& input, IntList kernel_size, IntList stride,
              IntList padding, bool ceil_mode, bool count_include_pad,
              std::optional<std::int64_t> divisor_override);
Call avg_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                       IntList kernel_size, IntList stride, IntList padding, bool ceil_mode,
                       bool count_include_pad, std::optional<std::int64_t> divisor_override);

Call adaptive_max_pool(const Form& form, const Tensor& input, IntList output_size);
Call adaptive_max_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                                const Tensor& indices);

Call adaptive_avg_pool(const Form& form, const Tensor& input, IntList output_size);
Call adaptive_avg_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input);

Call resize(const Form& form, const Tensor& input, IntList output_size,
            std::optional<bool> align_corners, const Scales& scales);
Call resize_backward(const Form& form, const Tensor& gradient, IntList output_size,
                     IntList input_size, std::optional<bool> align_corners, const Scales& scales);

/// A resize has one scale for each axis, and only a filtered one has `align_corners`.
template <class... Scale>
struct Resizes {
  static Call nearest(const Form& form, const Tensor& input, IntList size, Scale... scales) {
    return resize(form, input, size, std::nullopt, {scales...});
  }
  static Call nearest_backward(const Form& form, const Tensor& gradient, IntList size,
                               IntList input_size, Scale... scales) {
    return resize_backward(form, gradient, size, input_size, std::nullopt, {scales...});
  }
  static Call filtered(const Form& form, const Tensor& input, IntList size, bool align_corners,
                       Scale... scales) {
    return resize(form, input, size, align_corners, {scales...});
  }
  static Call filtered_backward(const Form& form, const Tensor& gradient, IntList size,
                                IntList input_size, bool align_corners, Scale... scales) {
    return resize_backward(form, gradient, size, input_size, align_corners, {scales...});
  }
};

}  // namespace transom::python::aten
