// The canonical problem of a pooling or resize call.
#include <algorithm>
#include <cstdlib>
#include <variant>

#include "core/call.hpp"
#include "core/geometry.hpp"
#include "core/parameters.hpp"
#include "core/rewrite.hpp"

namespace transom::core {
namespace {

DType index_dtype_of(std::string_view name, const WindowProblem& problem) {
  if (problem.index_form != Indices::Offsets) return DType::Int64;
  const std::int64_t taps = problem.window_taps();
  if (taps >= kSizeLimit) refuse(name, "a window must have fewer than 2^59 taps for a gradient");
  if (taps <= UINT8_MAX) return DType::UInt8;
  if (taps <= INT16_MAX) return DType::Int16;
  return taps <= INT32_MAX ? DType::Int32 : DType::Int64;
}

void check_pass(std::string_view name, const Operator& op, const WindowProblem& problem) {
  if (problem.index_form < Indices::None || problem.index_form > Indices::Offsets) {
    refuse(name, "indices has an unknown form");
  }
  if (problem.pass == Pass::Select && !selects(problem.reduction)) {
    refuse(name, "only max pooling has indices to select by");
  }
  if (problem.pass != Pass::Forward && selects(problem.reduction) && !problem.has_indices()) {
    refuse(name, "a gradient needs the forward's indices, but indices is Indices::None");
  }
  if (is_floating(problem.dtype)) return;
  if (problem.pass != Pass::Forward) {
    refuse(name, "a gradient needs a floating dtype, got ", problem.dtype);
  }
  if (selects(problem.reduction) || problem.axes[kWidth].picks()) return;
  const auto* resize = std::get_if<Interpolate>(&op);
  if (resize == nullptr) refuse(name, "input must have a floating dtype, got ", problem.dtype);
  if (problem.dtype != DType::UInt8) {
    refuse(name, "mode ", resize->mode, " needs a floating or uint8 input, got ", problem.dtype);
  }
}

bool selects_by_sliding(const Record& record) {
  return record.sizing == Sizing::Sliding && selects(record.reduction);
}

/// Whether PyTorch gives a channels-last result to an operator that follows `spec`'s format.
bool keeps_channels_last(const Record& record, const Geometry& geometry, const TensorSpec& spec) {
  const int rank = geometry.rank;
  if (spec.shape.size() != rank + 2) return false;
  const bool resizes = record.reduction == Reduction::Resize;
  const bool is_mean =
      record.reduction == Reduction::Average && record.sizing != Sizing::Sliding &&
      std::ranges::all_of(geometry.axes, [](const Axis& axis) { return axis.out == 1; });
  if (rank == 3 && !selects_by_sliding(record) && !resizes && !is_mean) return false;
  if (rank > 1) return looks_channels_last(spec.shape, spec.strides);

  // 1d pooling is 2d pooling of one row, except on the path for the CPU's plain max_pool1d.
  const bool plain_cpu_max = selects_by_sliding(record) && record.indices == Indices::None &&
                             spec.device.type != DeviceType::Cuda;
  if (resizes || plain_cpu_max || spec.strides[2] < 0) return false;
  const auto& [dtype, device, shape, strides] = spec;
  return looks_channels_last(
      {shape[0], shape[1], 1, shape[2]},
      {strides[0], strides[1], saturating_product(shape[2], strides[2]), strides[2]});
}

/// A dense (C, ...) tensor whose channels vary fastest.
TensorSpec unbatched_channels_last(DType dtype, const Dims& shape, Device device) {
  TensorSpec spec = contiguous(dtype, shape, device);
  for (int axis = 1; axis < shape.size(); ++axis) spec.strides[axis] *= shape[0];
  spec.strides[0] = 1;
  return spec;
}

/// Of the operators on unbatched tensors, only max_pool3d keeps channels last, if they are dense.
bool keeps_unbatched_channels_last(const Record& record, int rank, const TensorSpec& spec) {
  if (!selects_by_sliding(record) || rank != 3 || spec.shape.size() != 4) return false;
  return is_same_layout(spec, unbatched_channels_last(spec.dtype, spec.shape, spec.device)) &&
         !is_same_layout(spec, contiguous(spec.dtype, spec.shape, spec.device));
}

/// The caller's layout, checked against the default one, or else the default.
TensorSpec layout_or(std::string_view name, std::string_view argument, const TensorSpec* given,
                     const TensorSpec& standard, bool written) {
  if (given == nullptr) return standard;
  check_matches(name, argument, *given, standard);
  if (written) check_writable(name, argument, *given);
  return *given;
}

bool channels_vary_fastest(const TensorSpec& spec, int rank) {
  const int channel = spec.shape.size() - rank - 1;
  if (spec.shape[channel] <= 1 || spec.strides[channel] <= 0) return false;
  if (spec.strides[channel] == 1) return true;
  // A view of every few channels of a channels-last tensor.
  bool has_pixels = false;
  for (int axis = channel + 1; axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis] <= 1) continue;
    if (std::abs(spec.strides[axis]) <= spec.strides[channel]) return false;
    has_pixels = true;
  }
  return has_pixels;
}

Strides strides_of(const TensorSpec& spec, int rank, bool channels_inner) {
  const int channel = spec.shape.size() - rank - 1;
  const std::int64_t channels = spec.shape[channel];
  std::int64_t dense = 1;
  const auto next = [&](int axis) {
    const bool real = axis >= 0 && spec.shape[axis] > 1;
    const std::int64_t stride = real ? spec.strides[axis] : dense;
    dense = real ? stride * spec.shape[axis] : stride;
    return stride;
  };
  Strides strides;
  strides.inner = next(channels_inner ? channel : -1);
  for (int back = 1; back <= 3; ++back) {
    strides.axis[3 - back] = next(back <= rank ? spec.shape.size() - back : -1);
  }
  strides.plane = next(channels_inner || channels == 1 ? -1 : channel);
  strides.batch = next(channel - 1);
  return strides;
}

void lay_out(WindowProblem& problem, const Call& call, int rank) {
  const TensorSpec& source = *call.tensors[kSource];
  const TensorSpec& result = *call.tensors[kResult];
  const int channel = source.shape.size() - rank - 1;
  // A source of single or repeated elements fits either layout, so there the result decides.
  bool source_is_neutral = true;
  for (int axis = channel + 1; axis < source.shape.size(); ++axis) {
    source_is_neutral &= source.shape[axis] == 1 || source.strides[axis] == 0;
  }
  const bool channels_inner = channels_vary_fastest(source_is_neutral ? result : source, rank);

  problem.batch = channel == 0 ? 1 : source.shape[0];
  (channels_inner ? problem.inner : problem.planes) = source.shape[channel];
  if (problem.result_elements() == 0) return;
  problem.source = strides_of(source, rank, channels_inner);
  problem.result = strides_of(result, rank, channels_inner);
  if (const auto& indices = call.tensors[kIndices]) {
    problem.indices = strides_of(*indices, rank, channels_inner);
  }
  problem.merge_batch_into_planes();
  problem = with_global_axes_sorted(problem);
}

}  // namespace

Call window_call(const Operator& op, Pass pass, const TensorSpec& input,
                 const TensorSpec* grad_output, const PlanOptions& options) {
  Call call;
  call.name = name_of(op);
  const std::string_view name = call.name;
  check_tensor(name, "input", input);
  const Geometry geometry = geometry_of(name, op, input.shape, input.dtype);
  const Record record = record_of(op);

  auto& problem = call.problem.emplace<WindowProblem>();
  problem.reduction = geometry.reduction;
  problem.pass = pass;
  problem.resizes = record.sizing == Sizing::Resize ? 1 : 0;
  problem.dtype = input.dtype;
  problem.device = input.device;
  problem.axes = geometry.axes;
  problem.index_form = record.indices;
  problem.index_dtype = index_dtype_of(name, problem);
  problem.divisor_override = geometry.divisor_override;
  check_pass(name, op, problem);

  const auto dense_like = [&](const TensorSpec& model, DType dtype, const Dims& shape) {
    if (keeps_unbatched_channels_last(record, geometry.rank, model)) {
      return unbatched_channels_last(dtype, shape, input.device);
    }
    const bool keep = keeps_channels_last(record, geometry, model);
    return (keep ? channels_last : contiguous)(dtype, shape, input.device);
  };
  const TensorSpec output = dense_like(input, input.dtype, geometry.output_shape);
  if (pass == Pass::Backward) {
    check_matches(name, "grad_output", *grad_output, output);
    if (element_count(output.shape) == 0 && element_count(input.shape) != 0) {
      refuse(name, "an empty output has no gradient, got output shape ", output.shape);
    }
    const bool is_unbatched = input.shape.size() == geometry.rank + 1;
    const bool follows_gradient = problem.reduction == Reduction::Resize ||
                                  (is_unbatched && input.device.type != DeviceType::Cuda);
    const TensorSpec& model = follows_gradient ? *grad_output : input;
    call.tensors[kSource] = *grad_output;
    call.tensors[kResult] = layout_or(name, "grad_input", options.result,
                                      dense_like(model, input.dtype, input.shape), true);
  } else {
    call.tensors[kSource] = input;
    call.tensors[kResult] = layout_or(name, "out", options.result, output, true);
  }
  if (problem.has_indices()) {
    call.tensors[kIndices] =
        layout_or(name, "indices", options.indices,
                  dense_like(input, problem.index_dtype, output.shape), pass == Pass::Forward);
  } else if (options.indices != nullptr) {
    refuse(name, "indices were given, but the operator was not asked for any");
  }

  lay_out(problem, call, geometry.rank);
  if (problem.is_fixed_point() && problem.result_elements() > 0) {
    for (Axis& axis : problem.axes) axis.shift = fixed_point_shift(name, axis);
  }
  call.flops = saturating_product(element_count(output.shape), problem.window_taps());
  return call;
}

}  // namespace transom::core
