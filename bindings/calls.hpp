// One-shot calls on PyTorch tensors that need no help from Python.
#pragma once

#include "request.hpp"
#include "torch_library.hpp"

namespace transom::python {

inline constexpr std::string_view kLargeBatch = "more than 16 rows";

/// Whether `linear` on this input is better left to the array library's own product.
bool is_large_batch(const TensorSpec& input);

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
