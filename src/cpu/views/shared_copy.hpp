// Copies between tensors of any strides, on several threads.
#pragma once

#include "cpu/box.hpp"
#include "transom/runtime.hpp"

namespace transom::cpu {

/// An operand of a problem, whose planes are the items of the batch and whose pixels hold the
/// channels, whichever of those the problem calls planes. So one box holds all of it.
Sizes strides_by_item(const WindowProblem& problem, const core::Strides& strides);

/// The sizes of the source or the result in that form.
Sizes sizes_by_item(const WindowProblem& problem, Sizes sizes);

/// As copy_box, for boxes of one dtype.
void share_copy(const Context& context, const Box& from, const Box& to, const Sizes& size);

}  // namespace transom::cpu
