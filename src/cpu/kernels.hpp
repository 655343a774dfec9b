// The CPU's kernels. Each is described and defined in the file of its name, and listed in
// backend.cpp.
#pragma once

#include <memory>

#include "core/backend.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

// In views/.
core::Kernel copy_kernel();
core::Kernel repack_kernel();

// In pool/.
core::Kernel stencil_kernel();
core::Kernel pixelwise_kernel();
core::Kernel windowwise_kernel();
core::Kernel signal_pool_kernel();
core::Kernel lookup_kernel();
core::Kernel rowwise_kernel();

// In gradient/.
core::Kernel max_gather_kernel();
core::Kernel scatter_kernel();

// In resize/.
core::Kernel signal_kernel();
core::Kernel resample_kernel();
core::Kernel nearest_kernel();
core::Kernel preprocess_kernel();

// In linear/.
core::Kernel columnwise_kernel();
core::Kernel linear_kernel();

// In logits/.
core::Kernel logit_tiles_kernel();

core::Kernel separable_kernel();
core::Kernel general_kernel();
core::Kernel general_product_kernel();

/// The `build` of a kernel that has no tile sizes to try.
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
