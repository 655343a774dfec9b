// Gives the results of a call their history.
#pragma once

#include "operators.hpp"

namespace transom::python {

/// `results` has the indices or offsets of an operator that has them. Returns what the caller asked
/// for.
nb::object record(const NamedOperator& named, const nb::tuple& tensors, const TensorSpec& input,
                  const nb::tuple& arguments, const nb::object& results);

/// A copy of a tuple or list that stays as it is when the caller later changes a list in it.
nb::tuple frozen(nb::handle sequence);

}  // namespace transom::python
