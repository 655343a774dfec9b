// The axes of sliding and adaptive pooling.
#include <algorithm>
#include <numeric>

#include "core/geometry.hpp"
#include "core/output_size.hpp"

namespace transom::core {
namespace {

void check_input(std::string_view name, int rank, const Dims& shape, bool channels_may_be_empty) {
  if (rank < 1 || rank > 3) refuse(name, "rank must be 1, 2 or 3, got ", rank);
  if (shape.size() != rank + 1 && shape.size() != rank + 2) {
    refuse(name, "input must have ", rank + 1, " or ", rank + 2, " axes, got shape ", shape);
  }
  const int first = shape.size() - rank - (channels_may_be_empty ? 0 : 1);
  if (std::find(shape.begin() + first, shape.end(), 0) != shape.end()) {
    refuse(name, "only the batch axis of input may be empty, got shape ", shape);
  }
}

Dims at_least(std::string_view name, std::string_view argument, const Dims& list, int rank,
              std::int64_t least) {
  const Dims values = per_axis(name, argument, list, rank);
  if (*std::min_element(values.begin(), values.end()) < least) {
    refuse(name, argument, least == 0 ? " must not be negative" : " must be greater than zero",
           ", got ", values);
  }
  return values;
}

/// Sliding windows' arguments, checked, with one entry per axis.
struct Windows {
  Windows(std::string_view op_name, const SlidingWindows& op)
      : name(op_name),
        kernel(at_least(name, "kernel_size", op.kernel_size, op.rank, 1)),
        stride(op.stride.empty() ? kernel : at_least(name, "stride", op.stride, op.rank, 1)),
        dilation(at_least(name, "dilation", op.dilation, op.rank, 1)),
        before(at_least(name, "padding", op.padding.before, op.rank, 0)),
        after(at_least(name, "padding", op.padding.after, op.rank, 0)),
        form(op.padding.form),
        ceil_mode(op.ceil_mode) {
    if (form < Padding::Form::Symmetric || form > Padding::Form::Same) {
      refuse(name, "padding must have one of the three forms, got ", static_cast<int>(form));
    }
  }

  void pad(Axis& axis, int at) const {
    if (form == Padding::Form::Same) {
      const std::int64_t covered = (axis.in - 1) / axis.stride * axis.stride + axis.span();
      const std::int64_t total = std::max<std::int64_t>(covered - axis.in, 0);
      axis.pad_before = total / 2;
      axis.pad_after = total - axis.pad_before;
      return;
    }
    axis.pad_before = before[at];
    axis.pad_after = after[at];
    const std::int64_t larger = std::max(before[at], after[at]);
    if (form == Padding::Form::Symmetric && larger > axis.taps / 2) {
      refuse(name, "padding must be at most half of kernel_size ", kernel, ", got ", before);
    }
    if (larger >= axis.span()) {
      refuse(name, "padding must be less than the window's span of ", axis.span(), ", got (",
             before[at], ", ", after[at], ")");
    }
  }

  [[nodiscard]] Axis axis(int at, const Dims& shape) const {
    Axis axis;
    axis.in = shape[shape.size() - kernel.size() + at];
    axis.taps = kernel[at];
    axis.dilation = axis.taps == 1 ? 1 : dilation[at];
    axis.stride = std::min(stride[at], 4 * kSizeLimit);  // Past any padded input.
    if (saturating_product(axis.taps - 1, axis.dilation) >= kSizeLimit) {
      refuse(name, "the window must span fewer than 2^59 elements, got kernel_size ", kernel,
             " and dilation ", dilation);
    }
    pad(axis, at);

    axis.out = sliding_outputs(axis.in, axis.span(), axis.stride, axis.pad_before, axis.pad_after,
                               ceil_mode && form != Padding::Form::Same);
    if (axis.out < 1) {
      refuse(name, "the window must fit in the padded input, got kernel_size ", kernel,
             " and dilation ", dilation, " for shape ", shape);
    }
    if (axis.out == 1) axis.stride = axis.span();  // Unused, so let it say "no overlap".
    return axis;
  }

  std::string_view name;
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims before;
  Dims after;
  Padding::Form form;
  bool ceil_mode;
};

}  // namespace

Axis adaptive_axis(std::string_view name, std::int64_t in, std::int64_t out) {
  if (saturating_product(in, out) >= kSizeLimit) {
    refuse(name, "an axis's input size times its output size must be below 2^59, got ", in, " and ",
           out);
  }
  Axis axis;
  axis.in = in;
  axis.out = out;
  if (out == 0 || in % out == 0) {
    // Equal windows side by side, which the sliding kernels do best.
    axis.taps = axis.stride = out == 0 ? 1 : in / out;
    return axis;
  }
  axis.sampling = Sampling::Adaptive;
  // The longest window starts as far into an element as any does.
  axis.taps = ceil_div(in + out - std::gcd(in, out), out);
  return axis;
}

Geometry sliding_geometry(std::string_view name, Reduction reduction, const SlidingWindows& op,
                          const Dims& shape) {
  if (op.divisor_override == 0) refuse(name, "divisor_override must not be zero");
  check_input(name, op.rank, shape, false);
  const Windows windows(name, op);
  Geometry geometry{reduction, op.rank, {}, {}, op.divisor_override.value_or(0)};
  for (int at = 0; at < op.rank; ++at) geometry.axes[3 - op.rank + at] = windows.axis(at, shape);
  finish(name, geometry, shape);
  const bool needs_whole_window = reduction == Reduction::Average && op.rank == 3 &&
                                  op.padding.form == Padding::Form::Symmetric;
  for (Axis& axis : geometry.axes) {
    axis.count_include_pad = op.count_include_pad ? 1 : 0;
    if (needs_whole_window && axis.in < axis.taps) {
      refuse(name, "input must be at least as large as kernel_size ", op.kernel_size,
             ", got shape ", shape);
    }
  }
  return geometry;
}

Geometry adaptive_geometry(std::string_view name, Reduction reduction, int rank,
                           const OutputSize& output_size, const Dims& shape) {
  check_input(name, rank, shape, reduction == Reduction::Average && rank == 2);
  const OutputSize sizes = per_axis(name, "output_size", output_size, rank);
  Geometry geometry{reduction, rank, {}, {}};
  for (int at = 0; at < rank; ++at) {
    const std::int64_t in = shape[shape.size() - rank + at];
    const std::int64_t out = sizes[at].value_or(in);
    if (out < 0) refuse(name, "output_size must not be negative, got ", sizes);
    geometry.axes[3 - rank + at] = adaptive_axis(name, in, out);
  }
  finish(name, geometry, shape);
  return geometry;
}

}  // namespace transom::core
