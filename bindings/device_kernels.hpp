// The kernels that `enable()` puts in PyTorch's dispatcher, at the CPU's key and at CUDA's.
//
// That is below autograd, autocast, modes and transforms, which therefore all stay PyTorch's own.
// The dispatcher's table must not change while threads read it, so the kernels stay for good, and
// call PyTorch's own whenever transom is off or declines.
#pragma once

#include "operators.hpp"

namespace transom::python {

/// Whether PyTorch is known to run this operator in `input`'s dtype on its device.
bool pytorch_has_dtype(const NamedOperator& named, const TensorSpec& input);

}  // namespace transom::python
