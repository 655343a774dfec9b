// The forward and the eager backward of the window operators' node, without Python code.
#include "autograd.hpp"

#include "calls.hpp"
#include "module.hpp"

namespace transom::python {
namespace {

/// Kept until exit.
struct Node {
  nb::handle apply, any_gradient;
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

void bind_window(nb::handle window, nb::handle any_gradient) {
  node = new Node{nb::getattr(window, "apply").release(), any_gradient.inc_ref()};
  window.attr("forward") = nb::cpp_function(forward);
  window.attr("_backward_cls").attr("apply") =
      nb::steal(PyInstanceMethod_New(nb::cpp_function(backward).ptr()));
}

}  // namespace

nb::object record(nb::handle name, nb::handle input, const nb::tuple& arguments,
                  const nb::object& results, bool gives_offsets) {
  const nb::tuple site = nb::make_tuple(name, frozen(arguments), attribute_of(input, node->shape),
                                        call_method(input, node->stride));
  nb::handle given = results;
  nb::handle indices = Py_None;
  if (PyTuple_Check(results.ptr())) {
    indices = PyTuple_GET_ITEM(results.ptr(), 1);
    const bool return_indices = arguments[arguments.size() - 1].is(Py_True);
    if (!return_indices && !gives_offsets) given = PyTuple_GET_ITEM(results.ptr(), 0);
  }
  return call(node->apply, input, nb::make_tuple(site, false, given, indices));
}

void define_autograd(nb::module_& module) {
  module.def("bind_window", bind_window);
  module.def("record", record);
  module.def("frozen", [](const nb::tuple& arguments) { return frozen(arguments); });
}

}  // namespace transom::python
