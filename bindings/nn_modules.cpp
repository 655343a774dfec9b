// The ordinary calls of the modules in transom.nn, and what a module remembers of its last call.
#include "autograd.hpp"
#include "calls.hpp"
#include "linear_rules.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

/// Those of a `transom._torch.modules.Planned`.
struct Attributes {
  nb::handle name = interned("_name");
  nb::handle fields = interned("_fields");
  nb::handle kernel = interned("kernel");
  nb::handle tune = interned("tune");
  nb::handle last_call = interned("_last_call");
};

const Attributes* attributes = nullptr;

/// Null if only the module's `__getattr__`, which is slow, could find it.
nb::object plain_attribute(nb::handle module, nb::handle name) {
  PyObject* value =
      surviving_exit([&] { return PyObject_GenericGetAttr(module.ptr(), name.ptr()); });
  if (value == nullptr && PyErr_ExceptionMatches(PyExc_AttributeError) == 0)
    throw nb::python_error();
  if (value == nullptr) PyErr_Clear();
  return nb::steal(value);
}

/// Enough to plan the call again, without keeping its arrays alive: the arguments, and then an
/// ArrayLayout or None for each array.
nb::tuple summary_of(const Inputs& inputs, std::size_t count, const nb::tuple& arguments) {
  nb::tuple summary = new_tuple(static_cast<Py_ssize_t>(count) + 1);
  PyTuple_SET_ITEM(summary.ptr(), 0, frozen(arguments).release().ptr());
  for (std::size_t at = 0; at < count; ++at) {
    const Array& array = inputs.arrays.at(at);
    nb::object layout = array ? nb::cast(ArrayLayout{array.view.spec}) : nb::none();
    PyTuple_SET_ITEM(summary.ptr(), at + 1, layout.release().ptr());
  }
  return summary;
}

nb::tuple summarize(nb::handle name, const nb::tuple& arrays, const nb::tuple& arguments) {
  return summary_of(Inputs(operator_named(name), Pass::Forward, arrays), arrays.size(), arguments);
}

nb::object try_module(nb::handle module, const nb::tuple& tensors) {
  if (!plain_attribute(module, attributes->kernel).is_none() ||
      !plain_attribute(module, attributes->tune).is(Py_False)) {
    return nb::none();
  }
  NamedOperator& named = operator_named(attribute_of(module.type(), attributes->name));
  const auto fields = nb::cast<nb::tuple>(attribute_of(module.type(), attributes->fields));
  const nb::tuple arguments = new_tuple(static_cast<Py_ssize_t>(fields.size()));
  for (std::size_t at = 0; at < fields.size(); ++at) {
    nb::object value = plain_attribute(module, fields[at]);
    if (!value) return nb::none();
    PyTuple_SET_ITEM(arguments.ptr(), at, value.release().ptr());
  }

  Inputs inputs;
  nb::object results;
  try {
    results = try_function(named, tensors, arguments, inputs);
  } catch (const nb::builtin_exception&) {  // Perhaps only a loose form of an argument.
    return nb::none();
  }
  if (results.is_none() || (named.is_product() && is_large_batch(inputs.arrays[0].view.spec))) {
    return results;
  }
  const nb::tuple summary = summary_of(inputs, tensors.size(), arguments);
  if (PyObject_GenericSetAttr(module.ptr(), attributes->last_call.ptr(), summary.ptr()) != 0) {
    throw nb::python_error();
  }
  return results;
}

}  // namespace

void define_nn_modules(nb::module_& module) {
  attributes = new Attributes;
  module.def("summarize", summarize);
  module.def("try_module", try_module);
}

}  // namespace transom::python
