// One-shot calls on PyTorch tensors that need no help from Python.
#pragma once

#include "torch_library.hpp"

namespace transom::python {

/// Runs a call that autocast has no more to do with, and records it if `route` says so. None if it
/// is not an ordinary one.
nb::object try_forward(Route route, nb::handle name, const nb::tuple& tensors,
                       const nb::tuple& arguments);

/// `site` has the fields of a `schema.Site`. None if PyTorch has to see or record the call.
nb::object try_backward(const nb::tuple& tensors, const nb::tuple& site);

}  // namespace transom::python
