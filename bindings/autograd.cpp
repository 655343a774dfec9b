// Attaches autograd nodes to the results of pooling and resizing, and runs their eager backward.
#include "autograd.hpp"

#include "calls.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

/// Kept until exit.
struct Node {
  nb::handle apply, any_gradient, apply_linear;
  nb::handle shape = interned("shape");
  nb::handle stride = interned("stride");
  nb::handle site = interned("site");
  nb::handle is_transpose = interned("is_transpose");
  nb::handle gives_indices = interned("gives_indices");
  nb::handle has_indices = interned("has_indices");
  nb::handle materialize_grads = interned("materialize_grads");
  nb::handle to_save = interned("to_save");
  nb::handle saved_for_forward = interned("saved_for_forward");
  nb::handle saved_tensors = interned("saved_tensors");
};

const Node* node = nullptr;

nb::object forward(nb::handle context, nb::handle /*source*/, const nb::tuple& record) {
  const nb::handle results = record[2];
  const nb::handle indices = record[3];
  nb::setattr(context, node->site, record[0]);
  nb::setattr(context, node->is_transpose, record[1]);
  nb::setattr(context, node->gives_indices, nb::bool_(PyTuple_Check(results.ptr())));
  nb::setattr(context, node->has_indices, nb::bool_(!indices.is_none()));
  nb::setattr(context, node->materialize_grads, Py_False);
  if (!indices.is_none()) {
    const nb::tuple saved = nb::make_tuple(indices);
    nb::setattr(context, node->to_save, saved);
    nb::setattr(context, node->saved_for_forward, saved);
  }
  return nb::borrow(results);
}

nb::tuple backward(nb::handle context, const nb::args& gradients) {
  const auto flag = [&](nb::handle name) { return nb::getattr(context, name).is(Py_True); };
  const nb::handle gradient = gradients[0];
  if (gradient.is_none()) return nb::make_tuple(nb::none(), nb::none());
  // Read once: a hook may unpack the indices, and checkpointing refuses to do that twice.
  const nb::tuple tensors =
      flag(node->has_indices)
          ? nb::make_tuple(gradient, attribute_of(context, node->saved_tensors)[0])
          : nb::make_tuple(gradient);
  nb::object result = nb::none();
  if (!flag(node->is_transpose)) {
    result = try_backward(tensors, nb::borrow<nb::tuple>(nb::getattr(context, node->site)));
  }
  return nb::make_tuple(result.is_none() ? call(node->any_gradient, context, tensors) : result,
                        nb::none());
}

void bind_nodes(nb::handle window, nb::handle any_gradient, nb::handle linear) {
  node = new Node{nb::getattr(window, "apply").release(), any_gradient.inc_ref(),
                  nb::getattr(linear, "apply").release()};
  window.attr("forward") = nb::cpp_function(forward);
  window.attr("_backward_cls").attr("apply") =
      nb::steal(PyInstanceMethod_New(nb::cpp_function(backward).ptr()));
}

nb::object record_product(const nb::tuple& tensors, nb::handle result) {
  return call(node->apply_linear, nb::handle(tensors[0]), nb::handle(tensors[1]),
              nb::handle(tensors[2]), nb::make_tuple(result));
}

/// `site` has the fields of a `schema.Site`.
nb::object record_window(nb::handle input, const nb::tuple& site, const nb::object& results,
                         bool gives_offsets) {
  nb::handle given = results;
  nb::handle indices = Py_None;
  if (PyTuple_Check(results.ptr())) {
    indices = PyTuple_GET_ITEM(results.ptr(), 1);
    const auto arguments = nb::borrow<nb::tuple>(site[1]);
    const bool return_indices = arguments[arguments.size() - 1].is(Py_True);
    if (!return_indices && !gives_offsets) given = PyTuple_GET_ITEM(results.ptr(), 0);
  }
  return call(node->apply, input, nb::make_tuple(site, false, given, indices));
}

/// For any tensors, whose sizes may be symbolic.
nb::object record_any(nb::handle name, const nb::tuple& tensors, const nb::tuple& arguments,
                      const nb::object& results, bool gives_offsets) {
  if (operator_named(name).is_product()) return record_product(tensors, results);
  const nb::handle input = tensors[0];
  const nb::tuple site = nb::make_tuple(name, frozen(arguments), attribute_of(input, node->shape),
                                        call_method(input, node->stride));
  return record_window(input, site, results, gives_offsets);
}

}  // namespace

nb::tuple frozen(nb::handle sequence) {
  const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence.ptr());
  nb::tuple copy = new_tuple(size);
  for (Py_ssize_t at = 0; at < size; ++at) {
    const nb::handle entry = PySequence_Fast_ITEMS(sequence.ptr())[at];
    nb::object kept = PyList_Check(entry.ptr()) ? frozen(entry) : nb::borrow(entry);
    PyTuple_SET_ITEM(copy.ptr(), at, kept.release().ptr());
  }
  return copy;
}

nb::object record(const NamedOperator& named, const nb::tuple& tensors, const TensorSpec& input,
                  const nb::tuple& arguments, const nb::object& results) {
  if (named.is_product()) return record_product(tensors, results);
  const nb::tuple site = nb::make_tuple(named.python_name, frozen(arguments), to_tuple(input.shape),
                                        to_tuple(input.strides));
  return record_window(tensors[0], site, results, false);
}

void define_autograd(nb::module_& module) {
  module.def("bind_nodes", bind_nodes);
  module.def("record", record_any);
  module.def("frozen", [](const nb::tuple& arguments) { return frozen(arguments); });
}

}  // namespace transom::python
