// The parts of the node `transom._torch.autograd.Window` that every training step runs.
#pragma once

#include "library.hpp"

namespace transom::python {

/// Gives the results of a window operator their history, and returns those that were asked for.
/// Those of max pooling are a pair, with its indices or offsets.
nb::object record(nb::handle name, const Array& input, const nb::tuple& arguments,
                  const nb::object& results);

}  // namespace transom::python
