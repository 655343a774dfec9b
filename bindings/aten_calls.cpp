// Translates the arguments of PyTorch's operators, and chooses the layouts that PyTorch would.
#include "aten_calls.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/layout.hpp"

namespace transom::python::aten {
namespace {

[[noreturn]] void decline() { throw ArgumentError("transom leaves this call to PyTorch"); }

TensorView read(const Tensor& tensor) {
  try {
    if (const auto view = libtorch::view_of(tensor, Access::Read)) return *view;
  } catch (const ArgumentError& error) {
    throw std::runtime_error(error.what());  // Some of PyTorch's kernels would read past the end.
  }
  decline();
}

Dims dims_of(IntList list) { return {list.data, list.data + list.size}; }

/// PyTorch refuses a window whose numbers need more than 32 bits.
Dims window_dims(IntList list) {
  const Dims values = dims_of(list);
  if (!std::ranges::all_of(values, std::in_range<int, std::int64_t>)) decline();
  return values;
}

Dims one_per_axis(const Form& form, IntList list) {
  if (std::cmp_not_equal(list.size, form.rank)) decline();
  return dims_of(list);
}

OutputSize output_size_of(const Form& form, IntList list) {
  OutputSize sizes;
  for (const std::int64_t size : one_per_axis(form, list)) sizes.push_back(size);
  return sizes;
}

OutputSize output_size_of(const Form& form, const TensorView& gradient) {
  const Dims& shape = gradient.spec.shape;
  if (shape.size() <= form.rank) decline();
  return output_size_of(form,
                        IntList{shape.end() - form.rank, static_cast<std::size_t>(form.rank)});
}

/// A gradient reads only the layout of the forward's input, whose storage may have been freed.
TensorSpec layout_of(const Tensor& input) {
  if (const auto spec = libtorch::spec_of(input)) return *spec;
  decline();
}

MaxPool max_pooling(const Form& form, IntList kernel_size, IntList stride, IntList padding,
                    IntList dilation, bool ceil_mode) {
  return {form.rank,
          window_dims(kernel_size),
          window_dims(stride),
          Padding::symmetric(window_dims(padding)),
          window_dims(dilation),
          ceil_mode,
          Indices::Flat};
}

AvgPool average_pooling(const Form& form, IntList kernel_size, IntList stride, IntList padding,
                        bool ceil_mode, bool count_include_pad,
                        std::optional<std::int64_t> divisor_override) {
  return {form.rank,           window_dims(kernel_size),
          window_dims(stride), Padding::symmetric(window_dims(padding)),
          ceil_mode,           count_include_pad,
          divisor_override};
}

/// PyTorch passes both sizes and scales, which agree whenever `F.interpolate` made the call.
Interpolate interpolation(const Form& form, const Dims& shape, IntList output_size,
                          std::optional<bool> align_corners, const Scales& scales) {
  const Dims sizes = one_per_axis(form, output_size);
  if (shape.size() != form.rank + 2) decline();
  Interpolate op{.mode = form.mode, .align_corners = align_corners, .antialias = form.antialias};
  const auto is_given = [](std::optional<double> scale) { return scale.value_or(0) > 0; };
  if (align_corners.value_or(false) || std::ranges::none_of(scales, is_given)) {
    op.size = sizes;
    return op;
  }
  for (int axis = 0; axis < form.rank; ++axis) {
    const double scale = scales[axis].value_or(0);
    const double scaled = std::trunc(static_cast<double>(shape[axis + 2]) * scale);
    if (scaled != static_cast<double>(sizes[axis])) decline();
    op.scale_factor.push_back(scale);
  }
  return op;
}

/// Whether this release of PyTorch filters `hwc.permute(2, 0, 1)[None]` into channels-last bytes.
bool single_images_stay_channels_last() {
  using Scale = std::optional<double>;
  static const bool kStays = [] {
    const auto bilinear =
        libtorch::find_function<Tensor, const Tensor&, IntList, bool, Scale, Scale>(
            "cpu", "upsample_bilinear2d");
    const libtorch::NewTensor image =
        libtorch::allocate({DType::UInt8, {}, {1, 3, 2, 2}, {3, 1, 6, 3}});
    std::fill_n(static_cast<char*>(image.view.data), 12, 0);
    const Dims size{3, 3};
    const auto result = libtorch::adopt(bilinear(*image.owner, {size.begin(), 2}, false, {}, {}));
    return read(*result).spec.strides[1] == 1;
  }();
  return kStays;
}

/// Gives a batch of one image the stride that lets its other axes decide the result's layout.
void widen_batch_stride(TensorSpec& images) {
  for (int axis = 1; axis < images.shape.size(); ++axis) {
    images.strides[0] = std::max(images.strides[0], images.strides[axis] * images.shape[axis]);
  }
}

}  // namespace

bool Call::has_empty_items() const {
  const auto asks_for_none = [](const auto& arguments) {
    if constexpr (requires { arguments.output_size; }) {
      return std::ranges::count(arguments.output_size, 0) > 0;
    }
    return false;
  };
  const Dims& shape = source.spec.shape;
  return (shape.size() > 1 && std::count(shape.begin() + 1, shape.end(), 0) > 0) ||
         std::visit(asks_for_none, op);
}

Call max_pool(const Form& form, const Tensor& input, IntList kernel_size, IntList stride,
              IntList padding, IntList dilation, bool ceil_mode) {
  return {max_pooling(form, kernel_size, stride, padding, dilation, ceil_mode), read(input)};
}

Call max_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                       IntList kernel_size, IntList stride, IntList padding, IntList dilation,
                       bool ceil_mode, const Tensor& indices) {
  return {max_pooling(form, kernel_size, stride, padding, dilation, ceil_mode), read(gradient),
          layout_of(input), read(indices)};
}

Call avg_pool(const Form& form, const Tensor& input, IntList kernel_size, IntList stride,
              IntList padding, bool ceil_mode, bool count_include_pad,
              std::optional<std::int64_t> divisor_override) {
  return {average_pooling(form, kernel_size, stride, padding, ceil_mode, count_include_pad,
                          divisor_override),
          read(input)};
}

Call avg_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                       IntList kernel_size, IntList stride, IntList padding, bool ceil_mode,
                       bool count_include_pad, std::optional<std::int64_t> divisor_override) {
  return {average_pooling(form, kernel_size, stride, padding, ceil_mode, count_include_pad,
                          divisor_override),
          read(gradient), layout_of(input)};
}

Call adaptive_max_pool(const Form& form, const Tensor& input, IntList output_size) {
  return {AdaptiveMaxPool{form.rank, output_size_of(form, output_size), Indices::Flat},
          read(input)};
}

Call adaptive_max_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input,
                                const Tensor& indices) {
  const TensorView source = read(gradient);
  return {AdaptiveMaxPool{form.rank, output_size_of(form, source), Indices::Flat}, source,
          layout_of(input), read(indices)};
}

Call adaptive_avg_pool(const Form& form, const Tensor& input, IntList output_size) {
  return {AdaptiveAvgPool{form.rank, output_size_of(form, output_size)}, read(input)};
}

Call adaptive_avg_pool_backward(const Form& form, const Tensor& gradient, const Tensor& input) {
  const TensorView source = read(gradient);
  Call call{AdaptiveAvgPool{form.rank, output_size_of(form, source)}, source, layout_of(input)};
  // On CUDA, a gradient that both layouts would store alike has contiguous strides.
  const auto& [dtype, device, shape, strides] = *call.forward_input;
  const TensorSpec planar = contiguous(dtype, shape, device);
  if (device.type == DeviceType::Cuda && shape.size() == 4 &&
      core::is_same_layout(planar, channels_last(dtype, shape, device))) {
    call.result = planar;
  }
  return call;
}

Call resize(const Form& form, const Tensor& input, IntList output_size,
            std::optional<bool> align_corners, const Scales& scales) {
  TensorView source = read(input);
  TensorSpec& spec = source.spec;
  const Interpolate op = interpolation(form, spec.shape, output_size, align_corners, scales);
  if (spec.dtype == DType::UInt8 && spec.device.type == DeviceType::Cpu && form.rank == 2 &&
      align_corners.has_value() && spec.shape[0] == 1 && single_images_stay_channels_last()) {
    widen_batch_stride(spec);
  }
  return {op, source};
}

Call resize_backward(const Form& form, const Tensor& gradient, IntList output_size,
                     IntList input_size, std::optional<bool> align_corners, const Scales& scales) {
  const TensorView source = read(gradient);
  const TensorSpec input = contiguous(source.spec.dtype, dims_of(input_size), source.spec.device);
  Call call{interpolation(form, input.shape, output_size, align_corners, scales), source, input};
  const bool picks_volumes = form.rank == 3 && !align_corners.has_value();
  if (form.mode == Mode::Bicubic || form.mode == Mode::Lanczos || picks_volumes) {
    call.result = input;
  }
  return call;
}

}  // namespace transom::python::aten
