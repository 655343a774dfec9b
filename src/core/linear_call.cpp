// The canonical problem of a linear call.
#include "core/call.hpp"
#include "core/check.hpp"

namespace transom {
namespace {

constexpr std::string_view kName = "linear";

void check_like_input(std::string_view argument, const TensorSpec& spec, const TensorSpec& input) {
  core::check_matches(kName, argument, spec, {input.dtype, input.device, spec.shape, {}});
}

/// The strides that spread `bias` over the output.
Dims broadcast_strides(const TensorSpec& bias, const Dims& shape) {
  const int missing = shape.size() - bias.shape.size();
  bool fits = missing >= 0;
  Dims strides;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    const std::int64_t size = axis < missing ? 1 : bias.shape[axis - missing];
    fits = size == 1 || size == shape[axis];
    strides.push_back(size == 1 ? 0 : bias.strides[axis - missing]);
  }
  if (!fits) {
    core::refuse(kName, "bias must broadcast to the output's shape ", shape, ", got ", bias.shape);
  }
  return strides;
}

/// The input's leading axes, innermost first, merged wherever all three tensors' strides allow.
std::vector<core::Call::Loop> leading_loops(const TensorSpec& input, const Dims& result_strides,
                                            const Dims& bias_strides) {
  std::vector<core::Call::Loop> loops;
  for (int axis = input.shape.size() - 2; axis >= 0; --axis) {
    if (input.shape[axis] == 1) continue;
    const core::Repeat step{input.strides[axis], result_strides[axis], bias_strides[axis]};
    if (!loops.empty()) {
      auto& [count, inner] = loops.back();
      if (step.source == inner.source * count && step.result == inner.result * count &&
          step.bias == inner.bias * count) {
        count *= input.shape[axis];
        continue;
      }
    }
    loops.push_back({input.shape[axis], step});
  }
  return loops;
}

}  // namespace

Dims linear_output_shape(const Dims& input_shape, const Dims& weight_shape) {
  core::check_shape(kName, "input", input_shape);
  core::check_shape(kName, "weight", weight_shape);
  if (input_shape.empty()) core::refuse(kName, "input must have at least one axis, got a scalar");
  if (weight_shape.size() != 1 && weight_shape.size() != 2) {
    core::refuse(kName, "weight must have 1 or 2 axes, got shape ", weight_shape);
  }
  if (input_shape[input_shape.size() - 1] != weight_shape[weight_shape.size() - 1]) {
    core::refuse(kName, "the last axes of input and weight must match, got shapes ", input_shape,
                 " and ", weight_shape);
  }
  Dims shape(input_shape.begin(), input_shape.end() - 1);
  if (weight_shape.size() == 2) shape.push_back(weight_shape[0]);
  core::check_shape(kName, "the output", shape);
  return shape;
}

core::Call core::linear_call(const TensorSpec& input, const TensorSpec& weight,
                             const TensorSpec* bias, const PlanOptions& options) {
  check_tensor(kName, "input", input);
  if (!is_floating(input.dtype))
    refuse(kName, "input must have a floating dtype, got ", input.dtype);
  check_like_input("weight", weight, input);
  if (bias != nullptr) check_like_input("bias", *bias, input);
  if (options.indices != nullptr) refuse(kName, "there are no indices");

  TensorSpec result =
      contiguous(input.dtype, linear_output_shape(input.shape, weight.shape), input.device);
  if (options.result != nullptr) {
    check_matches(kName, "out", *options.result, result);
    check_writable(kName, "out", *options.result);
    result = *options.result;
  }
  const Dims bias_strides = broadcast_strides(bias != nullptr ? *bias : TensorSpec{}, result.shape);

  Call call;
  call.name = kName;
  call.tensors[kSource] = input;
  call.tensors[kResult] = result;
  call.tensors[kWeight] = weight;
  if (bias != nullptr) call.tensors[kBias] = *bias;
  auto& product = call.problem.emplace<Product>();
  product.device = input.device;
  product.dtype = input.dtype;
  if (element_count(result.shape) == 0) return call;

  Call::Loop rows;
  call.loops = leading_loops(input, result.strides, bias_strides);
  if (element_count(input.shape) == 0) {  // Its address may be null.
    for (Call::Loop& loop : call.loops) loop.step.source = 0;
  }
  if (!call.loops.empty()) {
    rows = call.loops.front();
    call.loops.erase(call.loops.begin());
  }

  const int last = input.shape.size() - 1;
  product.rows = rows.count;
  product.in_features = input.shape[last];
  product.out_features = weight.shape.size() == 2 ? weight.shape[0] : 1;
  product.has_bias = bias != nullptr ? 1 : 0;
  const bool many_in = product.in_features > 1;
  const bool many_out = product.out_features > 1;
  product.source = {rows.step.source, many_in ? input.strides[last] : 1};
  product.weight = {many_out ? weight.strides[0] : 0,
                    many_in ? weight.strides[weight.shape.size() - 1] : 1};
  product.bias = {rows.step.bias, many_out ? bias_strides[last] : 0};
  product.result = {rows.step.result, many_out ? result.strides[last] : 1};
  call.flops = saturating_product(2 * element_count(result.shape), product.in_features);
  return call;
}

}  // namespace transom
