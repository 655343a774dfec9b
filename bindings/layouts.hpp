// A tensor's layout as Python holds it: (dtype, shape, strides, is on a GPU).
#pragma once

#include "argument.hpp"

namespace transom::python {

/// The device can decide a result's memory format.
TensorSpec read_layout(std::string_view op, std::string_view name, nb::handle layout);
nb::tuple write_layout(const TensorSpec& spec);

}  // namespace transom::python
