// Shapes and strides by themselves, for callers that have no arrays to run on.
#include "layouts.hpp"

#include <nanobind/stl/string_view.h>

#include "core/call.hpp"
#include "core/output_size.hpp"
#include "module.hpp"
#include "request.hpp"

namespace transom::python {
namespace {

Dims read_shape(std::string_view op, std::string_view name, nb::handle shape) {
  const Argument argument(op, name, shape);
  if (!argument.is_sequence()) argument.wrong_type("a sequence of ints");
  return argument.integers();
}

nb::tuple shape_of(nb::handle name, const nb::tuple& shapes, const nb::tuple& arguments) {
  const NamedOperator& named = operator_named(name);
  const Dims input = read_shape(named.name, "input", shapes[0]);
  if (named.is_product()) {
    return to_tuple(linear_output_shape(input, read_shape(named.name, "weight", shapes[1])));
  }
  return to_tuple(output_shape(parse_operator(named, arguments, input.size(), false), input));
}

nb::list forward_layouts(nb::handle name, const nb::tuple& layouts, const nb::tuple& arguments,
                         bool offsets) {
  const NamedOperator& named = operator_named(name);
  const auto spec = [&](std::size_t at) {
    return read_layout(named.name, input_name(named, Pass::Forward, at), layouts[at]);
  };
  const TensorSpec input = spec(0);
  core::Call call;
  if (named.is_product()) {
    const auto bias = layouts[2].is_none() ? std::nullopt : std::optional(spec(2));
    call = core::linear_call(input, spec(1), bias ? &*bias : nullptr, {});
  } else {
    call = core::window_call(parse_operator(named, arguments, input.shape.size(), offsets),
                             Pass::Forward, input, nullptr, {});
  }
  nb::list results;
  for (const core::Operand written : {core::kResult, core::kIndices}) {
    if (const auto& tensor = call.tensors[written]) results.append(write_layout(*tensor));
  }
  return results;
}

nb::tuple backward_layout(nb::handle name, nb::handle input_layout, nb::handle gradient_layout,
                          const nb::tuple& arguments) {
  const NamedOperator& named = operator_named(name);
  const TensorSpec input = read_layout(named.name, "input", input_layout);
  const TensorSpec gradient = read_layout(named.name, "grad_output", gradient_layout);
  const Operator op = parse_operator(named, arguments, input.shape.size(), true);
  return write_layout(
      *core::window_call(op, Pass::Backward, input, &gradient, {}).tensors[core::kResult]);
}

/// An int or one of a tracer's symbols. `functions` has the tracer's `sym_min` and `sym_max`.
struct Symbol {
  nb::object value;
  nb::handle functions;

  [[nodiscard]] Symbol with(nb::object other) const { return {std::move(other), functions}; }

  Symbol operator+(const Symbol& other) const { return with(value + other.value); }
  Symbol operator-(const Symbol& other) const { return with(value - other.value); }
  Symbol operator+(int other) const { return with(value + nb::int_(other)); }
  Symbol operator-(int other) const { return with(value - nb::int_(other)); }
  bool operator<(const Symbol& other) const { return value < other.value; }

  friend Symbol floor_div(const Symbol& a, const Symbol& b) {
    return a.with(a.value.floor_div(b.value));
  }
  friend Symbol min(const Symbol& a, const Symbol& b) {
    return a.with(a.functions.attr("sym_min")(a.value, b.value));
  }
  friend Symbol max(const Symbol& a, const Symbol& b) {
    return a.with(a.functions.attr("sym_max")(a.value, b.value));
  }
};

nb::object sliding_outputs(nb::handle functions, const nb::tuple& axis, bool ceil_mode) {
  const auto at = [&](int place) { return Symbol{axis[place], functions}; };
  return core::sliding_outputs(at(0), at(1), at(2), at(3), at(4), ceil_mode).value;
}

}  // namespace

TensorSpec read_layout(std::string_view op, std::string_view name, nb::handle layout) {
  const Argument dtype_name(op, name, layout[0]);
  const auto dtype = dtype_named(dtype_name.text());
  if (!dtype) dtype_name.refuse("must have a bool, integer or real floating dtype");
  const Device device{layout[3].is(Py_True) ? DeviceType::Cuda : DeviceType::Cpu};
  return {*dtype, device, read_shape(op, name, layout[1]), read_shape(op, name, layout[2])};
}

nb::tuple write_layout(const TensorSpec& spec) {
  return nb::make_tuple(name_of(spec.dtype), to_tuple(spec.shape), to_tuple(spec.strides),
                        spec.device.type == DeviceType::Cuda);
}

void define_layouts(nb::module_& module) {
  module.def("output_shape", shape_of);
  module.def("sliding_outputs", sliding_outputs);
  module.def("forward_layouts", forward_layouts);
  module.def("backward_layout", backward_layout);
}

}  // namespace transom::python
