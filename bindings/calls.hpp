// One-shot calls on PyTorch tensors that need no help from Python.
#pragma once

#include "request.hpp"
#include "torch_library.hpp"

namespace transom::python {

/// Runs a function of transom.functional, and records it if a gradient is needed. None unless the
/// call is an ordinary one. `inputs` gets the views of `tensors`.
nb::object try_function(NamedOperator& named, const nb::tuple& tensors, const nb::tuple& arguments,
                        Inputs& inputs);

/// False if autocast would certainly leave the input as it is.
bool may_be_cast(const NamedOperator& named, const TensorSpec& input, const nb::tuple& arguments);

/// Fills `inputs`, unless one of the tensors has no memory that transom can address.
bool view_tensors(const nb::tuple& tensors, Inputs& inputs);

/// With `offsets`, max pooling that returns no indices returns (values, window offsets).
nb::object run_forward(NamedOperator& named, const Inputs& inputs, const nb::tuple& arguments,
                       bool offsets);

/// `site` has the fields of a `schema.Site`. None if PyTorch has to see or record the call.
nb::object try_backward(const nb::tuple& tensors, const nb::tuple& site);

}  // namespace transom::python
