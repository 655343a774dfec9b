// One-shot calls: parse, find the plan in the cache, allocate, run.
#include "calls.hpp"

#include <nanobind/stl/string_view.h>

#include <tuple>

#include "autograd.hpp"
#include "linear_rules.hpp"
#include "module.hpp"
#include "request.hpp"
#include "switch.hpp"

namespace transom::python {
namespace {

nb::object run(NamedOperator& named, Pass pass, const Inputs& inputs, const nb::tuple& arguments,
               bool offsets, nb::handle out) {
  const int rank = inputs.arrays[0].view.spec.shape.size();
  const Request request{&named, pass, parse_operator(named, arguments, rank, offsets)};
  return Run(request, request.plan(specs_of(inputs)), inputs, out)();
}

nb::object run_backward(NamedOperator& named, const Inputs& inputs, const nb::tuple& arguments,
                        nb::handle input_shape, nb::handle input_strides) {
  const TensorSpec& gradient = inputs.arrays[0].view.spec;
  const TensorSpec input{gradient.dtype, gradient.device,
                         Argument(named.name, "input_shape", input_shape).integers(),
                         Argument(named.name, "input_strides", input_strides).integers()};
  const Request request{&named, Pass::Backward,
                        parse_operator(named, arguments, input.shape.size(), true), input};
  return Run(request, request.plan(specs_of(inputs)), inputs, Py_None)();
}

/// None for a vector of weights, which PyTorch's function does not always take.
nb::object try_large_batch(NamedOperator& named, const nb::tuple& tensors, const Inputs& inputs) {
  if (inputs.arrays[1].view.spec.shape.size() != 2) return nb::none();
  std::ignore = Request{&named, Pass::Forward, {}}.plan(specs_of(inputs));  // For its checks.
  const HandingOff handing_off;
  nb::object product = pytorchs_linear(tensors);
  count_hand_off(kLargeBatch);
  return product;
}

nb::object try_on_metal(NamedOperator& named, const Inputs& inputs, const nb::tuple& arguments) {
  const Device device = inputs.arrays[0].view.spec.device;
  try {
    if (!is_left_to_pytorch(device)) return run_forward(named, inputs, arguments, false);
  } catch (const DeviceError& error) {
    leave_to_pytorch(device, error.what());
  }
  return nb::none();
}

int route(const nb::tuple& tensors) {
  Inputs inputs;
  const Route route = route_of(tensors);
  return static_cast<int>(
      route == Route::Dispatched || view_tensors(tensors, inputs) ? route : Route::Dispatched);
}

nb::object forward(nb::handle name, const nb::tuple& arrays, const nb::tuple& arguments,
                   bool offsets, nb::handle out) {
  NamedOperator& named = operator_named(name);
  return run(named, Pass::Forward, Inputs(named, Pass::Forward, arrays), arguments, offsets, out);
}

nb::object select(nb::handle name, const nb::tuple& arrays, const nb::tuple& arguments) {
  NamedOperator& named = operator_named(name);
  return run(named, Pass::Select, Inputs(named, Pass::Select, arrays), arguments, true, Py_None);
}

nb::object backward(nb::handle name, const nb::tuple& arrays, const nb::tuple& arguments,
                    nb::handle input_shape, nb::handle input_strides) {
  NamedOperator& named = operator_named(name);
  return run_backward(named, Inputs(named, Pass::Backward, arrays), arguments, input_shape,
                      input_strides);
}

}  // namespace

nb::object try_function(NamedOperator& named, const nb::tuple& tensors, const nb::tuple& arguments,
                        Inputs& inputs) {
  const Route route = route_of(tensors);
  if (route == Route::Dispatched || !view_tensors(tensors, inputs)) return nb::none();
  const TensorSpec& input = inputs.arrays[0].view.spec;
  const bool sums = !named.selects() && !named.resizes();
  if ((sums && !is_floating(input.dtype)) || may_be_cast(named, input, arguments))
    return nb::none();
  if (named.is_product() && is_large_batch(input)) return try_large_batch(named, tensors, inputs);
  const bool records = route == Route::Recorded;
  if (input.device.type == DeviceType::Metal) {
    // Python tries a gradient's kernels first, and hands off what Metal cannot run.
    return records ? nb::none() : try_on_metal(named, inputs, arguments);
  }
  const nb::object results = run_forward(named, inputs, arguments, records);
  return records ? record(named, tensors, input, arguments, results) : results;
}

bool may_be_cast(const NamedOperator& named, const TensorSpec& input, const nb::tuple& arguments) {
  if (!(named.is_product() || size_of(input.dtype) == 2) || !is_autocast_enabled()) return false;
  return autocast_rule(named, arguments, input.shape.size(),
                       input.device.type == DeviceType::Cuda) != Autocast::KeepsDtype;
}

bool view_tensors(const nb::tuple& tensors, Inputs& inputs) {
  inputs.library = &torch_library();
  std::size_t at = 0;
  for (const nb::handle tensor : tensors) {
    if (at == Inputs::kMost) break;
    if (at + 1 < Inputs::kMost || !tensor.is_none()) {
      const auto view = tensor.is_none() ? std::nullopt : view_of_tensor(tensor);
      if (!view) return false;
      inputs.arrays[at] = {nb::borrow(tensor), *view};
    }
    ++at;
  }
  return at > 0;
}

nb::object run_forward(NamedOperator& named, const Inputs& inputs, const nb::tuple& arguments,
                       bool offsets) {
  return run(named, Pass::Forward, inputs, arguments, offsets, Py_None);
}

nb::object try_backward(const nb::tuple& tensors, const nb::tuple& site) {
  Inputs inputs;
  if (route_of(tensors) != Route::Direct || !view_tensors(tensors, inputs)) return nb::none();
  return run_backward(operator_named(site[0]), inputs, nb::borrow<nb::tuple>(site[1]), site[2],
                      site[3]);
}

void define_calls(nb::module_& module) {
  module.attr("MAX_LINEAR_ROWS") = kMaxLinearRows;
  module.attr("LARGE_BATCH") = kLargeBatch;
  module.attr("DIRECT") = static_cast<int>(Route::Direct);
  module.attr("RECORDED") = static_cast<int>(Route::Recorded);
  module.attr("DISPATCHED") = static_cast<int>(Route::Dispatched);
  module.def("route", route);
  module.def("try_function",
             [](nb::handle name, const nb::tuple& tensors, const nb::tuple& arguments) {
               Inputs inputs;
               return try_function(operator_named(name), tensors, arguments, inputs);
             });
  define(module, "forward", forward);
  module.def("select", select);
  module.def("backward", backward);
}

}  // namespace transom::python
