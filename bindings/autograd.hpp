// The parts of the node `transom._torch.autograd.Window` that every training step runs.
#pragma once

#include "interpreter.hpp"

namespace transom::python {

/// Gives the results of a window operator their history. Those of one that selects are a pair,
/// whose second is returned if the caller asked for indices or `gives_offsets`.
nb::object record(nb::handle name, nb::handle input, const nb::tuple& arguments,
                  const nb::object& results, bool gives_offsets);

}  // namespace transom::python
