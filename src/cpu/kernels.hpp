// The CPU's kernels. Each is defined in the file of its name.
#pragma once

#include <memory>

#include "core/backend.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// Gradients that arrive in the opposite layout: transposes them, and then runs another kernel.
core::Kernel transpose_kernel();

/// Pooling by small windows at a stride of 1, and the gradients of its averages, in one pass.
core::Kernel stencil_kernel();

/// Pooling in one pass, of wide pixels or of rows that are halved, and the simplest of its
/// gradients.
core::Kernel pixelwise_kernel();

/// The gradient of max pooling by small windows, in one pass over their one-byte offsets.
core::Kernel max_gather_kernel();

/// Pooling of narrow pixels by narrow windows in one pass: down, and then across by permuting
/// lanes.
core::Kernel lookup_kernel();

/// Pooling of planar data by wide windows, with their taps in the lanes, and its gradient as a
/// fill.
core::Kernel windowwise_kernel();

/// Pooling and the gradients of its averages, across each row and then down, with results in the
/// lanes.
core::Kernel rowwise_kernel();

/// Filtered resizing and the gradients of resizing, on dense rows.
core::Kernel resample_kernel();

/// Pooling, filtering and the gradients of sums, one axis at a time.
core::Kernel separable_kernel();

/// Nearest resizing of any dtype.
core::Kernel nearest_kernel();

/// The gradient of max pooling.
core::Kernel scatter_kernel();

core::Kernel linear_kernel();

/// Runs any problem, one result element at a time, straight from the geometry.
core::Kernel general_kernel();
core::Kernel general_product_kernel();

/// Resizes, crops and normalises a batch of images, in bands of rows.
core::Kernel preprocess_kernel();

template <class Program, class Kind = WindowProblem>
std::unique_ptr<core::Program> build_one_variant(const Kind& problem, int variant) {
  return variant == 0 ? std::make_unique<Program>(problem) : nullptr;
}

/// The estimate of a kernel that takes every problem of its kind.
template <class Kind>
Estimate always_suited(const Kind& /*problem*/) {
  return Estimate::suited();
}

}  // namespace transom::cpu
