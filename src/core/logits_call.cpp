// The canonical problems of interpolate_cross_entropy, its gradient, and interpolate_argmax.
#include <climits>

#include "core/call.hpp"
#include "core/geometry.hpp"

namespace transom::core {
namespace {

using Task = ResizedLogits::Task;

/// Of an (N, C, ...) tensor, or an (N, ...) one.
Strides strides_of(const TensorSpec& spec, int rank) {
  Strides strides;
  const int axes = spec.shape.size();
  if (axes == 0) return strides;
  const auto stride = [&](int axis) { return spec.shape[axis] > 1 ? spec.strides[axis] : 0; };
  strides.batch = stride(0);
  if (axes == rank + 2) strides.plane = stride(1);
  for (int back = 1; back <= rank; ++back) strides.axis[3 - back] = stride(axes - back);
  return strides;
}

/// The caller's layout for the result, or else the default.
TensorSpec result_layout(const Call& call, std::string_view argument, const PlanOptions& options,
                         const TensorSpec& standard) {
  if (options.indices != nullptr) refuse(call.name, "there are no indices");
  if (options.result == nullptr) return standard;
  check_matches(call.name, argument, *options.result, standard);
  check_writable(call.name, argument, *options.result);
  return *options.result;
}

/// Fills in all that the three tasks share, and gives the shape of the labels.
Dims describe_resize(Call& call, Task task, const Interpolate& resize, const TensorSpec& input) {
  const std::string_view name = call.name;
  if (!is_floating(input.dtype))
    refuse(name, "input must have a floating dtype, got ", input.dtype);
  if (input.device.type == DeviceType::Metal) {
    refuse(name, "input must be on the CPU or CUDA, got ", input.device);
  }
  if (resize.mode == Mode::Area || resize.mode == Mode::Lanczos) {
    refuse(name, "mode must be a nearest, linear or cubic one, got ", resize.mode);
  }
  const Geometry geometry = geometry_of(name, resize, input.shape, input.dtype);
  if (input.shape[1] > INT_MAX / 16) {
    refuse(name, "input must have fewer than 2^27 classes, got shape ", input.shape);
  }

  auto& problem = call.problem.emplace<ResizedLogits>();
  problem.device = input.device;
  problem.dtype = input.dtype;
  problem.task = task;
  problem.batch = input.shape[0];
  problem.classes = input.shape[1];
  problem.axes = geometry.axes;
  for (Axis& axis : problem.axes) {
    if (axis.copies()) axis = {.sampling = Sampling::Nearest, .in = axis.in, .out = axis.out};
  }
  problem.logits = strides_of(input, geometry.rank);
  call.tensors[kSource] = input;
  call.flops = element_count(geometry.output_shape);

  Dims shape{problem.batch};
  for (int at = 0; at < geometry.rank; ++at) shape.push_back(geometry.output_shape[2 + at]);
  return shape;
}

void check_target(std::string_view name, const TensorSpec& target, const TensorSpec& input) {
  check_matches(name, "target", target, {target.dtype, input.device, target.shape, {}});
  if (target.dtype != DType::Int64 && target.dtype != DType::Int32 &&
      target.dtype != DType::UInt8) {
    refuse(name, "target must hold classes as int64, int32 or uint8, got ", target.dtype);
  }
  if (input.shape.size() < 3 || input.shape.size() > 5) {
    refuse(name, "input must have 3, 4 or 5 axes, got shape ", input.shape);
  }
  if (target.shape.size() != input.shape.size() - 1 || target.shape[0] != input.shape[0]) {
    refuse(name,
           "target must have the input's batch and spatial axes, but no axis of classes; got ",
           "shape ", target.shape, " for an input of ", input.shape);
  }
  if (std::find(target.shape.begin() + 1, target.shape.end(), 0) != target.shape.end()) {
    refuse(name, "only the batch axis of target may be empty, got shape ", target.shape);
  }
}

}  // namespace

Call cross_entropy_call(const InterpolateCrossEntropy& op, const TensorSpec& input,
                        const TensorSpec& target, const TensorSpec* weight,
                        const TensorSpec* grad_output, const PlanOptions& options) {
  Call call;
  call.name = "interpolate_cross_entropy";
  const std::string_view name = call.name;
  check_tensor(name, "input", input);
  check_target(name, target, input);
  if (op.reduction < LossReduction::None || op.reduction > LossReduction::Sum) {
    refuse(name, "reduction is unknown");
  }
  if (!(op.label_smoothing >= 0 && op.label_smoothing <= 1)) {
    refuse(name, "label_smoothing must be from 0 to 1, got ", op.label_smoothing);
  }
  const bool is_gradient = grad_output != nullptr;
  const Interpolate resize{.size = Dims(target.shape.begin() + 1, target.shape.end()),
                           .mode = op.mode,
                           .align_corners = op.align_corners};
  describe_resize(call, is_gradient ? Task::Gradient : Task::Loss, resize, input);

  auto& problem = std::get<ResizedLogits>(call.problem);
  const int rank = resize.size.size();
  const auto reals = [&](const Dims& shape) {
    return contiguous(problem.real_dtype(), shape, input.device);
  };
  problem.label_dtype = target.dtype;
  problem.labels = strides_of(target, rank);
  problem.reduction = op.reduction;
  problem.ignore_index = op.ignore_index;
  problem.label_smoothing = op.label_smoothing;
  call.tensors[kTarget] = target;
  if (weight != nullptr) {
    check_matches(name, "weight", *weight, reals({problem.classes}));
    if (!is_same_layout(*weight, reals({problem.classes}))) {
      refuse(name, "weight must be dense, got strides ", weight->strides);
    }
    problem.has_weight = 1;
    call.tensors[kWeight] = *weight;
  }
  if (op.keeps_statistics || is_gradient) {
    problem.keeps_statistics = 1;
    call.tensors[kStatistics] =
        reals({2 * problem.pixels() + (op.reduction == LossReduction::Mean ? 1 : 0)});
    check_tensor(name, "statistics", *call.tensors[kStatistics]);
  }

  const TensorSpec loss = reals(op.reduction == LossReduction::None ? target.shape : Dims{});
  if (!is_gradient) {
    call.tensors[kResult] = result_layout(call, "out", options, loss);
    problem.losses = strides_of(*call.tensors[kResult], rank);
    return call;
  }
  check_matches(name, "grad_output", *grad_output, loss);
  call.tensors[kGradOutput] = *grad_output;
  problem.losses = strides_of(*grad_output, rank);
  const auto dense = looks_channels_last(input.shape, input.strides) ? channels_last : contiguous;
  call.tensors[kResult] =
      result_layout(call, "grad_input", options, dense(input.dtype, input.shape, input.device));
  problem.gradient = strides_of(*call.tensors[kResult], rank);
  return call;
}

Call argmax_call(const InterpolateArgmax& op, const TensorSpec& input, const PlanOptions& options) {
  Call call;
  call.name = "interpolate_argmax";
  check_tensor(call.name, "input", input);
  const Dims shape = describe_resize(call, Task::Argmax,
                                     {op.size, op.scale_factor, op.mode, op.align_corners}, input);
  auto& problem = std::get<ResizedLogits>(call.problem);
  if (op.dtype < DType::UInt8 || op.dtype > DType::Int64) {
    refuse(call.name, "dtype must be an integer type, got ", op.dtype);
  }
  const int bits = 8 * size_of(op.dtype) - (op.dtype >= DType::Int8 ? 1 : 0);
  if (bits < 31 && problem.classes > std::int64_t{1} << bits) {
    refuse(call.name, "dtype must hold the last class, ", problem.classes - 1, ", got ", op.dtype);
  }
  call.tensors[kResult] =
      result_layout(call, "out", options, contiguous(op.dtype, shape, input.device));
  problem.label_dtype = op.dtype;
  problem.labels = strides_of(*call.tensors[kResult], shape.size() - 1);
  return call;
}

}  // namespace transom::core
